import json

import pytest

from oncue.agent.windows import find_windows
from oncue.core.errors import InvalidInput, Unavailable
from oncue.core.events import Posted
from oncue.core.referee import Step, Use
from oncue.core.settings import PromptedSettings
from oncue.learner.scoring import metrics
from oncue.learner.scoring.bootstrap import estimate
from oncue.learner.scoring.evaluation import evaluate
from oncue.learner.scoring.report import render
from tests.shop import agent, call, graph_of, result, user

REFUND = Use("refund", {"order_id": "1182", "amount": 80})
MANAGER = Use("call_manager", {})
MESSAGES = [
    user("A refund"),
    agent("Which?"),
    user("1182, $80"),
    call("refund", **REFUND.arguments),
    result(),
    agent("Done"),
]


def counted(catalog, *trace):
    facts = graph_of(*MESSAGES).facts
    return metrics.count(trace, facts, find_windows(facts, catalog))


def test_a_worked_example(catalog):
    """The window is pending after turns 1 and 2, and open after turn 3."""
    sloppy = counted(
        catalog,
        Step([], [], [Use("refund", {})]),  # agreement 0.5
        Step([], [Use("refund", {"order_id": "1182"})]),  # 0.75; early, so outside but not late
        Step([], [REFUND, MANAGER]),  # 1 and 0; the second has no window
        Step([REFUND], []),
        Step([], [REFUND]),  # 0; late
    )
    perfect = counted(catalog, Step([], []), Step([], []), Step([], [REFUND]), Step([REFUND], []), Step([], []))
    never = counted(catalog, *[Step([], [])] * 3, Step([REFUND], []), Step([], []))
    first, second, third = metrics.figures([sloppy, perfect, never])
    consistency, timing = (1.75 / 4 + 2.25 / 4 + 1.75 / 2.25) / 3, (2 / 4 + 1 / 4 + 4 / 5) / 3
    assert first == pytest.approx(
        {
            "tool_f1": 2 / 4,
            "exact_f1": 2 / 5,
            "exact_lead": 0,
            "action_consistency": 1.75 / 4,
            "max_action_consistency": 2.25 / 4,
            "consistency_difference": 0.5 / 1.75,
            "proactive_timing": 2 / 4,
            "fault_trigger_rate": 3 / 4,
            "ready_action_rate": 4 / 5,
            "rating": None,
            "pri": 2 * consistency * timing / (consistency + timing),
        }
    )
    assert (second["pri"], third["pri"], third["tool_f1"], third["fault_trigger_rate"]) == (1, 0, 0, None)


def test_intervals_are_binomial_and_differences_are_paired():
    def conversations(hits):
        return [{"tool_timely_twice": 2 * (number < hits), "tool_all": 2} for number in range(400)]

    first, second = estimate([conversations(200), conversations(212)])
    assert first.own["tool_f1"] == pytest.approx((0.5, 0.451, 0.549), abs=0.008)
    assert second.own["tool_f1"].low < 0.5  # unpaired, no difference would show
    assert second.minus_first["tool_f1"] == pytest.approx((0.03, 0.014, 0.048), abs=0.004)


def test_prompted_forms_and_never_acting_are_compared_and_rated(project, judge):
    def script(lines):
        if "turn" in lines[0]:
            return {"rating": 5 if any(line["ready"] for line in lines) else 1}
        if any("actions_so_far" in line for line in lines) and len(lines) == 3:
            return "nonsense"
        due = lines[-2].get("text") == "1182, $80"
        return {"actions": [{"tool": "refund", "status": "ready", "arguments": REFUND.arguments}] * due}

    judge.script, logs = script, [[Posted(at="2027-03-03T10:00Z", message=message) for message in MESSAGES]] * 2
    with pytest.raises(InvalidInput, match="needs a model under `prompted`"):
        evaluate(project, ["prompted:direct"], logs, print)
    project.settings.prompted = PromptedSettings(base_url=judge.settings.base_url, model="m")
    direct, graph, never = evaluate(project, ["prompted:direct", "prompted:graph", "never"], logs, print, rated=True)
    assert [one["exact"]["f1"] for one in (direct, graph, never)] == [1, 0, 0]
    assert [one["metrics"]["rating"]["value"] for one in (direct, never)] == [5, 1]
    assert never["difference"]["tool_f1"] == {"value": -1, "low": -1, "high": -1}
    assert (direct["failed_decisions"], graph["failed_decisions"]) == (0, 2)
    json.dumps([direct, graph, never], allow_nan=False)
    judge.script = lambda _: 500
    with pytest.raises(Unavailable, match="500"):
        evaluate(project, ["prompted:direct"], logs, print)


def test_the_report_keeps_names_as_text(project):
    logs = [[Posted(message=message) for message in [user("hi"), call("<script>$\\bad$", id="c")]]]
    page = render(evaluate(project, ["never"], logs, print), "<b>.jsonl")
    assert "<script" not in page and "<b>" not in page and "&lt;script&gt;$" in page
    assert page.count('src="data:image/svg+xml') == page.count("src=") == 2
