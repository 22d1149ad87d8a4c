"""A conversation as training sequences: a trunk that is exactly the served prompt, and branches off it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from oncue.agent.embedded.attention import TRUNK
from oncue.agent.evidence import Evidence
from oncue.agent.grounding import ground
from oncue.agent.prompt import Prompt, Renderer
from oncue.agent.slots import Slot
from oncue.core.facts import Call, Fact, Speech
from oncue.core.messages import Arguments

UNKNOWN = -1


@dataclass
class Probe:
    index: int
    timings: list[int]  # by tool, in the format's order
    withdraw: int = UNKNOWN
    weight: float = 1.0
    upcoming: int = UNKNOWN  # the tool that is called next, however late; one past the last tool if there is none
    end: int = UNKNOWN  # at a logged turn, the index of its last fact


class Value(NamedTuple):
    """Where an example holds the tokens of one argument."""

    slot: Slot
    indexes: range


@dataclass
class Example:
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    branches: list[int] = field(default_factory=list)
    forks: list[int] = field(default_factory=list)
    probes: list[Probe] = field(default_factory=list)
    written: list[int] = field(default_factory=list)  # indexes of the tokens that the model must learn to write

    @property
    def page(self) -> "Example":
        return self

    @property
    def size(self) -> int:
        return len(self.tokens)

    def teach(self, values: list[Value]) -> list[Value]:
        self.written += (index for value in values for index in value.indexes)
        return values


class Branch:
    """A continuation of an example's trunk from just after one probe."""

    def __init__(self, example: Example, fork: int, evidence: Evidence, renderer: Renderer) -> None:
        self.example, self.evidence, self._renderer = example, evidence, renderer
        self._fork = self._position = fork
        self._id = example.branches[-1] + 1
        self._day = evidence.today

    def extend(self, tokens: list[int]) -> int:
        example, start = self.example, len(self.example.tokens)
        example.tokens += tokens
        example.positions += range(self._position, self._position + len(tokens))
        example.branches += [self._id] * len(tokens)
        example.forks += [self._fork] * len(tokens)
        self._position += len(tokens)
        return start

    def add(self, fact: Fact) -> None:
        self.extend(self._renderer.fact(fact, self.evidence))
        self.evidence.add(fact)

    def say(self, role: Any, text: str) -> None:
        self.add(Speech(role=role, text=text, day=self._day))

    def expect(self, timings: Mapping[str, int], withdraw: int = UNKNOWN) -> None:
        in_order = [timings.get(tool, UNKNOWN) for tool in self._renderer.format.tools]
        self.example.probes.append(Probe(len(self.example.tokens) - 1, in_order, withdraw))

    def write(self, tool: str, arguments: Arguments, unsure: Sequence[str] = ()) -> list[Value]:
        start = self.extend(self._renderer.fact(Call(tool=tool, arguments=arguments), self.evidence)[:-1])
        return self.example.teach(teachable(self._renderer, tool, arguments, self.evidence, start, unsure))


def teachable(
    renderer: Renderer, tool: str, arguments: Arguments, evidence: Evidence, start: int, unsure: Sequence[str]
) -> list[Value]:
    """The values of a call that starts at `start`, less those with no support, such as an operator's typo."""
    taught: list[Value] = []
    index = start + len(renderer.header(tool))
    for slot, key, value in renderer.lines(tool, arguments, evidence):
        index += len(key)
        supported = slot.name not in arguments or ground(slot, arguments[slot.name], evidence)
        if supported and slot.name not in unsure:
            taught.append(Value(slot, range(index, index + len(value))))
        index += len(value)
    # The middle of a call that is too long for the prompt was cut out.
    return taught if index - start <= renderer.format.longest_fact else []


class Place(NamedTuple):
    """Of a fact's tokens."""

    page: Example
    start: int
    stop: int


class Pages:
    """One example for each page of a conversation's prompt."""

    def __init__(self, renderer: Renderer, facts: Sequence[Fact]) -> None:
        self.renderer, self.facts, self.prompt = renderer, facts, Prompt(renderer)
        self.places: list[Place] = []  # by fact
        self.examples: list[Example] = []
        for fact in facts:
            start = self.prompt.append(fact)
            if not self.examples or self.examples[-1].tokens is not self.prompt.tokens:
                self.examples.append(Example(self.prompt.tokens))
            self.places.append(Place(self.examples[-1], start, len(self.prompt.tokens)))
        for page in self.examples:
            page.tokens = list(page.tokens)
            page.positions = list(range(len(page.tokens)))
            page.branches, page.forks = [TRUNK] * len(page.tokens), [0] * len(page.tokens)

    def evidence(self, last: int) -> Evidence:
        return Evidence(self.prompt.evidence.passages[: last + 1])

    def branch(self, end: int) -> Branch:
        return Branch(self.places[end].page, self.places[end].stop, self.evidence(end), self.renderer)

    def continuation(self, end: int, tokens: list[int]) -> int:
        """Where these tokens follow a fact: in the trunk, if it goes on with just them, or else on a new branch."""
        page, _, stop = self.places[end]
        if page.tokens[stop : stop + len(tokens)] == tokens and page.branches[stop + len(tokens) - 1] == TRUNK:
            return stop
        return self.branch(end).extend(tokens)
