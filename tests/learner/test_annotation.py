import csv
import io
import json
import re
from datetime import datetime
from random import Random

import pytest

from oncue.agent.labels import Labels, Mark
from oncue.agent.timing import Timing
from oncue.cli.output import output_file
from oncue.core.errors import InvalidInput
from oncue.learner.annotation import review, survey
from oncue.learner.annotation.audit import Audit
from oncue.learner.annotation.oracle import consult
from oncue.learner.live.experience import Experience
from oncue.learner.plan import Plan
from oncue.learner.training import Course, enrol
from oncue.runtime.notes import ORACLE, PERSON
from tests.shop import agent, call, conversation, graph_of, result, user

MESSAGES = [
    *(user("=HYPERLINK(1) I'm Ada"), agent("Hm"), user("Well?"), call("find_customer", name="Ada"), result()),
    *(user("Get your boss"), agent("No"), call("refund", order_id="1", amount=2), result()),
]
LOOKUP = {"tool": "find_customer", "arguments": {"name": "Ada"}, "pending_from": 1, "ready_from": 2, "until": 3}
MANAGER = {"tool": "call_manager", "pending_from": 5, "ready_from": 5, "until": 6}


def quietly(*_):
    pass


def plan(project):
    return Plan.draw_up(project, Experience(project))


def learned(project):
    """For each turn of the one conversation, the timing that each tool is trained towards."""
    lesson = enrol(project, Course(plan(project), Experience(project).cases("train")))[1].teach(0, Random(0))
    turns = lesson.examples[0].probes[:7]
    return {tool: "".join(Timing(p.timings[n]).name[0] for p in turns) for n, tool in enumerate(project.catalog)}


def test_an_audit_on_a_worked_example(catalog):
    facts, audit = graph_of(*MESSAGES).facts, Audit()
    audit.add(facts, Labels(source="oracle", turns=7, windows=[Mark(**LOOKUP), Mark(**MANAGER)]))
    audit.add(facts, Labels.by_rule(facts, catalog))  # gaps of 2 and 3
    figures = audit.figures()
    assert (figures["coverage"], figures["phantom_rate"]) == (0.75, 0.25)
    assert figures["ready_early"] == {"0": 0.75, "1": 0.75, "2": 0.5, "3": 0.25, "4": 0}
    assert figures["turn_gap"] == {"mean": 2, "median": 2}
    assert figures["spread"]["coverage"] == {"deviation": 0.25, "p10": 0.55, "p90": 0.95}
    assert figures["per_tool"]["refund"] == {"calls": 2, "missed": 1, "phantoms": 0}
    assert figures["per_tool"]["call_manager"] == {"calls": 0, "missed": 0, "phantoms": 1}


def test_several_processes_give_the_same_survey(project, stock, monkeypatch):
    stock(map(conversation, range(40)))
    ids, found = [entry.id for entry in project.log.learnable()], []
    for chunk in (1000, 7):
        monkeypatch.setattr(survey, "_CHUNK", chunk)
        found.append((survey.survey(project, ids, "rule", file := io.StringIO(), quietly).figures(), file.getvalue()))
    assert found[0] == found[1] and found[0][0]["calls"] == 40
    row = next(row for row in map(json.loads, found[0][1].splitlines()) if row["windows"][0]["tool"] == "refund")
    assert row["statuses"] == [{"refund": "pending"}] * 2 + [{"refund": "ready"}, {}, {}, {}]


