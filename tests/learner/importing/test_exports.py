"""A CSV of messages joined with a CSV of actions."""

import csv
import io
from datetime import UTC, datetime

import pytest

from oncue.core.errors import InvalidInput
from oncue.core.facts import Call
from oncue.core.graph import fold
from oncue.learner.importing.cells import Moments, Numbers, typed
from oncue.learner.importing.exports import Join
from oncue.learner.importing.files import read_rows
from oncue.learner.importing.mapping import Mapping
from oncue.tools.catalog import Tool

MESSAGES = [
    ["ticket_id", "sent_at", "speaker", "text"],
    ["T1", "2027-03-13 10:00", "customer", 'Refund 007, "please";\nthanks'],
    ["T2", "2027-03-04 09:00", "customer", "Hello"],
    ["T1", "2027-03-13 10:03", "agent", "Done"],
    ["T1", "2027-03-13 10:01", "agent", "One moment"],
]
ACTIONS = [
    ["ticket_id", "time", "action", "Order ID", "Amount", "operator"],
    ["T1", "2027-03-13 10:01", "refund", "007", "1200.5", "kim"],
    ["T9", "2027-03-13 10:01", "refund", "1", "1", "kim"],
    ["T1", "2027-03-13 09:00", "refund", "1", "1", "kim"],
    ["T1", "2027-03-14 10:00", "refund", "1", "1", "kim"],
]
EXPECTED = {
    "T1": [
        'Refund 007, "please";\nthanks',
        "One moment",
        ("refund", {"order_id": "007", "amount": 1200.5}),
        "",
        "Done",
    ],
    "T2": ["Hello"],
}


def saved(rows, encoding="utf-8", top="", change=str, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows([change(cell) for cell in row] for row in rows)
    return (top + file.getvalue()).encode(encoding)


def dated(spelling):
    return lambda cell: f"{datetime.fromisoformat(cell):{spelling}}" if cell.startswith("2027") else cell


@pytest.fixture
def join(tmp_path, catalog):
    def join(messages=MESSAGES, actions=ACTIONS, complain=pytest.fail, mapping=None, **how):
        (tmp_path / "m.csv").write_bytes(saved(messages, **how))
        (tmp_path / "a.csv").write_bytes(saved(actions, **how))
        joined = Join(tmp_path / "a.csv", Mapping.model_validate(mapping or {}))
        rows = read_rows(tmp_path / "m.csv", complain, catalog, joined)
        facts = {row.transcript.id: fold("", row.transcript.events()).facts for row in rows}
        gist = {
            id: [(f.tool, f.arguments) if isinstance(f, Call) else f.text for f in one] for id, one in facts.items()
        }
        return gist, joined, facts

    return join


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"delimiter": ";", "top": "sep=;\n", "change": lambda cell: cell.replace("1200.5", "1.200,50 €")},
        {"delimiter": "\t", "encoding": "utf-16"},
        {"encoding": "utf-8-sig", "lineterminator": "\n", "quoting": csv.QUOTE_ALL},
        {"lineterminator": "\r", "quoting": csv.QUOTE_ALL},
        {"top": "Export of March, by ticket\n,,,\n\n"},
        {"change": lambda cell: f" {cell.upper()} " if cell in ("customer", "sent_at", "refund", "Amount") else cell},
        {"change": dated("%d/%m/%Y %H:%M")},
        {"change": dated("%m/%d/%y %I:%M %p")},
        {"change": dated("%d.%m.%Y, %H:%M:%S")},
        {"change": dated("%a, %d %b %Y %H:%M")},
        {
            "encoding": "cp1252",
            "top": "Café\n",
            "mapping": {file: {"encoding": "cp1252"} for file in ("messages", "actions")},
        },
    ],
)
def test_however_it_was_saved_the_result_is_the_same(join, how):
    gist, joined, facts = join(**how)
    assert gist == EXPECTED and str(facts["T2"][0].day) == "2027-03-04"
    assert (joined.messages, joined.matched, joined.without_actions) == (4, 1, 1)
    assert [reason.split(": ")[1][:15] for reason in joined.unmatched] == [
        "it comes before",
        "it comes too lo",
        "no message has ",
    ]


