"""A second opinion on timing: the mean of a few small recurrent networks over a conversation's messages and calls.

They err elsewhere than the language model does, so together they decide better than either.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession

from oncue.agent.arrays import Arrays
from oncue.agent.blueprint import Blueprint
from oncue.agent.clues import Keys, Note, weighed
from oncue.agent.encoder import Encoder
from oncue.agent.readout import Floats


@dataclass(frozen=True)
class Weights(Arrays):
    """From `table` on, the first axis is the network."""

    file = "phrases.safetensors"

    known: Keys
    rarity: Floats
    centre: Floats  # of the encoder's vectors; empty without one
    table: NDArray[np.float16]  # key x width
    meanings: Floats  # the encoder's width x width
    gates: Floats  # these three are as ONNX's GRU takes them
    memory: Floats
    gate_bias: Floats
    heed: Floats  # width x head
    mixing: Floats
    mixing_bias: Floats
    scoring: Floats
    bias: Floats


class Phrases:
    def __init__(self, weights: Weights, encoder: Encoder | None) -> None:
        self.weights, self._encoder, self._session = weights, encoder, _open(weights)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(weights := Weights.load(folder), Encoder.load(folder) if len(weights.centre) else None)

    def save(self, folder: Path) -> None:
        self.weights.save(folder)
        if self._encoder:
            self._encoder.save(folder)

    def __call__(self, notes: Sequence[Note]) -> Floats:
        """Tools x the log-odds of now, soon and coming against waiting, after the last of the notes."""
        (scores,) = self._session.run(None, {"notes": np.stack([self._vector(note) for note in notes], 1)})
        mean: Floats = scores.mean(0).reshape(-1, 3)
        return mean

    def _vector(self, note: Note) -> Floats:
        """By `einsum`, since a matrix library would wake its threads."""
        if note.vector is None:
            own = self.weights
            rows, weights = weighed(note.keys(), own.known, own.rarity)
            vector = np.einsum("r,nrw->nw", weights, own.table[:, rows].astype(np.float32))
            if self._encoder and note.text:
                vector += np.einsum("e,new->nw", self._encoder(note.text) - own.centre, own.meanings)
            note.vector = vector
        return note.vector


def _open(own: Weights) -> InferenceSession:
    """Each network reads a GRU's last state, a weighted mean of all the notes, and the last two themselves."""
    op, (networks, width, heads) = Blueprint(), own.heed.shape
    states = []
    for n, notes in enumerate(op.several(networks, "Split", "notes")):
        parts = own.gates[n, None], own.memory[n, None], own.gate_bias[n, None]
        in_turn = op("Transpose", notes, perm=[1, 0, 2])
        states.append(op.several(2, "GRU", in_turn, *parts, hidden_size=width, linear_before_reset=1)[1])
    shares = op("Unsqueeze", op("Softmax", op("MatMul", "notes", own.heed), axis=1), [3])
    pooled = op("ReduceSum", op("Mul", shares, op("Reshape", "notes", [0, 0, heads, -1])), [1])
    latest = op("Gather", op("Pad", "notes", [0, 1, 0, 0, 0, 0]), [-2, -1], axis=1)
    found = (op("Reshape", part, [0, 1, -1]) for part in (op("Concat", *states, axis=0), pooled, latest))
    hidden = op("Gelu", op("Add", op("MatMul", op("Concat", *found, axis=2), own.mixing), own.mixing_bias[:, None]))
    return op.open({"notes": np.float32}, [op("Add", op("MatMul", hidden, own.scoring), own.bias[:, None])], 1)
