"""Scoring suggestions against the calls that people really made. No inferred label is involved."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from oncue.core.facts import HORIZON
from oncue.core.messages import Arguments


class Use(NamedTuple):
    tool: str
    arguments: Arguments


class Step(NamedTuple):
    logged: Sequence[Use]  # the calls made at this step; none if it is a spoken message
    ready: Sequence[Use]  # the actions that stand ready after it
    pending: Sequence[Use] = ()
    failure: str | None = None  # why no decision was made


Likeness = Callable[[Use], Hashable]


def same_tool(use: Use) -> Hashable:
    return None


def same_arguments(use: Use) -> Hashable:
    return frozenset((name, str(value).strip().lower()) for name, value in use.arguments.items())


@dataclass
class Score:
    suggested: int = 0
    logged: float = 0
    timely: float = 0
    lead: float = 0  # summed over the timely ones

    def __add__(self, other: Self) -> "Score":
        return Score(
            self.suggested + other.suggested,
            self.logged + other.logged,
            self.timely + other.timely,
            self.lead + other.lead,
        )

    @property
    def f1(self) -> float:
        return 2 * self.timely / max(self.suggested + self.logged, 1)

    @property
    def mean_lead(self) -> float:
        return self.lead / max(self.timely, 1)

    def figures(self, conversations: int) -> dict[str, float]:
        return {
            "f1": round(self.f1, 4),
            "precision": round(self.timely / max(self.suggested, 1), 4),
            "recall": round(self.timely / max(self.logged, 1), 4),
            "mean_lead": round(self.mean_lead, 2),
            "false_per_conversation": round((self.suggested - self.timely) / max(conversations, 1), 3),
        }


def score(traces: Iterable[Sequence[Step]], likeness: Likeness) -> dict[str, Score]:
    """By tool. A suggestion is made each time an action becomes ready, and pairs with one call at most."""
    scores: dict[str, Score] = defaultdict(Score)
    for trace in traces:
        clock = 0
        shown_at: dict[tuple[str, Hashable], list[int]] = {}
        for step in trace:
            clock += not step.logged
            for call in step.logged:
                scores[call.tool].logged += 1
                times = shown_at.get((call.tool, likeness(call)))
                if times and (lead := clock - times.pop()) <= HORIZON:
                    scores[call.tool].timely += 1
                    scores[call.tool].lead += lead
            before, shown_at = shown_at, {}
            for key, count in Counter((action.tool, likeness(action)) for action in step.ready).items():
                shown_at[key] = (before.get(key, []) + [clock] * count)[:count]
                scores[key[0]].suggested += max(0, count - len(before.get(key, [])))
    return dict(scores)


def total(scores: dict[str, Score]) -> Score:
    return sum(scores.values(), Score())
