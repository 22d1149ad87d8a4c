"""Importing past conversations from JSON Lines, one at a time."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from io import TextIOWrapper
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
            raise ValueError('found an array; each line must hold one object, {"messages": [...]}')
        return (
            {key.strip().lower(): value for key, value in row.items() if value != ""} if isinstance(row, dict) else row
        )

    def name(self) -> str:
        """A row without an id is named after its content, so that importing it again finds it."""
        if self.id:
            return self.id
        content = json.dumps(self.model_dump(mode="json", exclude_none=True), sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()[:32]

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
    unknown: Counter[str] = field(default_factory=Counter)  # tools and parameters that the catalog lacks


def read_rows(path: Path, complain: Complain) -> Iterator[Row]:
    """Each good row. A bad one goes to `complain`, with its line, and the rest are still read."""
    try:
        with path.open("rb") as file:
            # Undecodable bytes become lone surrogates, which spoil their own row and no other.
            lines = TextIOWrapper(file, json.detect_encoding(file.peek(4)), errors="surrogateescape")
            for number, line in enumerate(lines, 1):
                try:
                    if line.strip():
                        yield Row(f"{path}:{number}", _transcript(line))
                except InvalidInput as error:
                    complain(f"{path}:{number}: {error}")
    except (OSError, UnicodeError) as error:
        raise InvalidInput(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from None


def _transcript(line: str) -> Transcript:
    try:
        return Transcript.model_validate(json.loads(line.encode()))
    except UnicodeError:
        raise InvalidInput("not UTF-8 text; save the file as UTF-8") from None
    except ValidationError as error:
        raise InvalidInput(explain(error)) from None
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"not JSON ({getattr(error, 'msg', error)}); each line must hold one conversation") from None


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
        elif old and transcript.started_at and not old[0].at:
            bad(f"{place}: {name!r} is already stored without started_at; erase it first, or import into a new project")
        elif len(new) <= len(old):
            tally.unchanged += 1
        else:
            batch[name] = Addition(name, len(stored), new[len(old) :], transcript.customer, imported=True)
            size += len(new) - len(old)
            tally.extended += bool(stored)
            tally.added += not stored
            for call in (call.function for event in new[len(old) :] for call in event.message.tool_calls or []):
                if call.name in catalog:
                    tally.unknown.update(
                        f"{call.name}.{name}" for name in call.parsed() if name not in catalog[call.name].parameters
                    )
                else:
                    tally.unknown[call.name] += 1
    log.append(*batch.values())


def _content(message: Message) -> object:
    return message.role, message.text, [(c.function.name, c.function.parsed()) for c in message.tool_calls or []]
