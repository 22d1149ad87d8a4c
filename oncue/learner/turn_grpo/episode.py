"""One page of a conversation, with a group of sampled decisions at each of its turns."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from oncue.agent.timing import Timing
from oncue.agent.windows import step_ends
from oncue.learner.lessons.lesson import Lesson
from oncue.learner.lessons.pages import UNKNOWN, Example
from oncue.learner.rewards import Proposal, Turn, references_at
from oncue.learner.student import Output, Student
from oncue.learner.turn_grpo.masks import Masks
from oncue.learner.turn_grpo.stakes import lesson_stakes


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
    rewards: Tensor | None = None  # turns x members
    old: Tensor | None = None  # `log_probs` under the weights that sampled
    reference: Tensor | None = None  # and under those that the stage began with

    def __post_init__(self) -> None:
        self.ends = [probe.end for probe in self.page.probes if probe.end != UNKNOWN]  # they are the first probes
        self.masks = Masks(self.page)
        self.judged = torch.tensor(
            [tool not in self.lesson.case.unjudged for tool in self.lesson.renderer.format.tools]
        )

    @property
    def size(self) -> int:
        return self.page.size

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
        acting = (self.labels != Timing.WAIT) & self.judged
        for (turn, member, tool), label in zip(acting.nonzero().tolist(), self.labels[acting].tolist(), strict=True):
            if label == Timing.NOW:
                ready[turn, tools[tool]].append(member)
            else:
                self.decisions[turn][member].append(Proposal(tools[tool], False, {}))
        return ready

    def propose(self, turn: int, member: int, proposal: Proposal) -> None:
        self.decisions[turn][member] = sorted([*self.decisions[turn][member], proposal], key=lambda one: one.tool)

    def log_probs(self, student: Student, output: Output) -> Tensor:
        """Of all that was sampled: each tool's label in every decision, then the picks."""
        labels = self.labels.to(output.scores.device)
        timings = output.timings[: len(labels)].gather(-1, labels.mT).mT.flatten()
        if not self.picks:
            return timings
        rows = {index: row for row, index in enumerate(dict.fromkeys(pick.place for pick in self.picks))}
        values = self.masks.log_probs(student, output, list(rows))
        return torch.cat([timings, values[[rows[p.place] for p in self.picks], [p.token for p in self.picks]]])

    def logged_gain(self, output: Output) -> Tensor:
        """The credit that the logged suggestions would earn in expectation, if the policy were as it is now."""
        facts, tools, every = self.lesson.facts, list(self.lesson.renderer.format.tools), step_ends(self.lesson.facts)
        gain = output.scores.new_zeros(())
        for step, tool, advantage, importance in self.lesson.case.verdicts:
            if (end := max((end for end in every if facts[end].step <= step), default=None)) in self.ends:
                chance = output.timings[self.ends.index(end), tools.index(tool), Timing.NOW].exp()
                gain = gain + importance * advantage * chance
        return gain

    def spread(self, advantages: Tensor) -> Tensor:
        """From turns x members to the order of `log_probs`."""
        picked = advantages[[pick.turn for pick in self.picks], [pick.member for pick in self.picks]]
        return torch.cat([(advantages[..., None] * self.judged).flatten(), picked])
