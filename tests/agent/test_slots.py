import pytest

from oncue.agent.embedded.writer import Lexicon
from oncue.agent.evidence import Evidence
from oncue.agent.slots import Habit, Slot
from oncue.tools.catalog import Tool
from tests.shop import ITEM, graph_of, user

TEXT = {"type": "string"}
DAY = TEXT | {"format": "date"}


def record(**properties):
    return {"type": "object", "properties": properties}


BY_KIND = {"oneOf": [record(kind={"const": "note"}, on=TEXT), record(on=DAY, kind={"const": "visit"}), record(to=DAY)]}


@pytest.fixture(scope="module")
def accepts(tiny_network, renderer):
    tokenizer = tiny_network().tokenizer
    lexicon = Lexicon(tokenizer, len(tokenizer))

    def accepts(slot, text):
        matcher = lexicon.matcher(slot.grammar)
        return matcher.consume_tokens(renderer.encode(f" {text}\n")) and matcher.is_accepting()

    return accepts


def slot_for(schema, **habit):
    return Slot(
        Tool(name="t", input_schema={"properties": {"x": schema}, "$defs": {"item": ITEM}}), "x", Habit(**habit)
    )


def evidence_of(text, at="2027-03-03T10:00:00Z"):
    evidence = Evidence()
    evidence.add(graph_of(user(text), at=at).facts[0])
    return evidence


@pytest.mark.parametrize(
    ("schema", "value", "spelled", "refused"),
    [
        (TEXT, "Zoë O'Neil", "Zoë O'Neil", ""),
        (TEXT, "a\namount: 900", '"a\\namount: 900"', '"open'),
        (TEXT, "?", '"?"', " x"),
        ({"anyOf": [TEXT, {"type": "null"}]}, None, "null", ""),
        ({"type": "string", "pattern": "^[A-Z][0-9]$"}, "K1", '"K1"', '"k1"'),
        ({"type": "string", "enum": ["next day", "slow"]}, "next day", "next day", "fast"),
        ({"type": "integer", "maximum": 9}, 7, "7", "10"),
        ({"anyOf": [{"type": "string", "enum": ["a"]}, {"type": "null"}]}, None, "null", "b"),
        ({"type": ["string", "null"], "format": "date"}, None, "null", "b"),
        ({"type": "array", "items": {"type": "string", "format": "date"}}, ["2027-03-12"], '["Next Friday"]', "[1]"),
        ({"allOf": [DAY]}, "2027-03-12", '"Next Friday"', "1"),
        (
            record(at={"allOf": [{"$ref": "#/$defs/item"}, record(on=DAY)]}),
            {"at": {"on": "2027-03-12", "sku": "K1", "count": 2}},
            '{"at": {"sku": "K1", "count": 2, "on": "Next Friday"}}',
            "1",
        ),
        (BY_KIND, {"kind": "visit", "on": "2027-03-12"}, '{"on": "Next Friday", "kind": "visit"}', '{"kind": 1}'),
        (BY_KIND, {"on": "my porch", "kind": "note"}, '{"kind": "note", "on": "my porch"}', "1"),
        ({"anyOf": [DAY, TEXT]}, "2027-03-12", '"Next Friday"', "1"),
        ({"anyOf": [DAY, TEXT]}, "after my trip", '"after my trip"', "1"),
        (TEXT | {"format": "email"}, "zoë@müller.de", '"zoë@müller.de"', "1"),
        (TEXT | {"format": "uri"}, "https://a.example/größe", '"https://a.example/größe"', "1"),
        ({"type": "integer", "enum": [2**60 + 1]}, 2**60 + 1, str(2**60 + 1), "one"),
        ({"type": "array", "prefixItems": [TEXT, DAY]}, ["today", "2027-03-12"], '["today", "Next Friday"]', "[1]"),
        (record(to={"format": "email", "enum": ["a@x.co"]}), {"to": "a@x.co"}, '{"to": "a@x.co"}', '{"to": "b@x.co"}'),
        ({"type": "number"}, -2.5, "-2.5", "two"),
        ({"type": "boolean"}, True, "true", "yes"),
        ({"type": "string", "format": "date"}, "2027-03-12", "Next Friday", "whenever"),
        ({"type": "string", "format": "date-time"}, "2027-03-12T19:00:00Z", "Next Friday at 19:00:00Z", "today"),
        (
            {"type": "array", "items": {"$ref": "#/$defs/item"}},
            [{"count": 2, "sku": "K1"}],
            '[{"sku": "K1", "count": 2}]',
            '[{"sku": "K1", "count": 2, "free": true}]',
        ),
    ],
)
def test_a_value_is_spelled_read_back_and_constrained(accepts, schema, value, spelled, refused):
    slot, evidence = slot_for(schema), evidence_of("Next Friday, please")
    assert slot.spell(value, evidence) == spelled
    assert slot.read(f" {spelled}\n", evidence) == value
    assert accepts(slot, spelled) and accepts(slot, "-") and not accepts(slot, refused)


def test_a_value_is_copied_as_typed_and_then_put_in_the_teams_case():
    slot = slot_for(TEXT, case="lower")
    assert slot.spell("bv2k", evidence_of("id BV2K")) == "BV2K"
    assert slot.in_usual_case("BV2K") == "bv2k"


def test_tomorrow_does_not_move_at_midnight():
    evidence = evidence_of("tomorrow", at="2027-03-03T23:59:00-08:00")
    evidence.add(graph_of(user("yes"), at="2027-03-04T00:01:00-08:00").facts[0])
    assert slot_for({"type": "string", "format": "date"}).read("tomorrow", evidence) == "2027-03-04"


def test_a_parameter_that_always_held_dates_is_read_as_one():
    assert slot_for(TEXT, dates=True).read("tomorrow", evidence_of("tomorrow")) == "2027-03-04"
