"""From scores to probabilities, and from probabilities to a status. Serving and calibration share both."""

from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from oncue.agent.readout import Floats
from oncue.core.facts import HORIZON

Open = Literal["pending", "ready"]
_PENDING, _STILL_PENDING, _STILL_READY = 0.5, 0.15, 0.02  # chances that a call is in sight at all


class Timing(IntEnum):
    """Each tool has its own, so several can be likely at once."""

    NOW = 0  # it is called at the very next step
    SOON = 1  # its window is open
    COMING = 2  # it is called a little later; its window is not open yet
    WAIT = 3


class Chances(NamedTuple):
    now: float
    soon: float
    coming: float


class Calibration(BaseModel):
    """Fitted on conversations that training did not see. The defaults serve when there are too few."""

    scale: float = 1.0
    phrases: float = 0.0  # the weight of the second opinion; with 0, the adapter has none
    shifts: tuple[float, float, float] = (0.0, 0.0, 0.0)
    soon_weight: float = 0.25  # how much a call that may still be a few messages away counts towards `ready`
    ready: float = 0.3
    ready_by_tool: dict[str, float] = {}
    one_at_a_time: bool = False  # only the likeliest tool can be ready
    muted: list[str] = []  # tools that people have taken to rejecting
    untaught: list[str] = []  # tools that ran unasked, and that people seldom called: a prompted policy keeps them

    def chances(self, scores: Floats, second: Floats | float = 0) -> Floats:
        """From the readout's scores at each step, and the second opinion, to steps x tools x (now, soon, coming)."""
        scores = margins(scores) * self.scale + second * self.phrases + np.array(self.shifts, np.float32)
        chances: Floats = np.exp(scores - np.logaddexp(0, np.logaddexp.reduce(scores, axis=-1, keepdims=True)))
        return chances

    def threshold(self, tool: str) -> float:
        return self.ready_by_tool.get(tool, self.ready)

    def is_due(self, tool: str, chances: Chances, share: float = 1) -> bool:
        return chances.now + self.soon_weight * chances.soon >= share * self.threshold(tool)

    def is_close(self, tool: str, chances: Chances) -> bool:
        return self.is_due(tool, chances, 0.5)

    def status(self, tool: str, chances: Chances, current: Open | None, age: int) -> Open | None:
        """It takes less to keep an action than to open one, so that it does not flicker.

        `age` is the number of spoken messages since the action last changed.
        """
        if tool in self.muted:
            return None
        if self.is_due(tool, chances):
            return "ready"
        if current == "ready" and age <= HORIZON and sum(chances) >= _STILL_READY:
            return "ready"
        if sum(chances) >= (_STILL_PENDING if current == "pending" else _PENDING):
            return "pending"
        return None


def margins(scores: Floats) -> Floats:
    return scores[..., 1:].reshape(*scores.shape[:-1], -1, 3)


def withdrawal(scores: Floats) -> float:
    """The chance that the user has just called the standing action off."""
    return float(np.exp(-np.logaddexp(0, -scores[0])))
