"""What a calibration would have suggested, from probabilities that are already known. No arguments are written."""

from collections.abc import Iterator, Sequence

import numpy as np

from oncue.agent.readout import Floats
from oncue.agent.timing import Calibration, Chances, Open
from oncue.core.facts import Call, Fact, by_step
from oncue.core.referee import Step, Use

_UNLIKELY = 0.01


def foresee(calibration: Calibration, tools: Sequence[str], facts: Sequence[Fact], chances: Floats) -> Iterator[Step]:
    """`chances` is steps x tools x (now, soon, coming)."""
    standing: dict[str, tuple[Open, int]] = {}
    for step, rows in zip(by_step(facts), chances, strict=True):
        logged = [Use(fact.tool, {}) for fact in step if isinstance(fact, Call)]
        before = {tool: state for tool, state in standing.items() if Use(tool, {}) not in logged}
        standing, spoken = {}, step[-1].spoken
        for index in np.flatnonzero(rows.sum(1) > _UNLIKELY).tolist():
            current, since = before.get(tools[index]) or (None, spoken)
            if status := calibration.status(tools[index], Chances(*rows[index].tolist()), current, spoken - since):
                standing[tools[index]] = status, since if status == current else spoken
        yield Step(logged, [Use(tool, {}) for tool, (status, _) in standing.items() if status == "ready"])
