"""What every source of tools provides."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol

from oncue.core.errors import ToolError
from oncue.core.messages import Arguments
from oncue.tools.catalog import Tool


class NotSent(ToolError):
    """The tool could not be reached, so it is certain that nothing happened."""


class NoAnswer(Exception):
    """The call was sent, and whether it took effect is not known."""


Invoke = Callable[[Arguments, str], Awaitable[str]]
"""Takes the arguments and an idempotency key. Any error but a `ToolError` leaves the outcome unknown."""


@dataclass(frozen=True)
class Offer:
    tool: Tool
    invoke: Invoke | None = None  # None: the caller makes the call
    repeatable: bool = False
    defaults: Arguments = field(default_factory=dict)  # what the tool is certain to receive for an omitted argument


@dataclass
class Listing:
    offers: list[Offer] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)  # each name, with the reason


class Source(Protocol):
    async def list(self) -> Listing:
        """Raises `NotSent` if the source is down."""

    async def close(self) -> None: ...


@dataclass
class Fixed:
    """A source whose tools are read once."""

    listing: Listing

    async def list(self) -> Listing:
        return self.listing

    async def close(self) -> None:
        pass
