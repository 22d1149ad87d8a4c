"""From the next-token logits at a probe to a score for each choice.

The label tokens are ordinary words, and an adapter changes only attention and MLP projections, so any engine that
can score 256 chosen tokens can serve it. A learned linear map mixes their logits into one score for each choice.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oncue.agent.arrays import Arrays

Floats = NDArray[np.float32]
LABELS = 256


def choose_labels(own_words: Iterable[str], vocabulary: Mapping[str, int]) -> list[int]:
    """The catalog's own words, then others from all over the vocabulary."""
    own = [vocabulary[f" {word}"] for word in own_words if f" {word}" in vocabulary][: LABELS // 2]
    rest = [token for text, token in vocabulary.items() if text[0] == " " and text.islower() and len(text) > 4]
    rest = rest if len(rest) >= LABELS else list(vocabulary.values())
    return list(dict.fromkeys(own + rest[:: max(1, len(rest) // LABELS)]))[:LABELS]


@dataclass(frozen=True)
class Readout(Arrays):
    """Each row of weights sums to zero, so logits and log-probabilities give the same scores."""

    file = "readout.safetensors"

    weights: Floats
    bias: Floats

    def __call__(self, logits: Floats) -> Floats:
        """The log-odds of a call-off; then, for each tool, those of now, soon and coming against waiting."""
        return logits @ self.weights.T + self.bias
