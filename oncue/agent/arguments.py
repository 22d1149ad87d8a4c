"""Asking the model for a call's arguments, and checking what it writes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from oncue.agent.engine import Field, Form
from oncue.agent.grounding import ground
from oncue.agent.prompt import Prompt
from oncue.agent.slots import Blank, Slot
from oncue.core.events import Source
from oncue.core.facts import Call
from oncue.core.graph import Graph
from oncue.core.messages import Arguments
from oncue.tools.catalog import Tool


@dataclass
class Filled:
    arguments: Arguments = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    sources: dict[str, Source] = field(default_factory=dict)
    cut: int = 0  # values that hit the token limit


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


def fill(tool: Tool, values: Sequence[list[int] | None], prompt: Prompt) -> Filled:
    """Keep each value that is whole, traceable and valid by today's schema. Name the rest as missing."""
    filled = Filled(cut=values.count(None))
    for slot, tokens in zip(prompt.renderer.slots[tool.name], values, strict=True):
        value = slot.read(prompt.renderer.decode(tokens), prompt.evidence) if tokens else Blank.MISSING
        if value is Blank.OMITTED or slot.name not in tool.parameters:
            continue
        if value is not Blank.MISSING and (source := ground(slot, value, prompt.evidence)):
            filled.arguments[slot.name], filled.sources[slot.name] = slot.in_usual_case(value), source
        else:
            filled.missing.append(slot.name)
    for fault in tool.faults(filled.arguments):
        if fault.path:
            filled.missing.append(name := str(fault.path[0]))
            filled.arguments.pop(name, None)
            filled.sources.pop(name, None)
        else:  # a rule over several arguments, such as "required" or "one of these"
            absent = [name for name in tool.parameters if name not in filled.arguments]
            blamed = [name for name in absent if name in tool.required] or absent
            filled.missing += blamed or list(tool.parameters) or ["arguments"]
    filled.missing = list(dict.fromkeys(filled.missing))
    return filled
