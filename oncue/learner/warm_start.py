"""The supervised objective: every step's timing, every call-off and every argument, from one forward pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from oncue.agent.timing import Timing
from oncue.learner.lessons.curriculum import Curriculum
from oncue.learner.lessons.pages import UNKNOWN, Example
from oncue.learner.student import Output, Student

_FORESIGHT_WEIGHT = 0.3  # whether a call is five or seven messages away is mostly noise
_UPCOMING_WEIGHT = 0.3


@dataclass
class WarmStart:
    student: Student
    curriculum: Curriculum
    updates = 1

    def draw(self, number: int, rng: Random, done: float) -> list[Example]:
        return self.curriculum.teach(number, rng).examples

    def prepare(self, drawn: Sequence[Example]) -> Sequence[Example]:
        return drawn

    def loss(self, items: Sequence[Example]) -> Tensor:
        return supervised_loss(self.student, items, self.student(items))

    def figures(self, batch: Sequence[Example]) -> dict[str, float]:
        return {}


def supervised_loss(student: Student, examples: Sequence[Example], outputs: Sequence[Output]) -> Tensor:
    tensor = student.network.tensor
    rows = [output.hidden[tensor(example.written) - 1] for example, output in zip(examples, outputs, strict=True)]
    values = tensor([example.tokens[index] for example in examples for index in example.written])
    loss = cross_entropy(student.vocabulary_logits(torch.cat(rows)), values, reduction="sum")
    if not (probes := [probe for example in examples for probe in example.probes]):
        return loss
    upcoming = student.head.upcoming(torch.cat([output.logits for output in outputs]))
    targets = tensor([probe.upcoming for probe in probes])
    loss = loss + _UPCOMING_WEIGHT * cross_entropy(upcoming, targets, ignore_index=UNKNOWN, reduction="sum")
    timings = timing_loss(torch.cat([output.timings for output in outputs]), tensor([p.timings for p in probes]))
    loss = loss + timings.sum(1) @ timings.new_tensor([probe.weight for probe in probes])
    scores, withdraw = torch.cat([output.scores[:, 0] for output in outputs]), tensor([p.withdraw for p in probes])
    known = withdraw != UNKNOWN
    return loss + binary_cross_entropy_with_logits(scores[known], withdraw[known].float(), reduction="sum")


def timing_loss(log_chances: Tensor, timings: Tensor) -> Tensor:
    """Cross-entropy of each tool's four timings, with less weight on telling `coming` from `wait`."""
    exact = log_chances.gather(-1, timings.clamp(min=0)[..., None])[..., 0]
    coarse = torch.where(timings >= Timing.COMING, log_chances[..., Timing.COMING :].logsumexp(-1), exact)
    return -torch.lerp(coarse, exact, _FORESIGHT_WEIGHT) * (timings != UNKNOWN)
