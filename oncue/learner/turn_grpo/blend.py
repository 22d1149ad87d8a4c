"""Rewards by their names in the settings, mixed in fixed or stage-aware proportions."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from numbers import Real
from pathlib import Path

import numpy as np

from oncue.agent.readout import Floats
from oncue.core.errors import InvalidInput
from oncue.core.settings import GrpoSettings
from oncue.learner.judging.judge import Judge
from oncue.learner.judging.ruler import RUBRICS, Ruler
from oncue.learner.rewards import METRICS, Decision, Reward, Turn
from oncue.storage.judgements import Judgements
from oncue.storage.project import Project
from oncue.tools.functions import load_module

Group = tuple[Turn, Sequence[Decision]]
Scorer = Callable[[Sequence[Group]], list[list[float]]]


class Blend:
    def __init__(self, settings: GrpoSettings, home: Path, ruler: Ruler | None) -> None:
        self._settings = settings
        self._scorers = {name: _scorer(name, home, ruler) for name in settings.rewards | settings.late_rewards}

    @property
    def reads_arguments(self) -> bool:
        """The metrics ask only whether a value is the reference's. Other rewards need it written out."""
        return not self._scorers.keys() <= METRICS.keys()

    def weights(self, done: float) -> dict[str, float]:
        """(1 - λ)·rewards + λ·late_rewards, where λ grows from 0 to `late_share` as training goes on."""
        settings = self._settings
        late = settings.late_share * done if settings.late_rewards else 0
        early, later = _shares(settings.rewards), _shares(settings.late_rewards)
        return {name: (1 - late) * early.get(name, 0) + late * later.get(name, 0) for name in self._scorers}

    def __call__(self, groups: Sequence[Group], done: float) -> Floats:
        """Groups x members, with NaN where a judgement failed."""
        total = np.zeros((len(groups), self._settings.group), np.float32)
        for name, weight in self.weights(done).items():
            if weight and groups:
                total += weight * np.array(self._scorers[name](groups), np.float32)
        return total


def _shares(weights: Mapping[str, float]) -> dict[str, float]:
    return {name: weight / sum(map(abs, weights.values())) for name, weight in weights.items() if weight}


def _scorer(name: str, home: Path, ruler: Ruler | None) -> Scorer:
    if name in RUBRICS:
        if ruler is None:
            raise InvalidInput(f"The reward {name} needs a model under `judge` in the settings.")
        return partial(ruler.score, RUBRICS[name])
    reward = METRICS.get(name) or _users_own(name, home)
    return lambda groups: [[reward(turn, decision) for decision in decisions] for turn, decisions in groups]


def _users_own(name: str, home: Path) -> Reward:
    module, _, attribute = name.rpartition(":")
    if not module:
        raise InvalidInput(f"There is no reward {name!r}. Use {', '.join([*METRICS, *RUBRICS])} or FILE.py:FUNCTION.")
    function = getattr(load_module(module, home), attribute, None)
    if not callable(function):
        raise InvalidInput(f"{module} has no function {attribute!r} to use as a reward.")

    def reward(turn: Turn, decision: Decision) -> float:
        try:
            value = function(turn, decision)
        except Exception as error:
            raise InvalidInput(f"The reward {name} raised {type(error).__name__}: {error}") from error
        if not isinstance(value, Real) or not math.isfinite(value):
            raise InvalidInput(f"The reward {name} must return a finite number, not {value!r}.")
        return float(value)

    return reward


@contextmanager
def open_blend(project: Project, settings: GrpoSettings) -> Iterator[Blend]:
    with ExitStack() as stack:
        ruler = None
        if project.settings.judge and RUBRICS.keys() & (settings.rewards | settings.late_rewards):
            judge = Judge(project.settings.judge, "RULER")
            ruler = stack.enter_context(closing(Ruler(judge, project.catalog, Judgements(project.database))))
        yield Blend(settings, project.home, ruler)
