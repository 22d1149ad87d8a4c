"""Opportunity windows by the hindsight rule: the steps after which each logged call would have been timely."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from oncue.agent.evidence import Evidence, Passage
from oncue.agent.slots import as_day
from oncue.agent.timing import Timing
from oncue.core.facts import HORIZON, Call, Fact, Speech, from_user
from oncue.core.values import leaves
from oncue.tools.catalog import Catalog

FORESIGHT = 6
"""A call is coming once it is within this many spoken messages."""
_REMEMBERED = 100  # facts; a value that is said again after that is as good as new


@dataclass(frozen=True)
class Window:
    """Each number is the index of a fact, and the last three are of facts that end a step."""

    call: Call
    index: int | None  # of the call itself; None for an opportunity that nobody took
    coming: int
    opens: int  # after `closes`, if it was only ever pending
    closes: int

    def timing(self, end: int) -> Timing:
        if not self.coming <= end <= self.closes:
            return Timing.WAIT
        return Timing.COMING if end < self.opens else Timing.NOW if end == self.closes else Timing.SOON


def step_ends(facts: Sequence[Fact]) -> list[int]:
    return [i for i, fact in enumerate(facts) if i + 1 == len(facts) or facts[i + 1].step != fact.step]


def calls(facts: Sequence[Fact], tools: Mapping[str, Any]) -> Iterator[tuple[int, Call, Evidence]]:
    """Each call of a known tool, with its index and the evidence from before it."""
    evidence = Evidence()
    for index, fact in enumerate(facts):
        if isinstance(fact, Call) and fact.tool in tools:
            for earlier in facts[len(evidence.passages) : index]:
                evidence.add(earlier)
            yield index, fact, Evidence(evidence.passages)


def find_windows(facts: Sequence[Fact], tools: Catalog) -> list[Window]:
    ends = step_ends(facts)
    first_word = next((index for index, fact in enumerate(facts) if from_user(fact)), 0)
    windows: list[Window] = []
    previous: dict[str, list[int]] = {}
    for index, call, evidence in calls(facts, tools):
        tool, earlier = tools[call.tool], previous.setdefault(call.tool, [])
        since = next((other for other in reversed(earlier) if facts[other].step < call.step), 0)
        earlier.append(index)
        if not (before := ends[bisect_left(ends, since) : bisect_left(ends, index)]):
            continue
        values = list(leaves([value for name, value in call.arguments.items() if name in tool.parameters]))
        earliest = max([first_word, *(_first_mention(value, evidence.passages) for value in values)])
        if not tool.read_only:
            earliest = max(earliest, _confirmation(facts, index, evidence.passages, values))
        closes = before[-1]
        opens = next((e for e in before if e >= earliest and call.spoken - facts[e].spoken <= HORIZON), closes)
        coming = next((e for e in before if e >= first_word and call.spoken - facts[e].spoken <= FORESIGHT), opens)
        windows.append(Window(call, index, coming, opens, closes))
    return windows


def _first_mention(value: Any, passages: Sequence[Passage]) -> int:
    """0 if it was not said lately."""
    start = max(0, len(passages) - _REMEMBERED)
    return next((index for index, said in enumerate(_mentions(value, passages[start:]), start) if said), 0)


def _mentions(value: Any, passages: Sequence[Passage]) -> Iterator[bool]:
    if day := as_day(value):
        return (any(named == day for past in (False, True) for _, named in p.dates(past=past)) for p in passages)
    return (bool(passage.spelling(str(value))) for passage in passages)


def _confirmation(facts: Sequence[Fact], index: int, passages: list[Passage], values: list[Any]) -> int:
    """The user's last answer, shortly before the call, to an agent's messages that read an argument back. Else 0."""
    for answer in range(index - 1, 0, -1):
        if facts[index].spoken - facts[answer].spoken > HORIZON:
            break
        if not from_user(facts[answer]):
            continue
        question = list(takewhile(_from_agent, (passages[before] for before in reversed(range(answer)))))
        if any(any(_mentions(value, question)) for value in values):
            return answer
    return 0


def _from_agent(passage: Passage) -> bool:
    return isinstance(passage.fact, Speech) and passage.fact.role == "assistant"
