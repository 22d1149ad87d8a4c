"""Importing past conversations from JSON Lines, one at a time."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, ValidationError, model_validator

from oncue.core.errors import InvalidInput, explain
from oncue.core.events import Posted
from oncue.core.messages import Message, Moment, Name
from oncue.storage.log import Addition, EventLog
from oncue.tools.catalog import Catalog

_BATCH_EVENTS = 5000  # a transaction is short enough that a running server does not feel it

Complain = Callable[[str], None]


class Transcript(BaseModel):
    id: Name | None = None
    messages: list[Message] = Field(min_length=1)
    started_at: Moment | None = None
    customer: Name | None = None

    @model_validator(mode="before")
    @classmethod
    def _any_case(cls, row: Any) -> Any:
        if isinstance(row, list):
            return {"messages": row}
        return (
            {key.strip().lower(): value for key, value in row.items() if value != ""} if isinstance(row, dict) else row
        )

    def name(self) -> str:
        """A row without an id is named after its content, so that importing it again finds it."""
        content = self.id or json.dumps(self.model_dump(mode="json", exclude_none=True), sort_keys=True)
        return self.id or hashlib.sha256(content.encode()).hexdigest()[:32]

    def events(self) -> list[Posted]:
        return [Posted(at=self.started_at, message=message) for message in self.messages]


class Row(NamedTuple):
    place: str
    transcript: Transcript


@dataclass
class Tally:
    added: int = 0
    extended: int = 0
    unchanged: int = 0
    bad: int = 0
    unknown_tools: Counter[str] = field(default_factory=Counter)


def read_rows(path: Path, complain: Complain) -> Iterator[Row]:
    """Each good row. A bad one goes to `complain`, with its line, and the rest are still read."""
    try:
        # Undecodable bytes become lone surrogates, which spoil their own row and no other.
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as lines:
            for number, line in enumerate(lines, 1):
                place = f"{path}:{number}"
                if not line.strip():
                    continue
                try:
                    yield Row(place, Transcript.model_validate(json.loads(line.removeprefix("\ufeff").encode())))
                except UnicodeError:
                    complain(f"{place}: not UTF-8 text; save the file as UTF-8")
                except ValidationError as error:
                    complain(f"{place}: {explain(error)}")
                except (ValueError, RecursionError) as error:
                    complain(f"{place}: not JSON ({getattr(error, 'msg', error)}); a line holds one conversation")
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None


def import_file(path: Path, log: EventLog, catalog: Catalog, complain: Complain, tally: Tally) -> None:
    def bad(problem: str) -> None:
        tally.bad += 1
        complain(problem)

    batch: dict[str, Addition] = {}
    size = 0
    for place, transcript in read_rows(path, bad):
        name, new = transcript.name(), transcript.events()
        if name in batch or size > _BATCH_EVENTS:
            log.append(*batch.values())
            batch, size = {}, 0
        stored = log.read(name)
        old = [event for event in stored if isinstance(event, Posted)]
        if any(_content(a.message) != _content(b.message) for a, b in zip(old, new, strict=False)):
            bad(f"{place}: a different conversation is already stored as {name!r}; give this one another id")
        elif len(new) <= len(old):
            tally.unchanged += 1
        else:
            batch[name] = Addition(name, len(stored), new[len(old) :], transcript.customer, imported=True)
            size += len(new) - len(old)
            tally.extended += bool(stored)
            tally.added += not stored
            called = (call.function.name for event in new[len(old) :] for call in event.message.tool_calls or [])
            tally.unknown_tools.update(tool for tool in called if tool not in catalog)
    log.append(*batch.values())


def _content(message: Message) -> object:
    return message.role, message.text, [(c.function.name, c.function.parsed()) for c in message.tool_calls or []]
