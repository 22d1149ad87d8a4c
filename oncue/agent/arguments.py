"""Asking the model for a call's arguments, and checking what it writes."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from oncue.agent.decision import Candidate
from oncue.agent.engine import Field, Form
from oncue.agent.grounding import ground
from oncue.agent.prompt import Prompt
from oncue.agent.slots import Blank, Slot
from oncue.core.facts import Call
from oncue.core.graph import Graph


def form(tool: str, prompt: Prompt, graph: Graph) -> Form:
    renderer = prompt.renderer
    fields = []
    for slot in renderer.slots[tool]:
        likely = [*islice(_earlier(slot, graph), 1), slot.blank]
        guesses = [renderer.value(slot, value, prompt.evidence) for value in likely] + renderer.usual_values(slot)
        fields.append(Field(renderer.key(slot), slot.grammar, guesses, slot.habit.words))
    return Form(renderer.header(tool), fields)


def _earlier(slot: Slot, graph: Graph) -> Iterator[Any]:
    """Values that a parameter of this name has had in the conversation, likeliest first."""
    if standing := graph.open.get(slot.tool.name):
        yield standing.arguments.get(slot.name, slot.blank)
    calls = (fact for fact in reversed(graph.facts[-100:]) if isinstance(fact, Call))
    for arguments in (source.arguments for sources in (graph.open.values(), calls) for source in sources):
        if slot.name in arguments:
            yield arguments[slot.name]


def fill(tool: str, values: Sequence[list[int] | None], prompt: Prompt) -> Candidate:
    """Keep each value that is whole and traceable, and name the rest as missing."""
    filled = Candidate(ready=False)
    for slot, tokens in zip(prompt.renderer.slots[tool], values, strict=True):
        value = slot.read(prompt.renderer.decode(tokens), prompt.evidence) if tokens else Blank.MISSING
        if value is Blank.OMITTED:
            continue
        if value is not Blank.MISSING and (source := ground(slot, value, prompt.evidence)):
            filled.arguments[slot.name], filled.sources[slot.name] = slot.in_usual_case(value), source
        else:
            filled.missing.append(slot.name)
    return filled
