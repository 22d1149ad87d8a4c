"""A conversation as one training sequence.

The trunk is exactly the served prompt, so one pass scores every step, and its logged calls teach the arguments.
Side branches add what the log lacks: arguments at earlier steps, corrections, call-offs and rejections.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple

from oncue.agent.embedded.attention import TRUNK
from oncue.agent.evidence import Evidence, leaves
from oncue.agent.grounding import ground
from oncue.agent.prompt import Prompt, Renderer
from oncue.agent.slots import Slot
from oncue.agent.timing import Timing
from oncue.core.facts import Call, Fact, Rejection, Speech, from_user
from oncue.core.messages import Arguments
from oncue.learner.labels import Labels, windows_to_learn
from oncue.learner.second_thoughts import SecondThoughts
from oncue.learner.windows import Window, step_ends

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

    def expect(self, tool: str, timing: int, withdraw: int = UNKNOWN) -> None:
        timings = [timing if name == tool else UNKNOWN for name in self._renderer.format.tools]
        self.example.probes.append(Probe(len(self.example.tokens) - 1, timings, withdraw))

    def write(self, tool: str, arguments: Arguments, unsure: Sequence[str] = ()) -> list[Value]:
        start = self.extend(self._renderer.fact(Call(tool=tool, arguments=arguments), self.evidence)[:-1])
        return self.example.teach(_taught(self._renderer, tool, arguments, self.evidence, start, unsure))


def _taught(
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
    return taught if index - start <= renderer.format.context_tokens // 4 else []


class Lesson:
    """The examples of one conversation: one for each page of its prompt."""

    def __init__(self, renderer: Renderer, facts: Sequence[Fact], labels: Labels | None = None) -> None:
        self.renderer, self.facts = renderer, facts
        self.windows = windows_to_learn(facts, renderer.format.tools, labels)
        self.references: dict[tuple[int, str], tuple[Arguments, list[Value]]] = {}  # by a step's end and tool
        self._calls: dict[int, list[Value]] = {}  # those in the trunk, by fact
        self._ends = step_ends(facts)
        self.prompt = Prompt(renderer)
        self._places: list[tuple[Example, int]] = []  # by fact: its page, and the length of the page after it
        self.examples: list[Example] = []
        for index, fact in enumerate(facts):
            self._add_to_trunk(index, fact)
        for page in self.examples:
            page.tokens = list(page.tokens)
            page.positions = list(range(len(page.tokens)))
            page.branches, page.forks = [TRUNK] * len(page.tokens), [0] * len(page.tokens)
        for end in self._ends:
            timings = self._timings(end)
            going_ahead = from_user(facts[end]) and min(timings) < Timing.WAIT
            page, length = self._places[end]
            withdraw = 0 if going_ahead else UNKNOWN
            page.probes.append(Probe(length - 1, timings, withdraw, upcoming=self._upcoming(end), end=end))

    def add_branches(self, thoughts: SecondThoughts, rng: Random) -> None:
        share = min(1.0, 3 / max(len(self.windows), 1))  # long conversations need no more than short ones
        for window in self.windows:
            tool = window.call.tool
            if window.index is None and self._absent(window.call):  # its arguments were not labelled
                continue
            early = [end for end in self._ends if window.timing(end) == Timing.COMING]
            timely = [end for end in self._ends if window.opens <= end <= window.closes]
            if self.renderer.slots[tool]:
                if len(timely) > 1 and rng.random() < 0.25:
                    self.branch(rng.choice(timely[:-1])).write(tool, window.call.arguments)
                if early and rng.random() < 0.3:
                    branch = self.branch(rng.choice(early))
                    branch.write(tool, *self._known_so_far(window, branch.evidence))
            moments = timely + timely[-1:] + early[-1:]
            if self.renderer.slots[tool] and rng.random() < 0.35 * share:
                self._correct(window, rng.choice(moments), thoughts, rng)
            if rng.random() < 0.25 * share:
                self._interrupt(window, rng.choice(moments), thoughts, rng)

    def add_references(self) -> None:
        """Write each window's call after every step in it, unless the trunk goes on with just that."""
        for window in self.windows:
            call, values = window.call, []
            for end in (end for end in self._ends if window.opens <= end <= window.closes):
                if window.index == end + 1 and self._places[end][0] is self._places[end + 1][0]:
                    values = self._calls[end + 1]
                elif self.renderer.slots[call.tool]:
                    values = self.branch(end).write(call.tool, call.arguments, self._absent(call))
                self.references.setdefault((end, call.tool), (call.arguments, values))

    def answer_calls_early(self) -> None:
        """A caller may report a call before its result, so the probe between the two needs a target as well."""
        for end in self._ends:
            if end and isinstance(self.facts[end - 1], Call) and self.facts[end - 1].step == self.facts[end].step:
                page, length = self._places[end - 1]
                page.probes.append(Probe(length - 1, self._timings(end), weight=0.2))

    def _add_to_trunk(self, index: int, fact: Fact) -> None:
        evidence = self.evidence(index - 1)
        start = self.prompt.append(fact)
        if not self.examples or self.examples[-1].tokens is not self.prompt.tokens:
            self.examples.append(Example(self.prompt.tokens))
        page = self.examples[-1]
        self._places.append((page, len(page.tokens)))
        if isinstance(fact, Call) and fact.tool in self.renderer.slots:
            values = _taught(self.renderer, fact.tool, fact.arguments, evidence, start, self._absent(fact))
            self._calls[index] = page.teach(values)

    def _absent(self, call: Call) -> list[str]:
        return sorted(self.renderer.format.tools[call.tool].required - call.arguments.keys())

    def evidence(self, last: int) -> Evidence:
        return Evidence(self.prompt.evidence.passages[: last + 1])

    def branch(self, end: int) -> Branch:
        return Branch(*self._places[end], self.evidence(end), self.renderer)

    def _timings(self, end: int) -> list[int]:
        timings = dict.fromkeys(self.renderer.format.tools, Timing.WAIT)
        for window in self.windows:
            timings[window.call.tool] = min(timings[window.call.tool], window.timing(end))
        return list(timings.values())

    def _upcoming(self, end: int) -> int:
        tools = list(self.renderer.format.tools)
        return next((tools.index(window.call.tool) for window in self.windows if window.closes >= end), len(tools))

    def _known_so_far(self, window: Window, evidence: Evidence) -> tuple[Arguments, list[str]]:
        """The call's arguments without those said only later, and the names of those that are never said."""

        def said(slot: Slot, by: Evidence) -> list[bool]:
            return [bool(slot.mention(leaf, by)) for leaf in leaves(window.call.arguments[slot.name])]

        finally_ = self.evidence(window.index - 1 if window.index else window.closes)
        slots = [slot for slot in self.renderer.slots[window.call.tool] if slot.name in window.call.arguments]
        known = [slot for slot in slots if said(slot, evidence) == said(slot, finally_)]
        unsure = [slot.name for slot in known if not any(said(slot, evidence))]
        return {slot.name: window.call.arguments[slot.name] for slot in known}, unsure

    def _correct(self, window: Window, end: int, thoughts: SecondThoughts, rng: Random) -> None:
        tool, branch = window.call.tool, self.branch(end)
        arguments, unsure = self._known_so_far(window, branch.evidence)
        slots = [slot for slot in self.renderer.slots[tool] if slot.name in arguments and slot.name not in unsure]
        slot = rng.choice(slots) if slots else None
        correction = slot and thoughts.correction(slot, arguments[slot.name], branch.evidence, rng)
        if not slot or not correction:
            return
        branch.say("user", correction.text)
        branch.expect(tool, window.timing(end), withdraw=0)
        if rng.random() < 0.2:
            branch.say("assistant", thoughts.acknowledgement(rng))
            branch.say("user", thoughts.harmless(rng))
        branch.write(tool, arguments | {slot.name: correction.value}, unsure if end < window.opens else ())

    def _interrupt(self, window: Window, end: int, thoughts: SecondThoughts, rng: Random) -> None:
        tool, branch, draw = window.call.tool, self.branch(end), rng.random()
        if draw < 0.2:
            branch.say("user", thoughts.harmless(rng))
            branch.expect(tool, window.timing(end), withdraw=0)
            return
        if draw < 0.3:
            branch.add(Rejection(tool=tool))
        else:
            branch.say("user", thoughts.call_off(tool, rng))
            branch.expect(tool, Timing.WAIT, withdraw=1)
        if draw < 0.6:
            branch.say("assistant", thoughts.acknowledgement(rng))
            branch.expect(tool, Timing.WAIT)
        if draw < 0.45:
            branch.say("user", rng.choice(["thanks", "Thank you.", "ok"]))
            branch.expect(tool, Timing.WAIT)
