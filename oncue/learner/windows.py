"""Opportunity windows by the hindsight rule: the steps after which each logged call would have been timely."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from oncue.agent.evidence import Evidence, Passage, leaves
from oncue.agent.slots import Slot
from oncue.agent.timing import Timing
from oncue.core.facts import HORIZON, Call, Fact, Speech, from_user

FORESIGHT = 6
"""A call is coming once it is within this many spoken messages."""


@dataclass(frozen=True)
class Window:
    """Each number is the index of the fact that ends a step."""

    call: Call
    index: int  # of the call itself
    coming: int
    opens: int
    closes: int

    def timing(self, end: int) -> Timing:
        if not self.coming <= end <= self.closes:
            return Timing.WAIT
        return Timing.NOW if end == self.closes else Timing.SOON if end >= self.opens else Timing.COMING


def step_ends(facts: Sequence[Fact]) -> list[int]:
    return [i for i, fact in enumerate(facts) if i + 1 == len(facts) or facts[i + 1].step != fact.step]


def calls(facts: Sequence[Fact], slots: Mapping[str, list[Slot]]) -> Iterator[tuple[int, Call, Evidence]]:
    """Each call of a known tool, with its index and the evidence from before it."""
    evidence = Evidence()
    for index, fact in enumerate(facts):
        if isinstance(fact, Call) and fact.tool in slots:
            yield index, fact, Evidence(evidence.passages)
        evidence.add(fact)


def find_windows(facts: Sequence[Fact], slots: Mapping[str, list[Slot]], read_only: set[str]) -> list[Window]:
    ends = step_ends(facts)
    first_word = next((index for index, fact in enumerate(facts) if from_user(fact)), 0)
    windows: list[Window] = []
    previous: dict[str, int] = {}
    for index, call, evidence in calls(facts, slots):
        before = [end for end in ends if previous.get(call.tool, 0) <= end < index]
        previous[call.tool] = index
        if not before:
            continue
        said = _first_mentions(call, slots[call.tool], evidence.passages)
        earliest = max([first_word, *said.values()])
        if call.tool not in read_only:
            earliest = max(earliest, _confirmation(facts, index, evidence.passages, call, slots[call.tool]))
        closes = before[-1]
        opens = next((e for e in before if e >= earliest and call.spoken - facts[e].spoken <= HORIZON), closes)
        coming = next((e for e in before if e >= first_word and call.spoken - facts[e].spoken <= FORESIGHT), opens)
        windows.append(Window(call, index, coming, opens, closes))
    return windows


def _first_mentions(call: Call, slots: list[Slot], passages: Sequence[Passage]) -> dict[tuple[str, str], int]:
    first: dict[tuple[str, str], int] = {}
    for slot in slots:
        for leaf in leaves(call.arguments.get(slot.name)):
            mentions = (i for i, passage in enumerate(passages) if slot.mention(leaf, Evidence([passage])))
            if (index := next(mentions, None)) is not None:
                first[slot.name, str(leaf)] = index
    return first


def _confirmation(facts: Sequence[Fact], index: int, passages: list[Passage], call: Call, slots: list[Slot]) -> int:
    """The user's answer to the last message, shortly before the call, that read an argument back. Else 0."""
    for answer in range(index - 1, 0, -1):
        question = facts[answer - 1]
        if call.spoken - facts[answer].spoken > HORIZON:
            break
        asked = isinstance(question, Speech) and question.role == "assistant" and from_user(facts[answer])
        if asked and _first_mentions(call, slots, [passages[answer - 1]]):
            return answer
    return 0
