"""What the second opinion sees of a conversation. It is bounded, and is part of an adapter's format."""

import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from oncue.agent.evidence import leaves
from oncue.agent.readout import Floats
from oncue.core.facts import Call, Fact, Result, Speech

Keys = NDArray[np.int64]
"""Hashes. Those of the course that a conversation has taken are negative, and those of phrases are not."""

RECENT = 64
_WORD = re.compile(r"\w+|[?@$]")
_CHARACTERS = 1000


@dataclass(slots=True)
class Note:
    """A message, a call or a failure. Most are never scored, so it keeps what its keys are made from."""

    text: str  # if it was spoken
    words: Sequence[str]  # if not
    course: Sequence[str]
    vector: Floats | None = None  # what the networks make of it alone, once they have read it

    def keys(self) -> Keys:
        words = _words(self.text) or self.words
        phrases = _hashed([*words, *map(" ".join, pairwise(words))])
        return np.unique(np.append(phrases, ~_hashed(self.course)))


class Clues:
    def __init__(self) -> None:
        self.notes = deque([Note("", (), ["start"])], RECENT)
        self._calls, self._called, self._since = ["", ""], dict[str, None](), 0

    def add(self, fact: Fact) -> None:
        text, words = "", []
        if isinstance(fact, Speech) and fact.role != "system":
            kind, text = str(fact.role), fact.text[:_CHARACTERS]
            self._since += 1
        elif isinstance(fact, Call):
            kind, values = f"call {fact.tool}", " ".join(map(str, leaves(fact.arguments)))
            words = [f"{fact.tool}={word}" for word in _words(values[:_CHARACTERS])]
            self._calls, self._since = [self._calls[1], fact.tool], 0
            self._called = dict.fromkeys([*self._called, f"called {fact.tool}"][-RECENT:])
        elif isinstance(fact, Result) and fact.failed:
            kind = "error"
        else:
            return
        latest = f"before {self._calls[0]}", f"last {self._calls[1]}", f"since {min(self._since, 9)}"
        self.notes.append(Note(text, words, [kind, *latest, *self._called]))


def weighed(keys: Keys, known: Keys, rarity: Floats) -> tuple[Keys, Floats]:
    """Where the keys are among those `known`, and their weights. Those of the phrases have a length of 1 together."""
    rows = known.searchsorted(keys).clip(max=len(known) - 1)
    rows = rows[known[rows] == keys]
    weights, phrases = np.ones(len(rows), np.float32), known[rows] >= 0
    weights[phrases] = (own := rarity[rows[phrases]]) / np.linalg.norm(own)
    return rows, weights


def _words(text: str) -> Sequence[str]:
    """Of a word with digits only the shape is kept."""
    found = _WORD.findall(text.lower())
    return [w if w.isalpha() or not any(map(str.isdigit, w)) else f"{w.isdigit()} {min(len(w) // 3, 3)}" for w in found]


def _hashed(texts: Iterable[str]) -> Keys:
    return np.array([crc32(text.encode(errors="replace")) for text in texts], np.int64)
