"""The FACA objective: groups of rollouts of one task, with each segment's advantage on what the agent drew in it."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from random import Random
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from oncue.agent.embedded.writer import Lexicon
from oncue.agent.engine import Engine
from oncue.agent.prompt import Renderer
from oncue.agent.reactions import POLARITIES, Reaction, Reader
from oncue.agent.timing import Timing
from oncue.core.facts import from_user
from oncue.core.settings import LearnSettings
from oncue.learner import faca
from oncue.learner.grpo import clipped_loss
from oncue.learner.lessons.pages import Example, Pages, Probe
from oncue.learner.simulation.actor import Actor
from oncue.learner.simulation.rollouts import Run, Simulator
from oncue.learner.student import Output, Student
from oncue.learner.turn_grpo.masks import Masks
from oncue.runtime.serving import Serving

Labeller = Callable[[Run], Sequence[Reaction]]
"""The reaction to each of a run's segments."""


def private_labels(run: Run) -> list[Reaction]:
    return [Reaction(one.strategy, POLARITIES[one.strategy], 1) for one in run.utterances[1:]]


def reader_labels() -> Labeller:
    read = lru_cache(50_000)(Reader())
    return lambda run: [read(said, one.text) for said, one in zip(run.replies, run.utterances[1:], strict=True)]


class Assignment(NamedTuple):
    task: str
    seed: str
    size: int


@dataclass
class Trajectory:
    """One page of a rollout. Only what the agent drew is in its loss, and so no user's or tool's token."""

    page: Example
    masks: Masks
    called: list[int] = field(default_factory=list)  # by probe: 0 for no call, or else the tool's number from 1
    choice_advantages: list[float] = field(default_factory=list)  # by probe
    token_advantages: dict[int, float] = field(default_factory=dict)  # by index in the page
    old: Tensor | None = None

    def log_probs(self, student: Student, output: Output) -> Tensor:
        """Of the choice at each probe; then of each token."""
        odds = output.timings[..., Timing.NOW] - output.timings[..., Timing.SOON :].logsumexp(-1)
        choices = torch.nn.functional.pad(odds, (1, 0)).log_softmax(-1)
        parts = [choices.gather(1, student.network.tensor(self.called)[:, None])[:, 0]]
        if indexes := list(self.token_advantages):
            tokens = student.network.tensor([[self.page.tokens[index]] for index in indexes])
            parts.append(self.masks.log_probs(student, output, indexes).gather(1, tokens)[:, 0])
        return torch.cat(parts)

    def advantages(self) -> Tensor:
        return torch.tensor([*self.choice_advantages, *self.token_advantages.values()])


class SegmentGrpo:
    def __init__(
        self,
        student: Student,
        renderer: Renderer,
        simulator: Simulator,
        settings: LearnSettings,
        engine: Callable[[], AbstractAsyncContextManager[Engine]],
        label: Labeller,
    ) -> None:
        """`engine` opens one with the student's weights as they then are."""
        self._student, self._renderer, self._simulator, self._settings = student, renderer, simulator, settings
        self._engine, self._label, self.updates = engine, label, settings.faca.updates
        self._tasks = simulator.tasks("train")
        self._lexicon = Lexicon(student.network.tokenizer, student.network.model.config.vocab_size)
        self._groups: list[list[faca.Rollout]] = []

    def draw(self, number: int, rng: Random, done: float) -> list[Assignment]:
        """A whole step, each of whose tasks fills a batch."""
        tasks = rng.choices(self._tasks, k=self._settings.faca.tasks)
        return [Assignment(task, f"{rng.getrandbits(64):x}", self._settings.batch_tokens) for task in tasks]

    def prepare(self, drawn: Sequence[Assignment]) -> list[Trajectory]:
        settings, readout = self._settings.faca, self._student.head.readout()
        runs = [Run(one.task, f"{one.seed}-{member}") for one in drawn for member in range(settings.group)]

        async def play() -> list[Actor]:
            async with self._engine() as engine:
                actors = [Actor(self._renderer, readout, engine, Random(f"actor {run.seed}")) for run in runs]
                await self._simulator.play(runs, list(map(Serving, actors)))
            return actors

        played, self._groups, found = list(zip(runs, asyncio.run(play()), strict=True)), [], list[Trajectory]()
        for start in range(0, len(played), settings.group):
            if group := [pair for pair in played[start : start + settings.group] if pair[0].success is not None]:
                self._groups.append([faca.Rollout(run.success, self._label(run)) for run, _ in group])
                for (run, actor), credits in zip(group, faca.credit(self._groups[-1]), strict=True):
                    found += self.trajectories(run, actor, [one.advantage(settings.weight) for one in credits])
        return found

    def trajectories(self, run: Run, actor: Actor, advantages: Sequence[float]) -> Iterator[Trajectory]:
        """`advantages` is by segment."""
        pages, tools = Pages(self._renderer, run.facts), self._renderer.format.tools
        earned = [advantages[turns - 1] for turns in accumulate(map(from_user, run.facts))]  # by fact
        found = {id(page): Trajectory(page, Masks(page)) for page in pages.examples}
        for end, called in actor.choices:
            trajectory = found[id(pages.places[end].page)]
            trajectory.page.probes.append(Probe(pages.places[end].stop - 1, []))
            trajectory.called.append([None, *tools].index(called))
            trajectory.choice_advantages.append(earned[end])
        for end, form, values in actor.writings:
            trajectory = found[id(pages.places[end].page)]
            lines = [(line, value) for line, value in zip(form.fields, values, strict=True) if value]
            tokens = form.header + [token for line, value in lines for token in line.key + value]
            index = pages.continuation(end, tokens) + len(form.header)
            for line, value in lines:
                written = range(index + len(line.key), index := index + len(line.key) + len(value))
                if trajectory.masks.add(line.grammar, written, self._lexicon):
                    trajectory.token_advantages |= dict.fromkeys(written, earned[end])
        return iter(found.values())

    def loss(self, items: Sequence[Trajectory]) -> Tensor:
        losses = []
        for item, output in zip(items, self._student([item.page for item in items]), strict=True):
            log_probs = item.log_probs(self._student, output)
            item.old = log_probs.detach() if item.old is None else item.old
            advantages = item.advantages().to(log_probs.device)
            losses.append(clipped_loss(log_probs, item.old, advantages, self._settings.grpo.clip).sum())
        return torch.stack(losses).sum()

    def figures(self, batch: Sequence[Trajectory]) -> dict[str, float]:
        found = faca.telemetry(self._groups, self._settings.faca.weight)
        mix = {f"reactions/{kind}": found["reactions"].get(kind, 0.0) for kind in POLARITIES}
        shares = {name: 0.0 if value is None else value for name, value in found.items() if name != "reactions"}
        return {"success": fmean(one.outcome or 0 for group in self._groups for one in group)} | shares | mix
