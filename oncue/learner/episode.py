"""One page of a conversation, with a group of sampled decisions at each of its turns."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from oncue.agent.embedded.writer import Lexicon
from oncue.agent.slots import Slot
from oncue.agent.timing import Timing
from oncue.learner.examples import UNKNOWN, Example, Lesson, Probe
from oncue.learner.rewards import Proposal, Turn, references_at
from oncue.learner.stakes import lesson_stakes
from oncue.learner.student import Output, Student


class Pick(NamedTuple):
    """A token of an argument, which one member of a turn's group sampled in place of the page's token `place`."""

    turn: int
    member: int
    place: int
    token: int


@dataclass
class Episode:
    lesson: Lesson
    page: Example
    generator: torch.Generator
    done: float
    labels: Tensor = field(init=False)  # turns x members x tools, each a `Timing`
    turns: list[Turn] = field(init=False)
    decisions: list[list[list[Proposal]]] = field(init=False)  # by turn and member
    picks: list[Pick] = field(default_factory=list)
    allowed: dict[int, Tensor] = field(default_factory=dict)  # by index in the page: the tokens that its grammar admits
    rewards: Tensor | None = None  # turns x members
    old: Tensor | None = None  # `log_probs` under the weights that sampled
    reference: Tensor | None = None  # and under those that the stage began with

    def __post_init__(self) -> None:
        self.ends = [probe.end for probe in self.page.probes if probe.end != UNKNOWN]  # they are the first probes

    @property
    def tokens(self) -> list[int]:
        return self.page.tokens

    @property
    def probes(self) -> list[Probe]:
        return self.page.probes

    def sample_timings(self, output: Output, members: int) -> dict[tuple[int, str], list[int]]:
        """Draw every group from the probes' logits. Returns, by turn and tool, the members that said ready."""
        lesson, tools = self.lesson, list(self.lesson.renderer.format.tools)
        chances = output.timings[: len(self.ends)].detach().exp().cpu()
        drawn = chances.flatten(0, 1).multinomial(members, replacement=True, generator=self.generator)
        self.labels = drawn.view(*chances.shape[:2], members).mT

        gains = lesson_stakes(lesson, self.ends, chances[..., Timing.NOW].numpy())
        self.turns = []
        for end, row in zip(self.ends, gains.tolist(), strict=True):
            references = references_at(lesson.windows, end)
            self.turns.append(Turn(lesson.facts[: end + 1], references, dict(zip(tools, row, strict=True))))

        self.decisions = [[[] for _ in range(members)] for _ in self.ends]
        ready = defaultdict(list)
        acting = self.labels != Timing.WAIT
        for (turn, member, tool), label in zip(acting.nonzero().tolist(), self.labels[acting].tolist(), strict=True):
            if label == Timing.NOW:
                ready[turn, tools[tool]].append(member)
            else:
                self.decisions[turn][member].append(Proposal(tools[tool], False, {}))
        return ready

    def propose(self, turn: int, member: int, proposal: Proposal) -> None:
        self.decisions[turn][member] = sorted([*self.decisions[turn][member], proposal], key=lambda one: one.tool)

    def constrain(self, slot: Slot, indexes: Sequence[int], lexicon: Lexicon) -> bool:
        """Note what the grammar admits along a value in the page. False if it does not admit that value."""
        matcher = lexicon.matcher(slot.grammar)
        for index in indexes:
            self.allowed[index] = lexicon.allowed(matcher)
            if not (self.allowed[index][self.tokens[index]] and matcher.consume_token(self.tokens[index])):
                return False
        return True

    def value_log_probs(self, student: Student, output: Output, indexes: Sequence[int]) -> Tensor:
        """Indexes x vocabulary, renormalised under the grammar as they are when serving."""
        logits = student.vocabulary_logits(output.hidden[student.network.tensor(indexes) - 1])
        allowed = torch.stack([self.allowed[index] for index in indexes]).to(logits.device)
        return logits.masked_fill(~allowed, -torch.inf).log_softmax(-1)

    def log_probs(self, student: Student, output: Output) -> Tensor:
        """Of all that was sampled: each tool's label in every decision, then the picks."""
        labels = self.labels.to(output.scores.device)
        timings = output.timings[: len(labels)].gather(-1, labels.mT).mT.flatten()
        if not self.picks:
            return timings
        rows = {index: row for row, index in enumerate(dict.fromkeys(pick.place for pick in self.picks))}
        values = self.value_log_probs(student, output, list(rows))
        return torch.cat([timings, values[[rows[p.place] for p in self.picks], [p.token for p in self.picks]]])

    def spread(self, advantages: Tensor) -> Tensor:
        """From turns x members to the order of `log_probs`."""
        picked = advantages[[pick.turn for pick in self.picks], [pick.member for pick in self.picks]]
        return torch.cat([advantages[..., None].expand(self.labels.shape).flatten(), picked])
