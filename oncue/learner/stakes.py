"""What is at stake in suggesting a tool at one turn rather than waiting.

A suggestion stands for a few messages, so a window's turns are not independent: waiting costs nothing if the policy
would still suggest in time, and a false alarm costs once, however long it lasts. The prompt holds no decisions, so
one pass gives the chance of suggesting at every turn, and the expected return follows exactly, from the last turn back.
"""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from oncue.agent.readout import Floats
from oncue.core.facts import HORIZON

_FALSE_ALARM = 0.65  # against a timely suggestion: F ÷ (2 - F), the trade that is neutral at an F1 near 0.8
_LEAD = 0.05  # for each spoken message by which a timely suggestion is early


def stakes(chances: Floats, spoken: Sequence[int], called: Sequence[Sequence[int]]) -> Floats:
    """Turns x tools, as `chances` is. `spoken` counts the messages up to each turn; `called` lists its calls' tools."""
    turns, tools = chances.shape
    values, gains = np.zeros((turns + 1, tools), np.float32), np.zeros_like(chances)
    next_call, clock, every = np.full(tools, turns), np.array([*spoken, 0]), np.arange(tools)
    for turn in reversed(range(turns)):
        lapses = bisect_right(spoken, spoken[turn] + HORIZON)
        timely = 1 + _LEAD * (clock[next_call] - spoken[turn]) + values[next_call, every]
        gains[turn] = np.where(next_call < lapses, timely, values[lapses] - _FALSE_ALARM) - values[turn + 1]
        values[turn] = values[turn + 1] + chances[turn] * gains[turn]
        next_call[list(called[turn])] = turn
    return gains
