"""Joining a CSV of messages with a CSV of CRM actions, by conversation and time."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from oncue.core.errors import InvalidInput
from oncue.learner.importing.cells import Moments, Unclear, as_id, filled, intact
from oncue.learner.importing.mapping import Mapping
from oncue.learner.importing.rows import ACTION, Reader, action_reader, message_reader
from oncue.learner.importing.sheets import Sheet, plain
from oncue.learner.importing.transcript import Complain, Row, Transcript, call_message, result_message
from oncue.tools.catalog import Catalog

_BAD = "bad"
# Rows of one instant keep their file's order, which is reversed if it mostly runs from newest to oldest.
_IN_ORDER = f"""SELECT * FROM entries ORDER BY key, instant, role = '{ACTION}', line * IIF(role = '{ACTION}', ?, ?)"""
_TIMES_MOVE = f"""SELECT MAX(moves) FROM (
    SELECT MAX(instant) > MIN(instant) AS moves FROM entries WHERE role NOT IN ('{ACTION}', '{_BAD}')
    GROUP BY key HAVING COUNT(*) > 2)"""


class _Entry(NamedTuple):
    key: str
    instant: float
    line: int
    id: str
    at: str
    role: str
    body: str
    extra: str


@dataclass
class Join:
    """Rows are sorted on disk, so the files may be of any size."""

    actions: Path | None = None
    mapping: Mapping = field(default_factory=Mapping)
    matched: int = 0
    unmatched: list[str] = field(default_factory=list)  # each action's place, with the reason
    messages: int = 0
    without_actions: int = 0  # conversations
    _zoned: set[bool] = field(default_factory=set)
    _trends: dict[Path | None, int] = field(default_factory=lambda: defaultdict(int))  # steps forward less steps back

    @classmethod
    def of(cls, actions: Path | None, mapping: Path | None) -> "Join":
        return cls(actions, Mapping.load(mapping) if mapping else Mapping())

    def rows(self, path: Path, catalog: Catalog, complain: Complain) -> Iterator[Row]:
        said = self.mapping.sheet(path, self.mapping.messages)
        readers = [(said, message_reader(said, self.mapping))]
        if self.actions:
            done = self.mapping.sheet(self.actions, self.mapping.actions)
            readers.append((done, action_reader(done, self.mapping, catalog)))
        with closing(sqlite3.connect("")) as scratch:
            scratch.execute(f"CREATE TABLE entries ({', '.join(_Entry._fields)})")
            for sheet, read in readers:
                scratch.executemany(
                    "INSERT INTO entries VALUES (?,?,?,?,?,?,?,?)", self._entries(sheet, read, complain)
                )
            if len(self._zoned) > 1:
                raise InvalidInput("Some times have a time zone and some have none. Set `timezone` in the mapping.")
            if self.actions and scratch.execute(_TIMES_MOVE).fetchone() == (0,):
                raise InvalidInput(
                    f"In {path}, {said.headings[said.columns['time']]} is the same for all of a conversation's "
                    "messages, so actions cannot be placed among them. Name each message's own `time` in the mapping."
                )
            signs = [-1 if self._trends[file] < 0 else 1 for file in (self.actions, path)]
            for entries in _conversations(map(_Entry._make, scratch.execute(_IN_ORDER, signs))):
                # Part of a conversation would teach the wrong moments, and would block the whole one later.
                if all(entry.role != _BAD for entry in entries) and (kept := self._matching(entries)):
                    try:
                        yield Row(f"{path}:{kept[0].line}", _transcript(kept))
                    except InvalidInput as error:
                        complain(f"{path}:{kept[0].line}: {error}")

    def _entries(self, sheet: Sheet, read: Reader, complain: Complain) -> Iterator[_Entry]:
        conversation, time = sheet.columns["conversation"], sheet.columns["time"]
        day = next((place for place, name in enumerate(sheet.headings) if plain(name) == "date"), time)

        def when(cells: list[str]) -> str:
            return f"{cells[day]} {cells[time]}" if ":" in cells[time][:3] else cells[time]

        moments = Moments((when(line.cells) for line in sheet), self.mapping.dates, self.mapping.timezone)
        previous = None
        for number, cells, overflows in sheet:
            id = as_id(filled(cells[conversation]))
            if conversation == 0 and not any(cells[1:]):  # a footer, or a heading between tickets
                continue
            try:
                if overflows:
                    raise InvalidInput("it has more cells than the header; quote any text that holds the separator")
                if not intact(id) or not cells[time]:
                    raise InvalidInput(f"its {sheet.headings[time if id else conversation]} is empty")
                if content := read(cells):
                    at = moments(when(cells))
                    self._zoned.add(at.tzinfo is not None)
                    instant = at.replace(tzinfo=at.tzinfo or UTC).timestamp()
                    if previous not in (None, instant):
                        self._trends[sheet.path] += 1 if instant > previous else -1
                    previous = instant
                    yield _Entry(id.casefold(), instant, number, id, at.isoformat(), *content)
            except Unclear as error:
                raise InvalidInput(f"{sheet.path}:{number}: {error}.") from None
            except InvalidInput as error:
                complain(f"{sheet.path}:{number}: {error}{'. Its conversation is left out' if id else ''}")
                yield _Entry(id.casefold(), 0, number, id, "", _BAD, "", "")

    def _matching(self, entries: list[_Entry]) -> list[_Entry]:
        """Without the actions that lie outside the conversation."""
        said = [entry.instant for entry in entries if entry.role != ACTION]
        kept = []
        for entry in entries:
            if not said:
                self.unmatched.append(f"{self.actions}:{entry.line}: no message has the conversation {entry.id!r}")
            elif not said[0] <= entry.instant <= said[-1] + 60 * self.mapping.within_minutes:
                side = "before the first" if entry.instant < said[0] else "too long after the last"
                self.unmatched.append(f"{self.actions}:{entry.line}: it comes {side} message of {entry.id!r}")
            else:
                kept.append(entry)
        self.messages += len(said)
        self.matched += len(kept) - len(said)
        self.without_actions += bool(said) and len(kept) == len(said)
        return kept


def _conversations(entries: Iterable[_Entry]) -> Iterator[list[_Entry]]:
    """An action's id may be in another letter case, unless case tells the messages' own ids apart."""
    for _, group in groupby(entries, lambda entry: entry.key):
        alike = list(group)
        if len({entry.id for entry in alike if entry.role not in (ACTION, _BAD)}) > 1:
            yield from ([entry for entry in alike if entry.id == id] for id in sorted({entry.id for entry in alike}))
        else:
            yield alike


def _transcript(entries: list[_Entry]) -> Transcript:
    messages: list[dict[str, Any]] = []
    times: list[datetime] = []
    for entry in entries:
        if entry.role == ACTION:
            id = f"call_{len(messages)}"
            messages += [call_message(id, *json.loads(entry.body)), result_message(id, entry.extra)]
        else:
            messages.append({"role": entry.role, "content": entry.body})
        times += [datetime.fromisoformat(entry.at)] * (len(messages) - len(times))
    customer = next((entry.extra for entry in entries if entry.extra and entry.role != ACTION), None)
    fields = {"id": entries[0].id, "started_at": times[0], "customer": customer}
    return Transcript.of(fields | {"messages": messages, "times": times})