def test_the_oracle_resumes_and_pays_only_for_what_failed_or_grew(project, stock, judge):
    stock({"id": f"c{number}", "messages": [user(str(number)), *MESSAGES]} for number in range(12))
    ids = [entry.id for entry in project.log.learnable()]
    bad = {"3": {"windows": [LOOKUP | {"until": 99}]}, "4": {"windows": [LOOKUP | {"tool": "x"}]}, "5": "{"}
    judge.script = lambda lines: bad.get(lines[0]["events"][0]["text"], {"windows": [LOOKUP]})

    def interrupt(done):
        if project.annotations.by(ORACLE):
            raise KeyboardInterrupt

    project.settings.judge.concurrency = 1
    with pytest.raises(KeyboardInterrupt):
        consult(project, ids, interrupt)
    project.settings.judge.concurrency = 4
    judge.questions.clear()
    asked, failures = consult(project, ids, quietly)
    assert (asked, sorted(failures), len(judge.questions)) == (8, ["c3", "c4", "c5"], 11)
    assert [line["turn"] for line in judge.questions[0]] == list(range(1, 9))
    bad.clear()
    stock([{"id": "c0", "messages": [user("0"), *MESSAGES, user("More")]}])
    assert consult(project, ids, quietly) == (4, {}) and len(judge.questions) == 15
    project.log.erase(["c0"])
    assert len(project.annotations.by(ORACLE)) == 11


def test_the_oracles_windows_are_learned_and_the_rule_covers_its_misses(project, stock, judge):
    stock([{"id": "0042", "messages": MESSAGES}])
    digest = plan(project).digest
    assert learned(project)["find_customer"] == "SSNWWWW"
    abandoned = {"tool": "book_delivery", "pending_from": 2, "ready_from": None, "until": 3}
    judge.script = lambda _: {"windows": [LOOKUP | {"until": 5}, MANAGER, abandoned]}
    consult(project, ["0042"], quietly)
    assert learned(project) == {
        "find_customer": "CSNWWWW",
        "call_manager": "WWWWSNW",
        "book_delivery": "WCCWWWW",
        "refund": "CSSSSNW",
    }
    assert plan(project).digest != digest and "Ada" not in plan(project).model_dump_json()


def test_conversations_that_always_fail_do_not_end_the_command(project, stock, judge):
    stock({"id": str(number), "messages": [user("Hi")]} for number in range(25))
    judge.script = lambda _: "{"
    asked, failures = consult(project, list(map(str, range(25))), quietly)
    assert asked == 0 and "in a row" in failures["The rest"]
    stock({"id": id, "messages": [user("Good")]} for id in ("first", "last"))
    judge.script = lambda lines: {"windows": []} if lines[0]["events"][0]["text"] == "Good" else "{"
    consult(project, ["first"], quietly)
    asked, failures = consult(project, [*map(str, range(25)), "last"], quietly)
    assert (asked, len(failures)) == (1, 25)


def test_a_first_run_gets_past_a_stretch_that_always_fails(project, stock, judge):
    stock({"id": str(number), "messages": [user("Good" if number >= 30 else "Hi")]} for number in range(60))
    judge.script = lambda lines: {"windows": []} if lines[0]["events"][0]["text"] == "Good" else 400
    asked, failures = consult(project, list(map(str, range(60))), quietly)
    assert (asked, len(failures)) == (30, 30)


def test_a_sample_asks_the_oracle_only_for_what_it_lacks(project, stock, judge):
    stock({"id": id, "messages": MESSAGES} for id in "abcdef")
    judge.script = lambda _: {"windows": []}
    consult(project, ["b", "e"], quietly)
    assert consult(project, review.for_the_oracle(project, list("abcdef"), 3), quietly) == (1, {})


def test_the_latest_of_an_import_are_those_that_began_last(project, stock):
    stock({"id": str(97 + n), "started_at": f"2020-0{n + 1}-01T10:00:00Z", "messages": MESSAGES} for n in range(5))
    assert [entry.id for entry in project.log.learnable(limit=2)] == ["101", "100"]
    assert project.log.untouched_since(datetime(2021, 1, 1), 9) == []


