"""A second opinion on timing, from a small network over a conversation's phrases and calls.

It is much weaker than the language model, but errs elsewhere, so the two together decide better than either.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from oncue.agent.arrays import Arrays
from oncue.agent.evidence import leaves
from oncue.agent.readout import Floats
from oncue.core.facts import Call, Fact, Result, Speech

Keys = NDArray[np.int64]
"""Each is the number of a view, above the 32 bits of a hash."""

_WORD = re.compile(r"\w+|[?@$]")
_CHARACTERS = 1000
_RECENT = 30
_OPENING = 3


class _Note(NamedTuple):
    role: str
    words: Keys
    phrases: Keys  # words, and pairs of them


class Clues:
    """What the network sees of a conversation. It is bounded, and is part of an adapter's format."""

    def __init__(self) -> None:
        self._notes = [_Note("", _hashed(()), _hashed(()))] * 2
        self._opening: list[_Note] = []
        self._calls, self._called, self._since = [""] * 3, set[str](), 0

    def add(self, fact: Fact) -> None:
        if isinstance(fact, Speech) and fact.role != "system":
            words = _words(fact.text)
            note = _Note(fact.role, own := _hashed(words), np.append(own, _hashed(map(" ".join, pairwise(words)))))
            self._opening += [note] if fact.role == "user" and len(self._opening) < _OPENING else []
            self._since += 1
        elif isinstance(fact, Call):
            values = _words(" ".join(map(str, leaves(fact.arguments))))
            note = _Note("call", own := _hashed(f"{fact.tool}={word}" for word in ["", *values]), own)
            self._calls, self._since = [*self._calls[1:], fact.tool], 0
            self._called.add(fact.tool)
        elif isinstance(fact, Result) and fact.failed:
            note = _Note("error", own := _hashed([f"{self._calls[-1]} failed"]), own)
        else:
            return
        self._notes = [*self._notes[1 - _RECENT :], note]

    def keys(self) -> Keys:
        notes, calls, since = self._notes, self._calls, str(min(self._since, 7))
        roles, last = [note.role for note in notes[-3:]], calls[-1]
        course = [calls[-1:], calls[-2:], calls, [last, since], [last, *roles[-2:]], [since, roles[-1]], roles]
        views = [
            *([note.phrases ^ crc32(note.role.encode())] for note in notes[-2:]),
            [note.phrases for note in notes[-5:-2]],
            [note.phrases for note in self._opening],
            [note.words for note in notes[-1 - self._since :]],
            [note.words for note in notes],
            [_hashed(f"{number} {' '.join(parts)}" for number, parts in enumerate(course))],
            [_hashed(self._called)],
        ]
        return np.unique(np.concatenate([np.concatenate(view) | n << 32 for n, view in enumerate(views) if view]))


def weighed(keys: Keys, known: Keys, rarity: Floats) -> tuple[Keys, Floats]:
    """Where the keys are among those `known`, and their weights, which have a length of 1 in each view."""
    rows = known.searchsorted(keys).clip(max=len(known) - 1)
    rows = rows[known[rows] == keys]
    views, weights = known[rows] >> 32, rarity[rows]
    return rows, (weights / np.sqrt(np.bincount(views, weights**2))[views]).astype(np.float32)


@dataclass(frozen=True)
class Phrases(Arrays):
    file = "phrases.safetensors"

    known: Keys
    rarity: Floats
    table: Floats
    weights: Floats
    bias: Floats

    def __call__(self, keys: Keys) -> Floats:
        """Tools x the log-odds of now, soon and coming against waiting."""
        rows, weights = weighed(keys, self.known, self.rarity)
        hidden = np.einsum("r,rh->h", weights, self.table[rows]).clip(min=0)  # a matrix library would wake its threads
        scores: Floats = np.einsum("sh,h->s", self.weights, hidden) + self.bias
        return scores.reshape(-1, 3)


def _words(text: str) -> Sequence[str]:
    """Of a word with digits only the shape is kept."""
    found = _WORD.findall(text[:_CHARACTERS].lower())
    return [w if w.isalpha() or not any(map(str.isdigit, w)) else f"{w.isdigit()} {min(len(w) // 3, 3)}" for w in found]


def _hashed(texts: Iterable[str]) -> Keys:
    return np.array([crc32(text.encode(errors="replace")) for text in texts], np.int64)
