"""Intervals from resampling conversations. Every policy gets the same resamples, so differences are paired."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from oncue.learner.scoring.metrics import Figures, figures

_RESAMPLES = 1000


class Estimate(NamedTuple):
    value: float | None
    low: float | None  # of a 95% interval
    high: float | None


class Estimates(NamedTuple):
    own: dict[str, Estimate]
    minus_first: dict[str, Estimate]


def resamples(size: int) -> np.ndarray:
    """How often each conversation is drawn, in each resample. The first row is the sample itself."""
    rng = np.random.default_rng(0)
    return np.array(
        [np.ones(size), *(np.bincount(rng.integers(size, size=size), minlength=size) for _ in range(_RESAMPLES))]
    )


def estimate(counts: Sequence[Sequence[Mapping[str, float]]]) -> list[Estimates]:
    """`counts` is by policy, then by conversation."""
    names = sorted({name for policy in counts for one in policy for name in one})
    table = np.array([[[one.get(name, 0) for name in names] for one in policy] for policy in counts], np.float64)

    def weighted(weights: np.ndarray) -> list[Figures]:
        return figures([dict(zip(names, row, strict=True)) for row in (weights @ table).tolist()])

    samples = list(map(weighted, resamples(table.shape[1])))
    values = np.array([[list(one.values()) for one in sample] for sample in samples], np.float64)  # None becomes NaN

    def summary(columns: np.ndarray) -> dict[str, Estimate]:
        return dict(zip(samples[0][0], map(_interval, columns.T), strict=True))

    return [Estimates(summary(values[:, n]), summary(values[:, n] - values[:, 0])) for n in range(len(counts))]


def _interval(values: np.ndarray) -> Estimate:
    """The first value is that of the sample itself."""
    if np.isnan(values[0]):
        return Estimate(None, None, None)
    return Estimate(*(round(float(one), 4) for one in (values[0], *np.nanpercentile(values, [2.5, 97.5]))))