@pytest.fixture
def sheet(project, stock, tmp_path):
    stock([{"id": "0042", "messages": MESSAGES}])
    with output_file(tmp_path / "sample.csv") as file:
        review.export(project, ["0042"], "rule", file, 5)
    with (tmp_path / "sample.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_back(project, rows, complain=pytest.fail):
    with (project.home / "back.csv").open("w", encoding="utf-16", newline="") as file:
        file.write("Checked on Friday\n\n")
        csv.writer(file, delimiter=";").writerows([map(str.title, rows[0]), *(row.values() for row in rows[::-1])])
    return review.read_back(project, project.home / "back.csv", complain)


def test_a_sample_holds_no_formula_and_counts_only_once_checked(project, sheet):
    assert (sheet[0]["text"], sheet[0]["ready"]) == ("'=HYPERLINK(1) I'm Ada", "find_customer")
    with pytest.raises(InvalidInput, match="changed or checked"):
        read_back(project, sheet)
    before, sheet[2]["checked"] = learned(project), "x"
    assert read_back(project, sheet) | {"turns": 1} == dict.fromkeys(
        ["conversations", "turns", "turn_agreement", "kappa", "ready_precision", "ready_recall"], 1
    )
    assert learned(project) == before


def test_corrections_are_compared_and_learned(project, sheet):
    for row, ready in zip(sheet, ["", "", "Find Customer", "", "call_manager", "", ""], strict=True):
        row["pending"], row["ready"] = "", ready
    by_chance = (19 * 26 + 8 * 2) / 28
    assert read_back(project, sheet) == {
        "conversations": 1,
        "turns": 7,
        "turn_agreement": round(1 / 7, 4),
        "kappa": round((19 - by_chance) / (28 - by_chance), 4),
        "ready_precision": 1 / 8,
        "ready_recall": 1 / 2,
    }
    assert list(learned(project).values()) == ["WWNWWWW", "WWWWWWW", "WWWWWWW", "WWWWNWW"]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"ready": "refnd"}, "no tool 'refnd'"), ({"turn": "9"}, "one row for each"), ({"turn": "2"}, "repeated")],
)
def test_a_faulty_sheet_stores_nothing(project, sheet, change, message):
    with pytest.raises(InvalidInput, match=message):
        read_back(project, [sheet[0] | change, *sheet[1:]])
    assert not project.annotations.by(PERSON)


def test_ready_on_the_calls_own_row_means_just_before_it(project, sheet):
    for row in sheet:
        row["pending"], row["ready"] = "", "find_customer" * (row["turn"] == "4")
    read_back(project, sheet)
    assert learned(project)["find_customer"] == "WWNWWWW"


def test_a_sheet_of_a_conversation_that_has_changed_is_not_taken_for_corrections(project, sheet, stock):
    project.log.erase(["0042"])
    stock([{"id": "0042", "messages": [user("Hello"), *MESSAGES[1:]]}])
    with pytest.raises(InvalidInput, match="Nothing"):
        read_back(project, sheet, (problems := []).append)
    assert "has changed since" in problems[0] and not project.annotations.by(PERSON)


def test_a_sample_holds_no_formula_where_cells_are_split_at_semicolons(project, stock):
    stock([{"id": "a;=1", "messages": [user("hi;=1+1;x\n@SUM(1)\t-2"), *MESSAGES]}])
    review.export(project, ["a;=1"], "rule", file := io.StringIO(newline=""), 5)
    assert not re.search(r"[;\t\n][=@+-]", file.getvalue())
    rows = list(csv.DictReader(io.StringIO(file.getvalue()[1:], newline="")))
    rows[0]["checked"] = "x"
    assert read_back(project, rows)["conversations"] == 1


def test_a_mere_check_does_not_undo_anothers_correction(project, sheet):
    read_back(project, [row | {"pending": "", "ready": ""} for row in sheet])
    with pytest.raises(InvalidInput):
        read_back(project, [row | {"checked": "x"} for row in sheet], (complaints := []).append)
    assert "corrected it since" in complaints[0]
    assert project.annotations.get("0042", PERSON).windows == []


def test_calls_that_were_made_together_each_keep_their_window_when_checked(project, stock):
    calls = [call("find_customer", name, name=name)["tool_calls"][0] for name in ("Ada", "Kim")]
    stock([{"id": "c", "messages": [user("Ada and Kim"), {"role": "assistant", "tool_calls": calls}]}])
    review.export(project, ["c"], "rule", file := io.StringIO(), 1)
    read_back(project, [row | {"checked": "x"} for row in csv.DictReader(io.StringIO(file.getvalue()[1:]))])
    windows = project.annotations.get("c", PERSON).windows
    assert [mark.arguments for mark in windows] == [{"name": "Ada"}, {"name": "Kim"}]
