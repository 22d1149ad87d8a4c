"""Joining a CSV of messages with a CSV of CRM actions, by conversation and time."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from oncue.core.errors import InvalidInput
from oncue.core.messages import Arguments
from oncue.learner.importing.cells import Moments, Numbers, from_json, typed
from oncue.learner.importing.mapping import Mapping
from oncue.learner.importing.sheets import Sheet, plain
from oncue.learner.importing.transcript import Complain, Row, Transcript, call_message, result_message
from oncue.tools.catalog import Catalog

_ACTION, _BAD = "action", "bad"


class _Entry(NamedTuple):
    key: str
    instant: float
    line: int
    id: str
    at: str
    role: str  # a speaker's, or `_ACTION`, or `_BAD`
    body: str
    extra: str  # a message's customer, or an action's result


@dataclass
class Join:
    """Rows are sorted on disk, so the files may be of any size and in any order."""

    actions: Path | None = None
    mapping: Mapping = field(default_factory=Mapping)
    matched: int = 0
    unmatched: list[str] = field(default_factory=list)  # each action's place, with the reason
    messages: int = 0
    without_actions: int = 0  # conversations
    _zoned: set[bool] = field(default_factory=set)

    def rows(self, path: Path, catalog: Catalog, complain: Complain) -> Iterator[Row]:
        sheet = self.mapping.sheet(path, self.mapping.messages)
        readers = [(sheet, self._message_reader(sheet))]
        if self.actions:
            sheet = self.mapping.sheet(self.actions, self.mapping.actions)
            readers.append((sheet, self._action_reader(sheet, catalog)))
        with closing(sqlite3.connect("")) as scratch:
            scratch.execute(f"CREATE TABLE entries ({', '.join(_Entry._fields)})")
            for sheet, read in readers:
                scratch.executemany(
                    "INSERT INTO entries VALUES (?,?,?,?,?,?,?,?)", self._entries(sheet, read, complain)
                )
            if len(self._zoned) > 1:
                raise InvalidInput("Some times have a time zone and some have none. Set `timezone` in the mapping.")
            entries = map(_Entry._make, scratch.execute("SELECT * FROM entries ORDER BY key, instant, rowid"))
            for _, group in groupby(entries, lambda entry: entry.key):
                # Part of a conversation would teach the wrong moments, and would block the whole one later.
                whole = list(group)
                if all(entry.role != _BAD for entry in whole) and (kept := self._matching(whole)):
                    try:
                        yield Row(f"{path}:{kept[0].line}", _transcript(kept))
                    except InvalidInput as error:
                        complain(f"{path}:{kept[0].line}: {error}")

    def _entries(
        self, sheet: Sheet, read: Callable[[list[str]], tuple[str, str, str] | None], complain: Complain
    ) -> Iterator[_Entry]:
        conversation, time = sheet.columns["conversation"], sheet.columns["time"]
        day = next((place for place, name in enumerate(sheet.headings) if plain(name) == "date"), time)

        def when(cells: list[str]) -> str:
            return f"{cells[day]} {cells[time]}" if ":" in cells[time][:3] else cells[time]

        moments = Moments((when(line.cells) for line in sheet), self.mapping.dates, self.mapping.timezone)
        for number, cells, overflows in sheet:
            id = cells[conversation]
            try:
                if overflows:
                    raise InvalidInput("it has more cells than the header; quote any text that holds the separator")
                if not id or not cells[time]:
                    raise InvalidInput(f"its {sheet.headings[time if id else conversation]} is empty")
                if content := read(cells):
                    at = moments(when(cells))
                    self._zoned.add(at.tzinfo is not None)
                    instant = at.replace(tzinfo=at.tzinfo or UTC).timestamp()
                    yield _Entry(id.casefold(), instant, number, id, at.isoformat(), *content)
            except InvalidInput as error:
                complain(f"{sheet.path}:{number}: {error}{'. Its conversation is left out' * bool(id)}")
                yield _Entry(id.casefold(), 0, number, id, "", _BAD, "", "")

    def _message_reader(self, sheet: Sheet) -> Callable[[list[str]], tuple[str, str, str] | None]:
        speakers, columns = self.mapping.speakers(), sheet.columns
        role_of = cache(lambda name: speakers.get(plain(name)) or speakers.get("*"))

        def read(cells: list[str]) -> tuple[str, str, str] | None:
            if not (role := role_of(name := cells[columns["role"]])):
                raise InvalidInput(f"the role {name[:40]!r} is not known; list it under `roles` in the mapping")
            text, customer = cells[columns["text"]], cells[columns["customer"]] if "customer" in columns else ""
            return (role, text, customer) if text and role != "skip" else None

        return read

    def _action_reader(self, sheet: Sheet, catalog: Catalog) -> Callable[[list[str]], tuple[str, str, str]]:
        mapping, columns = self.mapping, sheet.columns
        tools = {plain(name): name for name in catalog} | {plain(name): tool for name, tool in mapping.tools.items()}
        mapped = {field.partition(".")[2]: place for field, place in columns.items() if "." in field}
        rest = {name: place for place, name in enumerate(sheet.headings) if name and place not in columns.values()}

        @cache
        def readers(place: int) -> tuple[Numbers, Moments]:
            return Numbers(sheet.column(place), mapping.decimal), Moments(sheet.column(place), mapping.dates)

        def arguments(tool: str, cells: list[str]) -> Arguments:
            if "arguments" in columns:
                found: Arguments = from_json(cells[columns["arguments"]] or "{}")
                return found
            schemas = catalog[tool].parameters if tool in catalog else {}
            names = {plain(name): name for name in schemas}
            places = mapped or {names.get(plain(name), name): place for name, place in rest.items()}
            return {
                name: typed(cells[place], schemas[name], *readers(place)) if name in schemas else cells[place]
                for name, place in places.items()
                if cells[place] and (name in schemas or tool not in catalog)
            }

        def read(cells: list[str]) -> tuple[str, str, str]:
            if not (name := cells[columns["tool"]]):
                raise InvalidInput(f"its {sheet.headings[columns['tool']]} is empty")
            tool = tools.setdefault(plain(name), name)
            result = cells[columns["result"]] if "result" in columns else ""
            return _ACTION, json.dumps([tool, arguments(tool, cells)]), result

        return read

    def _matching(self, entries: list[_Entry]) -> list[_Entry]:
        """Without the actions that lie outside the conversation."""
        said = [entry.instant for entry in entries if entry.role != _ACTION]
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


def _transcript(entries: list[_Entry]) -> Transcript:
    messages: list[dict[str, Any]] = []
    times: list[datetime] = []
    for entry in entries:
        if entry.role == _ACTION:
            id = f"call_{len(messages)}"
            messages += [call_message(id, *json.loads(entry.body)), result_message(id, entry.extra)]
        else:
            messages.append({"role": entry.role, "content": entry.body})
        times += [datetime.fromisoformat(entry.at)] * (len(messages) - len(times))
    customer = next((entry.extra for entry in entries if entry.extra and entry.role != _ACTION), None)
    fields = {"id": entries[0].id, "started_at": times[0], "customer": customer}
    return Transcript.of(fields | {"messages": messages, "times": times})
