"""The timing and consistency metrics of ProActor, by our own formulas, beside the referee's scores.

Each figure is a ratio of counts that add up over conversations, so that a bootstrap only has to weight them.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean

from oncue.agent.windows import Window, step_ends
from oncue.core.facts import Fact
from oncue.core.referee import Step, same_arguments, same_tool, score, total
from oncue.learner.rewards import agreement, references_at

Figures = dict[str, float | None]
"""A figure is None where its denominator is 0."""

TITLES = {
    "tool_f1": "Tool F1",
    "exact_f1": "Exact F1",
    "exact_lead": "Exact mean lead",
    "action_consistency": "AC",
    "max_action_consistency": "Max AC",
    "consistency_difference": "AC difference",
    "proactive_timing": "Proactive timing",
    "fault_trigger_rate": "Fault trigger rate",
    "ready_action_rate": "Ready action rate",
    "rating": "Rating, 1 to 5",
    "pri": "PRI",
}
_RATIOS = {
    "tool_f1": ("tool_timely_twice", "tool_all"),
    "exact_f1": ("exact_timely_twice", "exact_all"),
    "exact_lead": ("exact_lead", "exact_timely"),
    "action_consistency": ("mean_agreement", "acting_turns"),
    "max_action_consistency": ("best_agreement", "acting_turns"),
    "consistency_difference": ("agreement_gap", "mean_agreement"),
    "proactive_timing": ("not_late", "ready"),
    "fault_trigger_rate": ("outside", "ready"),
    "ready_action_rate": ("ready", "predicted"),
    "rating": ("rating", "rated"),
}


def count(trace: Sequence[Step], facts: Sequence[Fact], windows: Sequence[Window]) -> dict[str, float]:
    """For one conversation. A prediction is an action that is pending or ready after a turn."""
    counts: Counter[str] = Counter()
    means, bests = [], []
    for step, end in zip(trace, step_ends(facts), strict=True):
        references = references_at(windows, end)
        if agreed := [agreement(*use, references) for use in (*step.ready, *step.pending)]:
            means.append(fmean(agreed))
            bests.append(max(agreed))
        counts.update(predicted=len(agreed), ready=len(step.ready))
        for use in step.ready:
            own = [window for window in windows if window.call.tool == use.tool]
            counts["not_late"] += any(end <= window.closes for window in own)
            counts["outside"] += not any(window.opens <= end <= window.closes for window in own)
    found = {"acting_turns": len(means), "mean_agreement": sum(means), "best_agreement": sum(bests)}
    found["agreement_gap"] = sum(bests) - sum(means)
    for kind, likeness in (("tool", same_tool), ("exact", same_arguments)):
        summed = total(score([trace], likeness))
        found |= {f"{kind}_timely_twice": 2 * summed.timely, f"{kind}_all": summed.suggested + summed.logged}
        found |= {f"{kind}_timely": summed.timely, f"{kind}_lead": summed.lead}
    return found | counts


def figures(counts: Sequence[Mapping[str, float]]) -> list[Figures]:
    """From the summed counts of each policy compared."""
    found: list[Figures] = [
        {name: one.get(above, 0) / one[below] if one.get(below) else None for name, (above, below) in _RATIOS.items()}
        for one in counts
    ]
    merits = [_merits(one) for one in found]
    best = [max(column) for column in zip(*merits, strict=True)]
    for one, row in zip(found, merits, strict=True):
        shares = [merit / most if most else 0 for merit, most in zip(row, best, strict=True)]
        consistency, timing = fmean(shares[:3]), fmean(shares[3:])
        one["pri"] = 2 * consistency * timing / (consistency + timing) if consistency + timing else 0
    return found


def in_words(estimate: Figures) -> str:
    return "-" if estimate["value"] is None else "{value:.3f} [{low:.3f}, {high:.3f}]".format_map(estimate)


def _merits(one: Figures) -> list[float]:
    """The six metrics, turned so that more is better. One that is undefined has no merit."""
    difference, faults = one["consistency_difference"], one["fault_trigger_rate"]
    return [
        one["action_consistency"] or 0,
        one["max_action_consistency"] or 0,
        0 if difference is None else 1 / (1 + difference),
        one["proactive_timing"] or 0,
        0 if faults is None else 1 - faults,
        one["ready_action_rate"] or 0,
    ]
