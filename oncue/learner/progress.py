"""How a run is going: what is shown while it trains, and the curves and sums that are kept."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from oncue.learner.trainer import Trainer
from oncue.learner.workers import Report

_SHOWN = ("loss", "reward", "success")
_POINTS = 50


@dataclass
class Progress:
    report: Report = lambda *_: None
    _values: defaultdict[str, defaultdict[int, list[float]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(list))
    )
    _means: defaultdict[str, dict[float, float]] = field(default_factory=lambda: defaultdict(dict))

    def note(self, name: str, done: float, value: float) -> None:
        (values := self._values[name][point := round(done * _POINTS)]).append(value)
        self._means[name][point / _POINTS] = round(fmean(values), 4)

    def curves(self) -> dict[str, list[tuple[float, float]]]:
        return {name: list(means.items()) for name, means in self._means.items()}


def follow(trainer: Trainer[Any, Any], title: str, progress: Progress) -> dict[str, float]:
    """Run a stage to its end, and sum it up: counts by their totals, and other figures by their means."""
    stage, title = trainer.stage, f"{title}, resumed" if trainer.visits else title
    for figures in trainer.run():
        shown = {name: figures[name] for name in _SHOWN if name in figures}
        for name, value in shown.items():
            progress.note(f"{stage.name}/{name}", trainer.done, value)
        remarks = [f"epoch {trainer.visits / stage.conversations:.2f}", *(f"{k} {v:.3f}" for k, v in shown.items())]
        progress.report(title, trainer.done, ", ".join(remarks))
    totals = trainer.totals
    summed = {
        name: total if isinstance(total, int) else round(total / totals["batches"], 4) for name, total in totals.items()
    }
    return {"epochs": round(trainer.visits / stage.conversations, 2), "seconds": round(trainer.seconds), **summed}
