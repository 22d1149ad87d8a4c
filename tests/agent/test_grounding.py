import pytest

from oncue.agent.evidence import Evidence
from oncue.agent.grounding import ground
from oncue.agent.slots import Habit, Slot
from oncue.tools.catalog import Tool
from tests.shop import graph_of, user


def source(value, text, **habit):
    evidence = Evidence()
    for fact in graph_of(user("Hello"), user(text)).facts:
        evidence.add(fact)
    return ground(Slot(Tool(name="t", input_schema={"properties": {"x": {}}}), "x", Habit(**habit)), value, evidence)


@pytest.mark.parametrize(
    ("value", "text", "derived"),
    [
        ("bv2k", "My id is BV2K.", False),
        ("张伟", "我叫张伟。", False),
        ("🎂", "Put 🎂 on the card", False),
        ("9566456350", "Call (956) 645-6350", True),
        (12.5, "12,50 euros", True),
        ("5551234567", "555.123.4567", True),
        ("2027-03-04T14:30:00Z", "tomorrow at 2:30", True),
        ("2027-06-20T14:30:00Z", "Take 2027-06-20T14:30:00Z", True),
        ("14:30", "Take 2027-06-20T14:30:00Z", False),
        (19.99, "2x19.99", False),
        (120, "120x60cm", False),
        (0.99, "It cost $.99", True),
        (1250, "Refund 1.250,00 €", True),
        (1250.5, "Refund 1 250,50 €", True),
        (125000, "Rs 1,25,000", True),
        (129.99, "1182,129.99,shipped", False),
        ("482913", "The code is 482 913", True),
        ("02134", "Boston 02134-1234", False),
        ("4155552671", "Call 1-415-555-2671", True),
        (129.99, "Qty 1 129,99 €", True),
        ("ORD-1182", "ORD-1182-1 came broken", False),
        ("1182", "orders 1182-1183-1184", False),
        ({"customfield_10010": "abc"}, "Say abc", False),
        ("1182", "order1182", False),
        (1200, "Send $1,200", True),
        (12.5, "It cost 12.50", True),
        ("1250", "twelve hundred and fifty dollars", True),
        ("2027-03-12", "next Friday please", True),
        ([{"sku": "K12", "count": 3}], "three of K12", True),
    ],
)
def test_a_value_is_traced_to_its_message(value, text, derived):
    found = source(value, text)
    assert (found.kind, found.message, found.derived) == ("message", 1, derived)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("12345", "Refund my order"),
        ("...", "Well..."),
        ("118", "Order 1182"),
        ("1250", "It cost 12.50"),
        (12, "It cost 12.50"),
        (200, "Send $1,200"),
        (5, "two three"),
        (1250, "12,50 euros"),
        (250, "2 50 dollar cards"),
        ("2027-03-04T14:30:00Z", "Book it tomorrow"),
        ("Ann", "I am Anna"),
        ("2027-03-13", "next Friday please"),
        ([{"sku": "K13", "count": 3}], "three of K12"),
        ("johnsmith@x.com", "john.smith@x.com"),
        ("john@smith.x.com", "john.smith@x.com"),
        (99, "It cost $.99"),
        ("AB12", "AB12CD34"),
        ("12", "AB12CD34"),
        (1.25, "Refund 1.250,00 €"),
        (25000, "Rs 1,25,000"),
        ("112-4567890", "Order 112-4567890-1234567"),
        ("ORD-2024", "Order ORD-2024-00123"),
        ({"SKU-99871": 2}, "two of SKU-12345"),
        ("14:00", "a table for 2"),
        ("13:00", "the blue one"),
        ("16:00", "on March 4"),
        ("07:30", "at 7:30pm"),
        ("19:00", "at 7:30pm"),
        ("18:30", "at 7:30pm"),
    ],
)
def test_an_invented_value_has_no_source(value, text):
    assert source(value, text) is None


@pytest.mark.parametrize(
    ("time", "texts"),
    [
        ("19:30", "7.30pm|at 19.30|730pm|19h30|half past seven|seven thirty|ok, 7:30 P.M."),
        (
            "19:30",
            "at 1930|2027-03-04 19:30:00|time:19:30|half 7|half-past seven",
        ),
        ("19:00", "7|at 7|a table for 2 at seven|for 7 o'clock|for 7-8pm|from 6 to 7pm"),
        (
            "19:00",
            "from 9 to 7|between 5 and 7|8 or 7|Yes, 7 is fine|make it 7|so 7 in the evening",
        ),
        ("16:45", "quarter to 5|a quarter to five|fifteen to 5"),
        ("19:00", "Let's go with 7|how is 7?|home 7\u20139pm|for 7\u202fPM|um 19 Uhr"),
        ("19:05", "seven oh five pm|5 mins past 7"),
        ("12:00", "for noon|for 12pm"),
        ("00:15", "for 12:15 am|quarter past midnight"),
    ],
)
def test_a_time_of_day_may_be_said_in_many_ways(time, texts):
    assert [text for text in texts.split("|") if not source(time, text)] == []


@pytest.mark.parametrize("text", ["Wants $89.90 back", "Refund of 89.90.", "Charged $1,200 twice", "Order 1182's box"])
def test_a_number_in_free_text_may_have_other_marks(text):
    assert source(text, "1182: 89.9 of 1200", composed=True) and not source(text, "1128: 89 of 120", composed=True)


def test_a_value_that_the_team_uses_unsaid_is_derived():
    assert source("New York", "I'm in NYC", known=["new york"]).derived


@pytest.mark.parametrize("text", ["<p>Sent.</p>", "[Refund] late [urgent]", "👍", "On 2027-03-04", "To “ann@x.com”"])
def test_free_text_is_no_placeholder(text):
    assert source(text, "ann@x.com at 2027-03-04T10:00:00Z", composed=True)


@pytest.mark.parametrize("text", ["<customer's name>", "{{user.name}}", "<first> <last>", "[TODO: ask]", "…", "{}"])
def test_a_placeholder_is_no_free_text(text):
    assert not source(text, "Open a ticket", composed=True)


def test_free_text_may_be_new_but_identifiers_in_it_may_not():
    assert source("Late parcel, order 1182.", "1182 is late", composed=True)
    assert not source("Late parcel, order 1128.", "1182 is late", composed=True)


@pytest.mark.parametrize(
    ("value", "said"), [("the.hills@shop.co.uk", True), ("hills@shop.co.uk", False), ("the.hills@shop.co", False)]
)
def test_part_of_an_email_address_was_not_said(value, said):
    evidence = Evidence()
    evidence.add(graph_of(user("Try: The.Hills@shop.co.uk. Thanks")).facts[0])
    assert bool(evidence.find(value)) == said
