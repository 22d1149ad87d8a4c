"""Tools that run unasked. Their calls are no references, so a new adapter could drop one and lose no F1 by it."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise

from oncue.core.facts import Call
from oncue.core.referee import Step
from oncue.learner.cases import Case, references

_ENOUGH_TO_TEACH = 20  # calls
_ENOUGH_TO_MISS = 8
_LEAST_KEPT = 0.25


def untaught(tools: Collection[str], cases: Sequence[Case]) -> list[str]:
    """Those of the tools that people have called too seldom to learn from."""
    calls = references(cases)
    return sorted(tool for tool in tools if calls[tool] < _ENOUGH_TO_TEACH)


def dropped(tools: Collection[str], cases: Sequence[Case], traces: Sequence[Sequence[Step]]) -> list[str]:
    """Those of the tools that ran unasked in the cases, and that their replay all but leaves out.

    A pending action counts, since a replay has no context from which to bind its arguments.
    """
    made, kept = Counter[str](), Counter[str]()
    for case, trace in zip(cases, traces, strict=True):
        ran = {fact.tool for fact in case.facts if isinstance(fact, Call) and fact.origin == "automatic"}
        for before, step in pairwise(trace):
            called = {call.tool for call in step.logged} & (ran - case.unwanted)
            made.update(called)
            kept.update(called & {action.tool for action in (*before.ready, *before.pending)})
    return sorted(tool for tool in tools if made[tool] >= _ENOUGH_TO_MISS and kept[tool] < _LEAST_KEPT * made[tool])
