import json

import pytest

from oncue.agent.replies import briefing, report
from oncue.core.actions import Action


def done(result):
    return Action(id="a", tool="look", status="done", arguments={}, missing=[], confidence=1, result=json.dumps(result))


@pytest.mark.parametrize(
    ("result", "told"),
    [
        ([{"item": "pan", "count": 2}, {"item": "lamp", "count": 2}], "item: pan, count: 2; item: lamp, count: 2"),
        ({"out": {"status": "late"}, "back": {"status": "due"}}, "out: (status: late), back: (status: due)"),
        ({"ORD-1182": "sent", "openOrders": []}, "ORD-1182: sent, open orders: none"),
        ([{"id": 1182, "coupon": None}] * 99, "id: 1182; " * 39 + "and more"),
        ("Yes; " + "東" * 500, f"Yes; {'東' * 395}…"),
        ({"answer": "東" * 500}, f"answer: {'東' * 392}…"),
    ],
)
def test_a_result_is_told_with_each_values_label_and_row(result, told):
    assert report(done(result)) == f'"look" is done: {told}.'


def test_large_results_do_not_swamp_the_reply_model():
    assert len(briefing("", [done("word " * 12_000)] * 30, "")) < 20_000
