"""One stage of training, whatever its objective: within a time limit, and resumable."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from random import Random
from typing import Generic, NamedTuple, Protocol, TypeVar

import torch
from accelerate import Accelerator
from torch import Tensor

from oncue.core.errors import Unavailable
from oncue.core.settings import LearnSettings
from oncue.learner.examples import Probe
from oncue.learner.student import Student

_CHECKPOINT_SECONDS = 30
_WARM_UP = 0.03
_HEAD_RATE = 1e-3
_RECOMPUTE_ABOVE = 1400  # tokens in a pass; beyond this, activations are recomputed rather than kept


class _Sized(Protocol):
    @property
    def tokens(self) -> list[int]: ...

    @property
    def probes(self) -> list[Probe]: ...


Item = TypeVar("Item", bound=_Sized)


class Objective(Protocol[Item]):
    updates: int  # on each batch

    def draw(self, number: int, rng: Random, done: float) -> list[Item]:
        """What one conversation adds to a batch."""

    def loss(self, items: Sequence[Item]) -> Tensor:
        """Summed over their steps."""

    def figures(self, batch: Sequence[Item]) -> dict[str, float]: ...


class Stage(NamedTuple):
    name: str
    conversations: int
    epochs: float
    max_minutes: float
    learning_rate: float


@dataclass
class Trainer(Generic[Item]):
    student: Student
    objective: Objective[Item]
    stage: Stage
    settings: LearnSettings
    folder: Path
    accelerator: Accelerator
    clock: Callable[[], float] = time.monotonic

    def __post_init__(self) -> None:
        student, rate = self.student, self.stage.learning_rate
        groups = [
            {"params": list(student.weights.values()), "peak": rate},
            {"params": list(student.head.parameters()), "peak": _HEAD_RATE * rate / self.settings.learning_rate},
        ]
        self._optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.05, fused=True)
        self._checkpoint = self.folder / f"{self.stage.name}-{student.network.revision}.pt"
        self.visits, self.seconds = 0, 0.0
        self.totals: dict[str, float] = {}  # of the objective's figures, and of "batches"
        if self._checkpoint.exists():
            saved = torch.load(self._checkpoint, map_location=student.network.device, weights_only=True)
            student.adapter.load_state_dict(saved["weights"], strict=False)
            student.head.load_state_dict(saved["head"])
            self._optimizer.load_state_dict(saved["optimizer"])
            self.visits, self.seconds, self.totals = saved["visits"], saved["seconds"], saved["totals"]

    @property
    def done(self) -> float:
        """The share of the planned epochs or of the time allowed, whichever is further along.

        The learning rate follows it, so a slow machine still ends on a settled adapter.
        """
        stage = self.stage
        return min(1.0, max(self.visits / (stage.epochs * stage.conversations), self.seconds / 60 / stage.max_minutes))

    def run(self) -> Iterator[dict[str, float]]:
        """Train, giving the figures of each batch."""
        saved = self.seconds
        while (before := self.done) < 1:
            started = self.clock()
            with self.student.computing():
                batch = self._batch()
                middle = (before + self.done) / 2
                share_of_peak = min(middle / _WARM_UP, (1 - middle) / (1 - _WARM_UP))
                losses = [self._update(batch, share_of_peak) for _ in range(self.objective.updates)]
            figures = {"loss": losses[0]} | self.objective.figures(batch)
            self.totals = {name: self.totals.get(name, 0) + value for name, value in (figures | {"batches": 1}).items()}
            self.accelerator.log({f"{self.stage.name}/{name}": value for name, value in figures.items()}, self.visits)
            self.seconds += self.clock() - started
            if self.seconds - saved > _CHECKPOINT_SECONDS or self.done == 1:
                self._save()
                saved = self.seconds
            yield figures

    def _batch(self) -> list[Item]:
        batch: list[Item] = []
        seed = f"{self.settings.seed} {self.stage.name}"
        while sum(len(item.tokens) for item in batch) < self.settings.batch_tokens and self.done < 1:
            epoch, place = divmod(self.visits, self.stage.conversations)
            number = _order(f"{seed} epoch {epoch}", self.stage.conversations)[place]
            batch += self.objective.draw(number, Random(f"{seed} {self.visits}"), self.done)
            self.visits += 1
        return batch

    def _update(self, batch: list[Item], share_of_peak: float) -> float:
        total = 0.0
        steps = max(1, sum(len(item.probes) for item in batch))
        for group in _passes(batch, self.settings.batch_tokens):
            self._recompute(sum(len(item.tokens) for item in group) > _RECOMPUTE_ABOVE)
            loss = self.objective.loss(group) / steps
            self.accelerator.backward(loss)
            total += loss.item()
        if not self.accelerator.clip_grad_norm_(self.student.parameters(), 1.0).isfinite():
            raise Unavailable("Training diverged. Lower the learning rate, or set model.dtype to float32.")
        for weights in self._optimizer.param_groups:
            weights["lr"] = weights["peak"] * share_of_peak
        self._optimizer.step()
        self._optimizer.zero_grad()
        return total

    def _save(self) -> None:
        state = {"weights": self.student.weights, "head": self.student.head.state_dict()}
        progress = {"visits": self.visits, "seconds": self.seconds, "totals": self.totals}
        partial = self._checkpoint.with_suffix(".partial")
        torch.save(state | progress | {"optimizer": self._optimizer.state_dict()}, partial)
        partial.replace(self._checkpoint)

    def _recompute(self, wanted: bool) -> None:
        model = self.student.network.model
        if wanted != model.is_activation_checkpointing:
            (model.activation_checkpointing_enable if wanted else model.activation_checkpointing_disable)()
            model.train(wanted)


@lru_cache(1)
def _order(seed: str, count: int) -> list[int]:
    return Random(seed).sample(range(count), count)


def _passes(batch: list[Item], tokens: int) -> Iterator[list[Item]]:
    """Split a batch so that one pass holds at most `tokens`, or else a single item."""
    group: list[Item] = []
    for item in batch:
        if group and sum(len(other.tokens) for other in [*group, item]) > tokens:
            yield group
            group = []
        group.append(item)
    if group:
        yield group