def test_a_mapping_names_columns_roles_tools_and_the_zone(join):
    messages = [
        ["Nr", "Datum", "Wer", "Inhalt"],
        ["1", "03/04/2027 10:00", "Kunde", "Hi"],
        ["1", "03/04/2027 10:05", "Kim", "Ok"],
    ]
    actions = [
        ["Fall", "Zeit", "Was", "Wert", "order id"],
        ["1.0", "2027-04-03T08:02:00Z", "Erstattung", "1.234", "NULL"],
    ]
    mapping = {
        "messages": {"conversation": "nr", "time": "Datum", "role": "Wer", "text": "Inhalt"},
        "actions": {"conversation": "Fall", "time": "Zeit", "tool": "Was", "arguments": {"amount": "Wert"}},
        "roles": {"Kunde": "user", "*": "assistant"},
        "tools": {"Erstattung": "refund"},
        **{"dates": "day-first", "decimal": ","},
    }
    with pytest.raises(InvalidInput, match="Set `timezone`"):
        join(messages, actions, mapping=mapping)
    gist = join(messages, actions, mapping=mapping | {"timezone": "Europe/Berlin"})[0]
    assert gist == {"1": ["Hi", ("refund", {"amount": 1234}), "", "Ok"]}


def test_date_and_time_may_be_two_columns_and_arguments_one(join):
    messages = [["chat", "date", "time", "role", "message"], ["1", "2027-03-04", "9:05", "user", "Hi"]]
    actions = [["chat", "date", "time", "tool", "args"], ["1", "2027-03-04", "09:06:10", "pay", '{"to": [1]}']]
    assert join(messages, actions)[0] == {"1": ["Hi", ("pay", {"to": [1]}), ""]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["T1", "soon", "agent", "x"], "'soon' is not a date"),
        (["T1", "10:04", "agent", "x"], "is not a date"),
        (["T1", "2027-03-13 10:04 EST", "agent", "x"], "is not a date"),
        (["T1", "2027-03-13 10:04", "Kim", "x"], "the role 'Kim'"),
        (["T1", "2027-03-13 10:04", "agent", "x", "y"], "more cells than the header"),
    ],
)
def test_a_bad_row_is_named_and_only_its_conversation_is_left_out(join, row, message):
    problems = []
    assert join([*MESSAGES, [], row], complain=problems.append)[0] == {"T2": ["Hello"]}
    assert len(problems) == 1 and "m.csv:8: " in problems[0] and message in problems[0]


def test_a_missing_column_and_another_encoding_are_explained(join):
    with pytest.raises(InvalidInput, match=r"no column for role.*Line 1 has: ticket_id, sent_at, x, text.*--mapping"):
        join(change=lambda cell: cell.replace("speaker", "x"))
    with pytest.raises(InvalidInput, match="not UTF-8"):
        join(encoding="cp1252", top="Café\n")


@pytest.mark.parametrize(
    "text",
    [
        "46450.5",
        "1804161600",
        "1804161600000",
        "4 March 2027 13:00 GMT+1",
        "Mar 4, 2027 at 12:00 PM UTC",
        "2027/03/04 12:00",
    ],
)
def test_other_spellings_of_one_moment(text):
    assert Moments([text], zone=UTC)(text) == datetime(2027, 3, 4, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    "text", ["2027-03-14 10.03", "20270314T10.03", "14.03.2027 10.03.00", "14.03.27 10.03", "10:03 14.03.27"]
)
def test_a_time_may_have_a_point_for_its_colon(text):
    assert Moments([text], zone=UTC)(text) == datetime(2027, 3, 14, 10, 3, tzinfo=UTC)


def test_a_number_with_two_readings_follows_its_column():
    assert [Numbers(["1,234", other])("1,234") for other in ("2.5", "2,5")] == [1234, 1.234]
    assert [Numbers([text])(text) for text in ("$1,234.50", "(12)", "1 234,5", "0.125")] == [1234.5, -12, 1234.5, 0.125]
    with pytest.raises(InvalidInput, match="two readings"):
        Numbers(["1,234", "7"])("1,234")


def test_a_newest_first_export_keeps_the_order_within_a_minute(join):
    said = [["T1", f"2027-03-13 10:0{minute}", "agent", text] for minute, text in zip("1000", "dcba", strict=True)]
    assert join([MESSAGES[0], *said, ["Total rows: 4"]], ACTIONS[:1])[0] == {"T1": list("abcd")}


