"""What the second opinion sees of a conversation. It is bounded, and is part of an adapter's format."""

import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from oncue.agent.readout import Floats
from oncue.core.facts import Call, Fact, Result, Speech
from oncue.core.values import leaves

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
        self._calls, self._since = ["", ""], 0
        self._past: dict[str, None] = {}  # the tools that were called, and the kinds of value that were given

    def add(self, fact: Fact) -> None:
        text, words = "", []
        if isinstance(fact, Speech) and fact.role != "system":
            found = _WORD.findall(text := fact.text[:_CHARACTERS])
            shapes = sorted({shape for word in found if (shape := _shape(word))})
            kinds = [f"{fact.role} {part}" for part in ["", len(found).bit_length(), *shapes, *{"?"} & {*found}]]
            self._since, lasting = self._since + 1, [f"had {shape}" for shape in shapes]
        elif isinstance(fact, Call):
            values = " ".join(map(str, leaves(fact.arguments)))[:_CHARACTERS]
            kinds, words = [f"call {fact.tool}"], [f"{fact.tool}={word}" for word in _words(values)]
            self._calls, self._since, lasting = [self._calls[1], fact.tool], 0, [f"called {fact.tool}"]
        elif isinstance(fact, Result) and fact.failed:
            kinds, lasting = ["error"], []
        else:
            return
        self._past = dict.fromkeys([*self._past, *lasting][-RECENT:])
        latest = f"before {self._calls[0]}", f"last {self._calls[1]}", f"since {min(self._since, 9)}"
        self.notes.append(Note(text, words, [*kinds, *latest, *self._past]))


def weighed(keys: Keys, known: Keys, rarity: Floats) -> tuple[Keys, Floats]:
    """Where the keys are among those `known`, and their weights. Those of the phrases have a length of 1 together."""
    rows = known.searchsorted(keys).clip(max=len(known) - 1)
    rows = rows[known[rows] == keys]
    weights, phrases = np.ones(len(rows), np.float32), known[rows] >= 0
    weights[phrases] = (own := rarity[rows[phrases]]) / np.linalg.norm(own)
    return rows, weights


def _words(text: str) -> Sequence[str]:
    return [_shape(word) or word for word in _WORD.findall(text.lower())]


def _shape(word: str) -> str | None:
    """The kind of value that it looks like. Nothing else is kept of a word with digits."""
    if any(map(str.isdigit, word)):
        return f"{'digits' if word.isdigit() else 'code'} {min(len(word) // 3, 3)}"
    return "capitals" if word.isupper() and len(word) > 5 else word if word in "@$" else None


def _hashed(texts: Iterable[str]) -> Keys:
    return np.array([crc32(text.encode(errors="replace")) for text in texts], np.int64)
