"""One stage of training, whatever its objective: within a time limit, and resumable."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from pickle import UnpicklingError
from random import Random
from statistics import fmean
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor

from oncue.core.errors import Unavailable
from oncue.core.settings import LearnSettings
from oncue.learner.lessons.pages import Example
from oncue.learner.student import Student
from oncue.learner.team import Team

Log = Callable[[dict[str, float], int], None]

_CHECKPOINT_SECONDS = 30
_WARM_UP = 0.03
_HEAD_RATE = 1e-3
_RECOMPUTE_ABOVE = 24_000_000  # tokens x layers x width in a pass; beyond this, activations are recomputed, not kept

logger = logging.getLogger("oncue")


class _Sized(Protocol):
    @property
    def size(self) -> int: ...


class _Paged(Protocol):
    @property
    def page(self) -> Example: ...


Drawn = TypeVar("Drawn", bound=_Sized)
Item = TypeVar("Item", bound=_Paged)


class Objective(Protocol[Drawn, Item]):
    updates: int  # on each batch

    def draw(self, number: int, rng: Random, done: float) -> list[Drawn]:
        """What one conversation adds to a batch. Every process draws the whole batch, so this must be cheap."""

    def prepare(self, drawn: Sequence[Drawn]) -> Sequence[Item]:
        """The costly part, on this process's share alone."""

    def loss(self, items: Sequence[Item]) -> Tensor:
        """Summed over their steps."""

    def figures(self, batch: Sequence[Item]) -> dict[str, float]:
        """An int is a count, and a float a mean."""


class Stage(NamedTuple):
    name: str
    conversations: int
    epochs: float
    max_minutes: float
    learning_rate: float


@dataclass
class Trainer(Generic[Drawn, Item]):
    student: Student
    objective: Objective[Drawn, Item]
    stage: Stage
    settings: LearnSettings
    folder: Path
    team: Team
    log: Log = lambda *_: None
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
        saved = self._state()
        if self.team.leads and self._checkpoint.exists():
            try:
                saved = torch.load(self._checkpoint, map_location="cpu", weights_only=True)
            except (EOFError, OSError, RuntimeError, UnpicklingError):  # as after a power cut
                logger.warning("%s is damaged, so its stage starts again.", self._checkpoint)
        saved = self.team.from_leader(saved)  # so the others need no checkpoint of their own, and all start alike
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
        saved, team = self.seconds, self.team
        while (before := self.done) < 1:
            started = self.clock()
            with self.student.computing():
                drawn = self._draw()
                own = team.own_share(drawn, [one.size for one in drawn])
                batch = self.objective.prepare(own) if own else []
                middle = (before + self.done) / 2
                share_of_peak = min(middle / _WARM_UP, (1 - middle) / (1 - _WARM_UP))
                losses = [self._update(batch, share_of_peak) for _ in range(self.objective.updates)]
            parts = team.from_all((losses[0], self.objective.figures(batch) if batch else {}, self.clock() - started))
            figures = {"loss": sum(loss for loss, _, _ in parts)} | _merged([found for _, found, _ in parts if found])
            for name, value in (figures | {"batches": 1}).items():
                self.totals[name] = self.totals.get(name, 0) + value
            self.log({f"{self.stage.name}/{name}": value for name, value in figures.items()}, self.visits)
            self.seconds += max(seconds for _, _, seconds in parts)
            if team.leads and (self.seconds - saved > _CHECKPOINT_SECONDS or self.done == 1):
                torch.save(self._state(), partial := self._checkpoint.with_suffix(".partial"))
                partial.replace(self._checkpoint)
                saved = self.seconds
            yield figures

    def _draw(self) -> list[Drawn]:
        drawn: list[Drawn] = []
        seed = f"{self.settings.seed} {self.stage.name}"
        while sum(one.size for one in drawn) < self.settings.batch_tokens and self.done < 1:
            epoch, place = divmod(self.visits, self.stage.conversations)
            number = _order(f"{seed} epoch {epoch}", self.stage.conversations)[place]
            drawn += self.objective.draw(number, Random(f"{seed} {self.visits}"), self.done)
            self.visits += 1
        return drawn

    def _update(self, batch: Sequence[Item], share_of_peak: float) -> float:
        """The loss is divided by the steps of the whole team, so the update is that of one process with all of them."""
        total, parameters = 0.0, self.student.parameters()
        steps = max(1, sum(self.team.from_all(sum(len(item.page.probes) for item in batch))))
        for group in _passes(batch, 2 * self.settings.batch_tokens):  # a batch always runs somewhat over
            self._recompute(sum(item.page.size for item in group))
            loss = self.objective.loss(group) / steps
            loss.backward()
            total += loss.item()
        self.team.sum_gradients(parameters)
        if not torch.nn.utils.clip_grad_norm_(parameters, 1.0).isfinite():
            raise Unavailable("Training diverged. Lower the learning rate, or set model.dtype to float32.")
        for weights in self._optimizer.param_groups:
            weights["lr"] = weights["peak"] * share_of_peak
        self._optimizer.step()
        self._optimizer.zero_grad()
        return total

    def _state(self) -> dict[str, Any]:
        weights = {name: weight.detach().cpu() for name, weight in self.student.weights.items()}
        head = {name: weight.cpu() for name, weight in self.student.head.state_dict().items()}
        progress = {"visits": self.visits, "seconds": self.seconds, "totals": self.totals}
        return progress | {"weights": weights, "head": head, "optimizer": self._optimizer.state_dict()}

    def _recompute(self, tokens: int) -> None:
        model = self.student.network.model
        wanted = tokens * model.config.num_hidden_layers * model.config.hidden_size > _RECOMPUTE_ABOVE
        if wanted != model.is_activation_checkpointing:
            (model.activation_checkpointing_enable if wanted else model.activation_checkpointing_disable)()
            model.train(wanted)


def _merged(parts: list[dict[str, float]]) -> dict[str, float]:
    first = parts[0] if parts else {}
    return {name: (sum if isinstance(first[name], int) else fmean)([part[name] for part in parts]) for name in first}


@lru_cache(1)
def _order(seed: str, count: int) -> list[int]:
    return Random(seed).sample(range(count), count)


def _passes(batch: Sequence[Item], tokens: int) -> Iterator[list[Item]]:
    """Split a batch so that one pass holds at most `tokens`, or else a single item."""
    group: list[Item] = []
    for item in batch:
        if group and sum(other.page.size for other in [*group, item]) > tokens:
            yield group
            group = []
        group.append(item)
    if group:
        yield group
