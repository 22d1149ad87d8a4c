"""The credit log: for each segment, what was suggested, who saw it, and what followed."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, field_serializer

from oncue.agent.reactions import NO_REACTION, POLARITIES, Kind, Reaction, Segment, segments
from oncue.core.facts import from_user
from oncue.core.graph import Graph
from oncue.core.trail import ACCEPTED, REFUSED, Suggestion
from oncue.runtime.notes import ADVANTAGES, CORRECTIONS
from oncue.storage.annotations import Annotations

Read = Callable[[str, str], Reaction]


class Signal(NamedTuple):
    polarity: int
    strong: bool  # a person acted on the suggestion itself


class Credited(Suggestion):
    signal: Signal | None = Field(None, description="Null where nothing that followed is evidence about it.")
    advantage: float | None = None

    @field_serializer("signal")
    def _named(self, signal: Signal | None) -> dict[str, Any] | None:
        return signal._asdict() if signal else None


class Entry(BaseModel):
    segment: int
    last_step: int
    suggestions: list[Credited] = []
    reaction: Reaction = NO_REACTION
    corrected: bool = Field(False, description="A reviewer gave the reaction.")
    outcome: float | None = None

    @field_serializer("reaction")
    def _named(self, reaction: Reaction) -> dict[str, Any]:
        return reaction._asdict()


def credit_log(
    graph: Graph, read: Read, corrections: Mapping[int, Kind], advantages: Mapping[int, float], steps: range = range(0)
) -> list[Entry]:
    """The user's turn is read where it is evidence about a suggestion, and for segments that end among `steps`."""
    parts = list(segments(graph.facts))
    ends = [graph.facts[part.facts[-1]].step for part in parts]
    entries = [Entry(segment=n, last_step=end, outcome=graph.outcome) for n, end in enumerate([*ends, graph.step])]
    for one in graph.trail.suggestions:
        credited = Credited(**vars(one), advantage=advantages.get(one.number))
        entries[bisect_left(ends, one.told_at or one.step)].suggestions.append(credited)
    for entry, part in zip(entries, parts, strict=False):
        if kind := corrections.get(correction_key(graph, part)):
            entry.reaction, entry.corrected = Reaction(kind, POLARITIES[kind], 1), True
        elif entry.last_step in steps or any(one.audience == "user" for one in entry.suggestions):
            entry.reaction = read(part.said, part.answer)
    for entry in entries:
        for credited in entry.suggestions:
            credited.signal = _signal(credited, entry)
    return entries if entries[-1].suggestions else entries[:-1]


def correction_key(graph: Graph, part: Segment) -> int:
    """The step of the answer that the reviewer read. Unlike a segment's number, it is not used again after an edit."""
    later = (graph.facts[index] for index in range(part.facts.stop, len(graph.facts)))
    return next((fact.step for fact in later if from_user(fact)), -graph.facts[part.facts.start].step)


def stored_credit_log(graph: Graph, annotations: Annotations, read: Read, steps: range) -> list[Entry]:
    corrections = annotations.get(graph.id, CORRECTIONS) or {}
    advantages = annotations.get(graph.id, ADVANTAGES) or {}
    return credit_log(graph, read, corrections, advantages, steps)


def _signal(one: Suggestion, entry: Entry) -> Signal | None:
    """A person's reaction counts only for what reached them, and a tool's outage is nobody's opinion."""
    if one.shadow or one.cause == "wrong_arguments":  # the right ones, if anyone gives them, are a reference
        return None
    if one.fate in (*ACCEPTED, *REFUSED):
        return Signal(1 if one.fate in ACCEPTED else -1, strong=True)
    if one.fate == "ignored" and one.audience == "operator":
        return Signal(-1, strong=False)
    if one.audience == "user" and one.status not in ("failed", "unknown") and entry.reaction is not NO_REACTION:
        return Signal(entry.reaction.polarity, strong=entry.corrected)
    return None
