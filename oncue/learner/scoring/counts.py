"""Replays as one array of counts for each policy, so that the gate can resample them and compare each tool."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oncue.core.referee import Score, same_arguments, same_tool, score
from oncue.learner.cases import Case
from oncue.learner.scoring.bootstrap import resamples
from oncue.learner.scoring.replay import Trace

Counts = NDArray[np.float64]
"""Conversations x (by tool name, exact) x tools x (suggested, logged, timely)."""


def count(tools: Sequence[str], cases: Sequence[Case], traces: Sequence[Trace]) -> Counts:
    found = [
        [[astuple(wanted.get(tool, Score()))[:3] for tool in tools] for wanted in map(case.as_wanted, scores)]
        for case, trace in zip(cases, traces, strict=True)
        for scores in [[score([trace], likeness) for likeness in (same_tool, same_arguments)]]
    ]
    counts = np.array(found, np.float64).reshape(len(cases), 2, len(tools), 3)
    counts *= np.array([case.weight for case in cases]).reshape(-1, 1, 1, 1)
    return counts


def resampled(*policies: Counts) -> list[Counts]:
    """Summed over the conversations of each resample. The first is the sample itself."""
    return [np.tensordot(resamples(len(counts)), counts, 1) for counts in policies]


def gains(ours: Counts, theirs: Counts) -> Counts:
    found: Counts = (f1(ours.sum(2)) - f1(theirs.sum(2))).mean(1)
    return found


def f1(counts: Counts) -> Counts:
    found: Counts = 2 * counts[..., 2] / np.maximum(counts[..., 0] + counts[..., 1], 1e-9)
    return found


def summary(tools: Sequence[str], counts: Counts) -> dict[str, Any]:
    summed = counts.sum(0)
    by_tool = zip(tools, summed[0].round(1).tolist(), f1(summed[0]).round(4).tolist(), strict=True)
    return {
        **dict(zip(("tool_f1", "exact_f1"), f1(summed.sum(1)).round(4).tolist(), strict=True)),
        "per_tool": {tool: {"suggested": row[0], "calls": row[1], "f1": own} for tool, row, own in by_tool if any(row)},
    }
