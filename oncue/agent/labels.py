"""The label table: one existing vocabulary token for each choice that the probe can make.

A tool has three labels, and each tool is scored on its own against `wait`, so several can be likely at once.
"""

import re
from collections.abc import Iterator, Mapping
from enum import IntEnum

from pydantic import BaseModel

from oncue.tools.catalog import Catalog, Tool


class Timing(IntEnum):
    NOW = 0  # it is called at the very next step
    SOON = 1  # its window is open
    COMING = 2  # it is called a little later; its window is not open yet
    WAIT = 3


class LabelTable(BaseModel):
    wait: int
    withdraw: int
    tools: dict[str, tuple[int, int, int]]  # in the order of `Timing`

    @property
    def tokens(self) -> list[int]:
        return [self.wait, self.withdraw, *(token for labels in self.tools.values() for token in labels)]


def words(name: str) -> list[str]:
    """`lookUpOrder`, `look-up-order` and `look_up_order` are all "look up order"."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name).lower())


def choose_labels(catalog: Catalog, vocabulary: Mapping[str, int]) -> LabelTable:
    """Give each tool three spellings of one word, which start out close together in the model's output space."""
    free = dict(vocabulary)

    def take(candidates: Iterator[str]) -> tuple[int, int, int]:
        for word in candidates:
            spellings = [f" {word}", f" {word.title()}", word, word.title()]
            if len(found := list(dict.fromkeys(s for s in spellings if s in free))) >= 3:
                return free.pop(found[0]), free.pop(found[1]), free.pop(found[2])
        return free.popitem()[1], free.popitem()[1], free.popitem()[1]

    def candidates(tool: Tool) -> Iterator[str]:
        yield from sorted((word for word in reversed(words(tool.name)) if len(word) > 3), key=uses.__getitem__)
        yield from (word for word in reversed(words(tool.description)) if len(word) > 3)
        yield from (text.strip() for text in vocabulary if text[0] == " " and text.islower() and len(text) > 8)

    named = [word for tool in catalog.values() for word in words(tool.name)]
    uses = {word: named.count(word) for word in named}
    wait, withdraw = take(iter(["wait", "none"]))[0], take(iter(["stop", "never"]))[0]
    return LabelTable(
        wait=wait, withdraw=withdraw, tools={name: take(candidates(tool)) for name, tool in catalog.items()}
    )
