"""Windows against the calls that were really made."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Any, Self

import numpy as np

from oncue.agent.labels import Labels
from oncue.core.facts import Call, Fact


@dataclass
class Audit:
    conversations: int = 0
    by_tool: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    gaps: list[int] = field(default_factory=list)  # spoken messages from a window's opening to its call
    coverages: list[float] = field(default_factory=list)  # by conversation
    mean_gaps: list[float] = field(default_factory=list)

    def add(self, facts: Sequence[Fact], labels: Labels) -> None:
        self.conversations += 1
        calls = [fact.tool for fact in facts if isinstance(fact, Call)]
        gaps = []
        for tool in calls:
            self.by_tool[tool]["calls"] += 1
        for window in (window for window in labels.placed(facts) if window.opens <= window.closes):
            self.by_tool[window.call.tool]["phantoms" if window.index is None else "covered"] += 1
            if window.index is not None:
                gaps.append(window.call.spoken - facts[window.opens].spoken)
        self.gaps += gaps
        self.coverages += [len(gaps) / len(calls)] if calls else []
        self.mean_gaps += [fmean(gaps)] if gaps else []

    def __iadd__(self, other: Self) -> Self:
        self.conversations += other.conversations
        for tool, counts in other.by_tool.items():
            self.by_tool[tool] += counts
        self.gaps += other.gaps
        self.coverages += other.coverages
        self.mean_gaps += other.mean_gaps
        return self

    def figures(self) -> dict[str, Any]:
        total: Counter[str] = sum(self.by_tool.values(), Counter())
        calls, windows = total["calls"], total["covered"] + total["phantoms"]
        per_tool = {
            tool: {"calls": one["calls"], "missed": one["calls"] - one["covered"], "phantoms": one["phantoms"]}
            for tool, one in sorted(self.by_tool.items())
        }
        return {
            "conversations": self.conversations,
            "calls": calls,
            "windows": windows,
            "coverage": share(total["covered"], calls),
            "ready_early": {str(turns): share(sum(gap >= turns for gap in self.gaps), calls) for turns in range(5)},
            "turn_gap": {
                "mean": share(sum(self.gaps), len(self.gaps)),
                "median": median(self.gaps) if self.gaps else None,
            },
            "phantom_rate": share(total["phantoms"], windows),
            "spread": {"coverage": _spread(self.coverages), "turn_gap": _spread(self.mean_gaps)},
            "per_tool": dict(sorted(per_tool.items(), key=lambda item: -item[1]["missed"] - item[1]["phantoms"])),
        }


def share(part: float, whole: float) -> float | None:
    return round(part / whole, 4) if whole else None


def _spread(values: Sequence[float]) -> dict[str, float | None]:
    numbers = [np.std(values), *np.percentile(values, [10, 90])] if values else [None] * 3
    return {
        name: None if n is None else round(float(n), 4)
        for name, n in zip(("deviation", "p10", "p90"), numbers, strict=True)
    }
