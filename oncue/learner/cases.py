"""One conversation as the learner sees it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from oncue.agent.labels import Labels
from oncue.core.facts import Call, Fact
from oncue.core.referee import Score


class Verdict(NamedTuple):
    """The credit that one logged suggestion earned."""

    step: int
    tool: str
    advantage: float
    importance: float


@dataclass(frozen=True)
class Case:
    facts: Sequence[Fact]
    labels: Labels | None = None
    unjudged: frozenset[str] = frozenset()  # tools of which neither a call nor its absence proves anything here
    unwanted: frozenset[str] = frozenset()  # tools that should not have been suggested, even where they were called
    verdicts: Sequence[Verdict] = ()
    weight: float = 1  # below 1 for someone who has more than their share of conversations
    fresh: bool = True  # the adapter that training goes on from has not met it as it is now
    by_people: bool = True  # none of its replies is Oncue's own
    served: bool = False  # it was live traffic, not an import

    def is_reference(self, tool: str) -> bool:
        return tool not in self.unjudged and tool not in self.unwanted

    def as_wanted(self, scores: dict[str, Score]) -> dict[str, Score]:
        """The referee's scores, by what people want now."""
        return {
            tool: Score(score.suggested) if tool in self.unwanted else score
            for tool, score in scores.items()
            if tool not in self.unjudged
        }


def references(cases: Sequence[Case]) -> Counter[str]:
    """How many calls of each tool there are to learn from, or to judge by."""
    return Counter(f.tool for case in cases for f in case.facts if isinstance(f, Call) and case.is_reference(f.tool))
