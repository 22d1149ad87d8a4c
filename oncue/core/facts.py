"""What happened in a conversation, as opposed to what a policy made of it. Prompts are built from these alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from typing import Literal

from oncue.core.messages import Arguments

HORIZON = 3
"""A suggestion is timely when the call follows within this many spoken messages."""


@dataclass(frozen=True, slots=True, kw_only=True)
class _Fact:
    step: int = 0  # a step is a spoken message, or calls with their results
    spoken: int = 0  # spoken messages up to and including this step
    message: int | None = None  # index of the chat message that reported it
    day: date | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Speech(_Fact):
    role: Literal["user", "assistant", "system"]
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Call(_Fact):
    tool: str
    arguments: Arguments
    origin: Literal["by_hand", "approved", "automatic", "unverified"] = "by_hand"


@dataclass(frozen=True, slots=True, kw_only=True)
class Result(_Fact):
    text: str
    failed: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Rejection(_Fact):
    tool: str


Fact = Speech | Call | Result | Rejection
CallKey = tuple[str, tuple[tuple[str, str], ...]]


def from_user(fact: Fact) -> bool:
    return isinstance(fact, Speech) and fact.role == "user"


def by_step(facts: Sequence[Fact]) -> list[list[Fact]]:
    return [list(step) for _, step in groupby(facts, lambda fact: fact.step)]


def call_key(tool: str, arguments: Arguments) -> CallKey:
    """Two calls are the same when they differ only in letter case, outer spaces or the order of keys."""
    return tool, tuple(sorted((name, str(_ordered(value)).strip().lower()) for name, value in arguments.items()))


def _ordered(value: object) -> object:
    if isinstance(value, dict):
        return {key: _ordered(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [_ordered(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
