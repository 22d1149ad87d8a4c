"""What is at stake in suggesting a tool at one turn rather than waiting.

A suggestion stands for a few messages, so a window's turns are not independent: waiting costs nothing if the policy
would still suggest in time, and a false alarm costs once, however long it lasts. The prompt holds no decisions, so
one pass gives the chance of suggesting at every turn, and the expected return follows exactly, from the last turn back.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np

from oncue.agent.readout import Floats
from oncue.agent.windows import step_ends
from oncue.core.facts import HORIZON
from oncue.learner.lessons.lesson import Lesson

_FALSE_ALARM = 0.65  # against a timely suggestion: F ÷ (2 - F), the trade that is neutral at an F1 near 0.8
_LEAD = 0.05  # for each spoken message by which a timely suggestion is early


def lesson_stakes(lesson: Lesson, ends: Sequence[int], chances: Floats) -> Floats:
    """For the turns of one page. A window that nobody took counts as a call just after it closes."""
    if not ends:
        return chances
    tools, every = list(lesson.renderer.format.tools), step_ends(lesson.facts)
    ahead = every[every.index(ends[0]) :][: len(ends) + HORIZON + 1]  # a call may be on the next page
    spoken = [lesson.facts[end].spoken for end in [*ahead, ahead[-1]]]
    called: list[list[int]] = [[] for _ in spoken]
    for window in lesson.windows:
        at = window.closes + 1 if window.index is None else window.index
        if window.opens <= window.closes and at <= ahead[-1] + 1:
            called[bisect_left(ahead, at)].append(tools.index(window.call.tool))
    return stakes(np.pad(chances, ((0, len(spoken) - len(ends)), (0, 0))), spoken, called)[: len(ends)]


def stakes(chances: Floats, spoken: Sequence[int], called: Sequence[Sequence[int]]) -> Floats:
    """Turns x tools, as `chances` is. `spoken` counts the messages up to each turn; `called` lists its calls' tools."""
    turns, tools = chances.shape
    values, gains = np.zeros((turns + 1, tools), np.float32), np.zeros_like(chances)
    stale = np.zeros_like(values)  # the value with a suggestion that is too old, and stays for as long as it is due
    next_call, clock, every = np.full(tools, turns), np.array([*spoken, 0]), np.arange(tools)
    for turn in reversed(range(turns)):
        lapses = bisect_right(spoken, spoken[turn] + HORIZON)
        timely = 1 + _LEAD * (clock[next_call] - spoken[turn]) + values[next_call, every]
        gains[turn] = np.where(next_call < lapses, timely, stale[lapses] - _FALSE_ALARM) - values[turn + 1]
        values[turn] = values[turn + 1] + chances[turn] * gains[turn]
        stale[turn] = chances[turn] * stale[turn + 1] + (1 - chances[turn]) * values[turn + 1]
        made = list(called[turn])
        next_call[made], stale[turn, made] = turn, values[turn, made]
    return gains
