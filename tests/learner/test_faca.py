import asyncio
import json
from statistics import fmean, stdev

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncue.agent.reactions import Reaction, Segment
from oncue.core.errors import Unavailable
from oncue.learner.faca import Rollout, credit, telemetry
from oncue.learner.judging.judge import Judge
from oncue.learner.judging.judged_reactions import ask_judge
from tests.processes import oncue
from tests.shop import agent, user

REACTIONS = {1: Reaction("confirms", 1, 1), 0: Reaction("neutral", 0, 1), -1: Reaction("challenges", -1, 1)}


def advantages(runs, weight=0.5):
    group = [Rollout(outcome, [REACTIONS[p] for p in polarities]) for outcome, polarities in runs]
    return [[one.advantage(weight) for one in rollout] for rollout in credit(group)]


def standard(value, values):
    return (value - fmean(values)) / (stdev(values) + 1e-4) if len(set(values)) > 1 else 0


@given(
    st.lists(
        st.tuples(st.sampled_from([0, 0.5, 1]), st.lists(st.sampled_from([-1, 0, 1]), max_size=5)),
        min_size=1,
        max_size=6,
    )
)
def test_advantages_match_a_plain_calculation(runs):
    for (outcome, polarities), found in zip(runs, advantages(runs), strict=True):
        shared = standard(outcome, [other for other, _ in runs])
        own = [standard(p, [other[k] for _, other in runs if len(other) > k]) for k, p in enumerate(polarities)]
        assert found == pytest.approx([shared + 0.5 * reaction for reaction in own])


def test_a_reaction_credits_its_own_segment_only():
    worse, _ = advantages([(1, [1, -1, 1, -1]), (1, [1, 1, 1])])
    assert worse == pytest.approx([0, -0.5 / 2**0.5, 0, 0], abs=1e-3)  # nobody else reached the last
    assert advantages([(1, [1, -1]), (1, [1, 1])], weight=0) == [[0, 0], [0, 0]]


def test_telemetry_on_a_worked_example():
    good, bad = [REACTIONS[1]], [REACTIONS[-1]]
    groups = [[Rollout(1, good), Rollout(1, bad)], [Rollout(1, good), Rollout(0, good)]]
    assert telemetry(groups, 0.5) == {
        "segments": 4,
        "reactions": {"confirms": 0.75, "challenges": 0.25},
        "groups": 2,
        "groups_with_equal_outcomes": 0.5,
        "segments_with_signal": 0.5,
        "outcome_branch": pytest.approx(2**0.5 / 4, abs=1e-3),
        "reaction_branch": pytest.approx(2**0.5 / 8, abs=1e-3),
    }


def test_a_judge_that_answers_nothing_is_an_error_with_its_cause(judge):
    judge.script = lambda _: 401
    with pytest.raises(Unavailable, match="401"):
        asyncio.run(ask_judge(Judge(judge.settings, ""), [Segment(range(1), "", text) for text in ("no", "")]))


def test_the_judge_can_be_the_reader(judge):
    judge.script = lambda lines: {"kind": "challenges", "confidence": float(lines[1]["user"])}
    found = asyncio.run(
        ask_judge(Judge(judge.settings, ""), [Segment(range(1), "", text) for text in ("0.9", "0.4", "7", "")])
    )
    assert found == [("challenges", -1, 0.9), ("neutral", 0, 0.6), None, ("neutral", 0, 1)]


def test_the_command_credits_runs_of_one_task_without_a_project(tmp_path):
    rows = [
        {
            "id": id,
            "group": "t",
            "outcome": 1,
            "messages": [user("Refund 1182"), agent("Refund order 1182?"), user(answer)],
        }
        for id, answer in [("a", "Yes please"), ("b", "No, that is the wrong order")]
    ]
    (tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    figures = json.loads(oncue(tmp_path, "reactions", "runs.jsonl", "--json", "--output", "out.jsonl").stdout)
    found = [json.loads(line)["segments"][0]["advantage"] for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert figures["segments_with_signal"] == 1 and found == pytest.approx([0.354, -0.354], abs=1e-3)
