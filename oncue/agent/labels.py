"""Windows as an oracle or a person gives them: by turn, where a turn is a spoken message or a step of calls."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from oncue.agent.windows import Window, find_windows, step_ends
from oncue.core.facts import HORIZON, Call, Fact
from oncue.core.messages import JsonObject
from oncue.tools.catalog import Catalog

Status = Literal["pending", "ready"]


class Mark(BaseModel):
    """Turns count from 1. A status holds once its turn has been said."""

    tool: str
    arguments: JsonObject = {}
    pending_from: int = Field(ge=1)
    ready_from: int | None
    until: int

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if not self.pending_from <= (self.until if self.ready_from is None else self.ready_from) <= self.until:
            raise ValueError("the turns must be in order: pending_from ≤ ready_from ≤ until")
        return self


class Labels(BaseModel):
    """These are stored: a field may be added with a default, never changed or removed."""

    source: Literal["rule", "oracle", "person"]
    model: str | None = None  # the oracle
    turns: int  # how many the conversation had
    windows: list[Mark]

    @classmethod
    def by_rule(cls, facts: Sequence[Fact], tools: Catalog) -> Self:
        return cls(source="rule", turns=len(step_ends(facts)), windows=_marks(facts, find_windows(facts, tools)))

    def catch_up(self, facts: Sequence[Fact], tools: Catalog) -> None:
        """Add the rule's windows for the calls that were made since, and that none of these foresaw."""
        if self.turns < len(ends := step_ends(facts)):
            later = _unclaimed(facts, tools, self.placed(facts), [-1, *ends][self.turns])
            self.windows, self.turns = self.windows + _marks(facts, later), len(ends)

    def statuses(self) -> list[dict[str, Status]]:
        """For each turn, the tools that are pending or ready after it."""
        found: list[dict[str, Status]] = [{} for _ in range(self.turns)]
        for mark in self.windows:
            for turn in range(mark.pending_from, mark.until + 1):
                if found[turn - 1].get(mark.tool) != "ready":
                    found[turn - 1][mark.tool] = "ready" if mark.ready_from and turn >= mark.ready_from else "pending"
        return found

    def placed(self, facts: Sequence[Fact]) -> Iterator[Window]:
        """Each window with the logged call that it foresaw, if any: the first that follows its opening in time."""
        ends = step_ends(facts)
        unclaimed = {index: fact for index, fact in enumerate(facts) if isinstance(fact, Call)}
        for mark in sorted(self.windows, key=lambda mark: mark.until):
            if mark.until > len(ends):  # those turns were taken back
                continue
            coming, closes = ends[mark.pending_from - 1], ends[mark.until - 1]
            opens = ends[mark.ready_from - 1] if mark.ready_from else len(facts)
            index = next((i for i, call in unclaimed.items() if call.tool == mark.tool and i > opens), None)
            if index is None or facts[index].spoken - facts[closes].spoken > HORIZON:
                yield Window(Call(tool=mark.tool, arguments=mark.arguments), None, coming, opens, closes)
            else:
                last = max(end for end in ends if end < index)
                yield Window(unclaimed.pop(index), index, coming, opens, min(closes, last))


def _marks(facts: Sequence[Fact], windows: Sequence[Window]) -> list[Mark]:
    turn = {end: number for number, end in enumerate(step_ends(facts), 1)}
    return [
        Mark(
            tool=w.call.tool,
            arguments=w.call.arguments,
            pending_from=turn[min(w.coming, w.opens)],
            ready_from=turn[w.opens],
            until=turn[w.closes],
        )
        for w in windows
    ]


def windows_to_learn(facts: Sequence[Fact], tools: Catalog, labels: Labels | None) -> list[Window]:
    """The rule covers real calls that the labels lack, unless a person saw the call and gave it no window."""
    if labels is None:
        return find_windows(facts, tools)
    given = [window for window in labels.placed(facts) if window.call.tool in tools]
    seen = max(step_ends(facts)[: labels.turns], default=-1) if labels.source == "person" else -1
    return sorted(given + _unclaimed(facts, tools, given, seen), key=lambda window: window.closes)


def _unclaimed(facts: Sequence[Fact], tools: Catalog, given: Iterable[Window], since: int) -> list[Window]:
    """The rule's windows that close at that fact or later, for calls that have none among those given."""
    claimed = {window.index for window in given}
    return [window for window in find_windows(facts, tools) if window.index not in claimed and window.closes >= since]
