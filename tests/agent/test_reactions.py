import subprocess
import sys

import pytest

from oncue.agent.reactions import Reader, Segment, segments, unless_unsure
from tests.shop import agent, call, graph_of, result, user


@pytest.fixture(scope="module")
def read():
    return Reader()


@pytest.mark.parametrize(
    ("said", "answer", "polarity"),
    [
        ("Is there anything else I can help with?", "No, that's all, thanks", 1),
        ("Shall I refund $80 on order 1182?", "yep go for it", 1),
        ("Shall I refund $80 on order 1182?", "no its 1128, i already told u", -1),
        ("What is your order number?", "its 70413", 1),
        ("Please log out and in again.", "did that, still broken", -1),
        ("Please give me the SKU.", "whats a sku??", -1),
        ("I have booked Friday.", "actually id rather have monday", -1),
        ("What is your order number?", "hang on a sec", 0),
        ("Done.", "  ", 0),
    ],
)
def test_plain_reactions(read, said, answer, polarity):
    assert read(said, answer).polarity == polarity


def test_any_text_can_be_read(read):
    assert 0 <= read("[SEP] " * 9000, "漢?" * 9000).confidence <= 1


def test_an_unsure_polarity_is_neutral():
    assert [unless_unsure("challenges", chance) for chance in (0.45, 0.9)] == [
        ("neutral", 0, 0.55),
        ("challenges", -1, 0.9),
    ]


def test_a_segment_is_answered_by_the_next_user_turn_alone():
    first = [user("Help"), agent("One moment"), call("call_manager"), result("secret"), agent("Called")]
    system = {"role": "system", "content": "note"}
    facts = graph_of(agent("Hello"), *first, user("No"), system, user("Not that"), agent("Sorry")).facts
    assert list(segments(facts)) == [
        Segment(range(2, 6), "One moment Called", "No Not that"),
        Segment(range(9, 10), "Sorry", ""),
    ]


def test_it_needs_no_torch():
    program = (
        "import sys; from oncue.agent.reactions import Reader; Reader()('a', 'b'); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
