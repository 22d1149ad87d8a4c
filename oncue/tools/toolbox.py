"""All of a project's tools: listing them and calling them."""

import asyncio
import logging
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NamedTuple, Self

from oncue.core.errors import InvalidInput, ToolError, Unavailable
from oncue.core.messages import Arguments
from oncue.core.settings import Rule, Settings
from oncue.tools.catalog import Catalog
from oncue.tools.listing import Fixed, Listing, NoAnswer, NotSent, Offer, Source
from oncue.tools.rules import mistakes, unknown
from oncue.tools.secrets import Secrets
from oncue.tools.sources import open_source

_DEFAULT_RULE = Rule()
_ATTEMPTS = 3
_MOST_TOOLS = 5000

logger = logging.getLogger("oncue")


class Ending(NamedTuple):
    status: Literal["done", "failed", "unknown"]
    result: str


@dataclass
class _Shelf:
    name: str
    source: Source
    only: list[str] | None = None
    listing: Listing | None = None  # the last that was seen
    fault: str | None = None

    def allows(self, tool: str) -> bool:
        return self.only is None or any(fnmatchcase(tool, pattern) for pattern in self.only)


@dataclass
class Toolbox:
    _shelves: list[_Shelf]
    _rules: dict[str, Rule] = field(default_factory=dict)
    _result_characters: int = 0
    _secrets: Secrets = field(default_factory=Secrets)
    offers: dict[str, Offer] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    misconfigured: str = ""
    _checked: bool = False

    @classmethod
    def configured(cls, settings: Settings, home: Path) -> Self:
        secrets = Secrets()
        shelves = [_Shelf(*open_source(entry, home, secrets), entry.only) for entry in settings.tools]
        return cls(shelves, settings.rules, settings.serve.result_characters, secrets)

    @classmethod
    def of(cls, catalog: Catalog) -> Self:
        """Tools that can be proposed and never run, with no rules."""
        offers = {name: Offer(tool) for name, tool in catalog.items()}
        return cls([_Shelf("catalog", Fixed(Listing(list(offers.values()))))], offers=offers)

    @classmethod
    def unattended(cls, offers: list[Offer], result_characters: int) -> Self:
        """Tools that all run unasked."""
        named = {offer.tool.name: offer for offer in offers}
        return cls([], dict.fromkeys(named, Rule(mode="auto")), result_characters, offers=named)

    @property
    def catalog(self) -> Catalog:
        return {name: offer.tool for name, offer in self.offers.items()}

    @property
    def faults(self) -> list[str]:
        return [f"{shelf.name}: {shelf.fault}" for shelf in self._shelves if shelf.fault]

    def complete_catalog(self) -> Catalog:
        if self.faults:
            raise Unavailable("\n".join(self.faults))
        if not self.offers:
            raise InvalidInput("\n".join(["There are no usable tools.", *(f"{n}: {why}" for n, why in self.skipped)]))
        return self.catalog

    def rule(self, tool: str) -> Rule:
        return self._rules.get(tool, _DEFAULT_RULE)

    async def refresh(self) -> set[str]:
        """List every source again, and name the tools that changed or went. A source that is down keeps its tools."""
        await asyncio.gather(*map(self._list, self._shelves))
        offers: dict[str, Offer] = {}
        origins: dict[str, str] = {}
        skipped = []
        for shelf, listing in ((shelf, shelf.listing) for shelf in self._shelves if shelf.listing):
            skipped += [(name, why) for name, why in listing.skipped if shelf.allows(name)]
            for offer in (offer for offer in listing.offers if shelf.allows(offer.tool.name)):
                if offer.tool.name in offers:
                    # Which of the two a call reached would depend on which source happened to be up.
                    raise InvalidInput(
                        f"There are two tools named {offer.tool.name!r}, in {origins[offer.tool.name]} and in "
                        f"{shelf.name}. Leave one out with `only`."
                    )
                offers[offer.tool.name], origins[offer.tool.name] = offer, shelf.name
        if len(offers) > _MOST_TOOLS:
            raise InvalidInput(
                f"There are {len(offers):,} tools, and the most is {_MOST_TOOLS:,}. Choose some with `only`."
            )
        changed = {name for name, old in self.offers.items() if name not in offers or offers[name].tool != old.tool}
        self.offers, self.origins, self.skipped = offers, origins, skipped
        return changed

    def check_settings(self) -> None:
        """Names are certain only once every source has been seen."""
        if not self._checked:
            self.misconfigured = "\n".join(self._mistakes())
            self._checked = not self.faults and not self.misconfigured
        if self.misconfigured:
            raise InvalidInput(self.misconfigured)

    async def call(self, tool: str, arguments: Arguments, key: str) -> Ending:
        """Never raises. Only a repeatable call is sent more than once."""
        offer, rule = self.offers[tool], self.rule(tool)
        repeatable = self.is_repeatable(tool)
        for attempt in range(_ATTEMPTS if repeatable else 1):
            await asyncio.sleep(0.2 * attempt)
            ending, passing = await self._attempt(offer, arguments, key, rule.timeout_seconds)
            if not passing:
                break
        text = self._secrets.strike(ending.result).encode(errors="replace").decode()
        if len(text) > self._result_characters:
            text = f"{text[: self._result_characters]} [cut]"
        return Ending("failed" if repeatable and ending.status == "unknown" else ending.status, text)

    def is_repeatable(self, tool: str) -> bool:
        if (stated := self.rule(tool).repeatable) is not None:
            return stated
        return tool in self.offers and self.offers[tool].repeatable

    def longest_call(self, tool: str) -> float:
        return (self.rule(tool).timeout_seconds + 1) * (_ATTEMPTS if self.is_repeatable(tool) else 1)

    async def close(self) -> None:
        await asyncio.gather(*(shelf.source.close() for shelf in self._shelves))

    async def _list(self, shelf: _Shelf) -> None:
        try:
            shelf.listing, shelf.fault = await shelf.source.list(), None
        except NotSent as error:
            shelf.fault = self._secrets.strike(str(error))

    async def _attempt(self, offer: Offer, arguments: Arguments, key: str, seconds: float) -> tuple[Ending, bool]:
        """How it ended, and whether another attempt might end otherwise."""
        assert offer.invoke
        try:
            async with asyncio.timeout(seconds):
                return Ending("done", await offer.invoke(arguments, key)), False
        except ToolError as error:
            return Ending("failed", str(error)), isinstance(error, NotSent)
        except TimeoutError:
            return Ending("unknown", f"No answer came within {seconds:g} seconds."), True
        except NoAnswer as error:
            return Ending("unknown", str(error)), True
        except (Exception, SystemExit) as error:
            where = traceback.extract_tb(error.__traceback__)[-1]  # and not its message, which may quote arguments
            logger.error("%s raised %s at %s:%s.", offer.tool.name, type(error).__name__, where.filename, where.lineno)
            return Ending("unknown", f"The call ended with {type(error).__name__}."), True

    def _mistakes(self) -> Iterator[str]:
        for shelf, listing in ((shelf, shelf.listing) for shelf in self._shelves if shelf.listing):
            names = [offer.tool.name for offer in listing.offers] + [name for name, _ in listing.skipped]
            for pattern in shelf.only or []:
                if not any(fnmatchcase(name, pattern) for name in names):
                    yield unknown(f"{shelf.name}: only:", pattern, names)
        yield from mistakes(self._rules, self.catalog, dict(self.skipped), complete=not self.faults)


def look_up(settings: Settings, home: Path) -> Toolbox:
    """The tools as they are now, with no connection left open."""

    async def once() -> Toolbox:
        toolbox = Toolbox.configured(settings, home)
        try:
            await toolbox.refresh()
        finally:
            await toolbox.close()
        toolbox.check_settings()
        return toolbox

    return asyncio.run(once())