def test_ids_that_differ_in_letter_case_stay_apart(join):
    said = [[id, "2027-03-13 10:00", "agent", id] for id in ("5Ab", "5AB", "T1")]
    gist = join([MESSAGES[0], *said], [ACTIONS[0], ["t1", *ACTIONS[1][1:]]])[0]
    assert (gist["5Ab"], gist["5AB"], len(gist["T1"])) == (["5Ab"], ["5AB"], 3)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"change": lambda cell: cell.replace("2027-03-13", "03/05/2027")}, "set `dates: day-first`"),
        ({"change": dated("%y-%m-%d %H:%M")}, "may have the year first"),
        ({"change": dated("%Y-%m-%d")}, "the same for all of a conversation's messages"),
        ({"change": lambda cell: cell.replace("Amount", "Sum")}, "no column holds the amount of refund"),
        ({"change": lambda cell: cell.replace("operator", "amount")}, "two columns named"),
        ({"mapping": {"actions": {"arguments": {"amout": "Amount"}}}}, "'amout', which no tool"),
    ],
)
def test_what_would_be_misread_throughout_stops_the_import(join, how, message):
    with pytest.raises(InvalidInput, match=message):
        join(**how)


def test_an_id_that_a_spreadsheet_cut_short_is_refused(join):
    join(change=lambda cell: cell.replace("T2", "2.15469E+14"), complain=(problems := []).append)
    assert "cut digits off" in problems[0]


def test_a_databases_nulls_are_empty_and_an_id_saved_as_a_float_is_whole(join):
    messages = [*MESSAGES, ["T2", "2027-03-04 09:01", "agent", "NULL"]]
    actions = [[*ACTIONS[0], "result"], ["T1", "2027-03-13 10:01", "refund", "70413.0", "6.55E+01", "kim", "\\N"]]
    found = join(messages, actions)[0]
    assert found["T1"][2:4] == [("refund", {"order_id": "70413", "amount": 65.5}), ""] and found["T2"] == ["Hello"]


def test_one_short_id_does_not_leave_its_column_as_floats(join):
    orders = ["1182.0", "42.0", "A7"]
    rows = [["T1", "2027-03-13 10:01", "refund", order, "1", "kim"] for order in orders]
    calls = [one for one in join(actions=[ACTIONS[0], *rows])[0]["T1"] if isinstance(one, tuple)]
    assert [arguments["order_id"] for _, arguments in calls] == ["1182", "42", "A7"]


def test_a_column_that_is_named_like_a_parameter_is_not_taken_for_the_actions_time(join, catalog, monkeypatch):
    schema = {"properties": {name: {"type": "string"} for name in ("time", "ticket_id")}, "required": ["ticket_id"]}
    monkeypatch.setitem(catalog, "book", Tool(name="book", input_schema=schema))
    rows = [["ticket_id", "action", "time", "timestamp"], ["T1", "book", "10:30", "2027-03-13 10:01"]]
    assert join(actions=rows)[0]["T1"][2] == ("book", {"time": "10:30", "ticket_id": "T1"})
    rows[0][-1] = "created_at"
    with pytest.raises(InvalidInput, match="name the action's `time` in the mapping"):
        join(actions=rows)
    assert join(actions=rows, mapping={"actions": {"time": "created_at"}})[0]["T1"][2][1]["time"] == "10:30"


@pytest.mark.parametrize(
    ("named", "other", "cell", "value"),
    [
        ({"type": "string", "enum": ["express"]}, "null", "EXPRESS", "express"),
        ({"type": "string", "enum": ["all"]}, "number", "12.50", 12.5),
        ({"type": "object"}, "string", "12 High St", "12 High St"),
    ],
)
def test_a_cell_takes_the_alternative_that_fits_it(named, other, cell, value):
    either = {"anyOf": [{"$ref": "#/$defs/Named"}, {"type": other}]}
    tool = Tool(name="a", input_schema={"properties": {"either": either}, "$defs": {"Named": named}})
    assert typed(cell, tool.parts("either"), Numbers([cell], "."), Moments([])) == value
