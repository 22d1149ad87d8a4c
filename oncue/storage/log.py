"""The append-only event log."""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from random import Random
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, bindparam, delete, exists, func, select

from oncue.core.events import EVENT, Event, Posted
from oncue.core.graph import Graph, fold
from oncue.core.messages import Function
from oncue.core.trail import Suggestion
from oncue.storage import bulk
from oncue.storage.database import Database, Overtaken, stamp
from oncue.storage.outbox import Delivery
from oncue.storage.reindexing import CHANGING, first_policy, suggestion_row
from oncue.storage.tables import conversations, deliveries, events, receipts, runs, suggestions

_TIPS = Random()  # its own, so that no seed can make two processes draw alike
os.register_at_fork(after_in_child=_TIPS.seed)
_PROBE_SECONDS = 3
_ROW = conversations.c
LATEST_FIRST = _ROW.created_at.desc(), _ROW.id.desc()
_READ = (
    select(events.c.body)
    .where(events.c.conversation == bindparam("id"), events.c.seq >= bindparam("start"))
    .order_by(events.c.seq)
)
_TIP = select(_ROW.tip).where(_ROW.id == bindparam("id"))
_DIGEST = select(receipts.c.digest).where(
    receipts.c.conversation == bindparam("id"), receipts.c.key == bindparam("key")
)
# Both databases name the columns of VALUES by their place. These are: id, the tip seen, the new tip, time, policy.
_ADVANCE = """
UPDATE conversations SET tip = column3, updated_at = column4, policy = coalesce(policy, column5)
FROM ({}) AS news WHERE id = column1 AND tip = coalesce(CAST(column2 AS BIGINT), tip)"""
_END_RUN = "DELETE FROM runs WHERE (conversation, action) IN ({})"
_EXCLUDE = "UPDATE conversations SET learn = false WHERE id IN ({})"
_REVISE = "ON CONFLICT (conversation, number) DO UPDATE SET " + ", ".join(f"{one} = excluded.{one}" for one in CHANGING)


class Receipt(NamedTuple):
    """An idempotency key, and a digest of the request that it came with."""

    key: str
    digest: str


class Entry(NamedTuple):
    id: str
    customer: str | None
    imported: bool
    created_at: datetime


@dataclass(slots=True)
class Addition:
    conversation: str
    after: int  # how many events the writer saw; 0 creates the conversation
    events: Sequence[Event]
    customer: str | None = None
    imported: bool = False
    replaces: bool = False  # what is stored under this id is erased first
    receipt: Receipt | None = None
    deliveries: Sequence[Delivery] = ()
    suggestions: Sequence[Suggestion] = ()  # those that changed
    seen: int | None = None  # the tip that the writer saw. Unlike a length, it also tells of an erasure or a restore
    tip: int = field(init=False)  # its upper half is drawn once for a conversation, and its lower half at each change

    def __post_init__(self) -> None:
        self.tip = (origin(self.seen) if self.seen else _TIPS.getrandbits(31)) << 31 | _TIPS.getrandbits(31)


def origin(tip: int) -> int:
    return tip >> 31


class EventLog:
    def __init__(self, database: Database) -> None:
        self._database, self.shared = database, not database.file

    def append(self, *additions: Addition) -> None:
        """Store all of the additions or none. Raises `Overtaken` if a conversation has moved on."""
        at, rows = stamp(), defaultdict[Table | str, list[dict[str, Any]]](list)
        for new in sorted(additions, key=lambda new: new.conversation):  # one order, so no deadlock
            _add_rows(rows, new, at)
        with self._database.writing(alone=False) as connection:
            if replaced := [new.conversation for new in additions if new.replaces]:
                connection.execute(delete(conversations).where(_ROW.id.in_(replaced)))
            if bulk.write(connection, _ADVANCE, rows[_ADVANCE]) != len(rows[_ADVANCE]):
                raise Overtaken("Another process changed this conversation at the same moment. Try again.")
            for table in conversations, events, receipts, deliveries, runs:
                bulk.insert(connection, table, rows[table])
            bulk.insert(connection, suggestions, rows[suggestions], _REVISE)
            for statement in _END_RUN, _EXCLUDE:
                bulk.write(connection, statement, rows[statement])

    def tip(self, conversation: str) -> int | None:
        with self._database.reading() as connection:
            tip: int | None = connection.scalar(_TIP, {"id": conversation})
            return tip

    def read(self, conversation: str, start: int = 0) -> list[Event]:
        with self._database.reading() as connection:
            return _events(connection, conversation, start)

    def graph(self, conversation: str) -> Graph:
        return fold(conversation, self.read(conversation))

    def digests(self, keys: Sequence[tuple[str, str]]) -> list[str | None]:
        """Of the request that was stored under each conversation and idempotency key."""
        with self._database.reading() as connection:
            return [connection.scalar(_DIGEST, {"id": id, "key": key}) for id, key in keys]

    def learnable(self, *, live: bool = False, limit: int | None = None) -> list[Entry]:
        """The conversations that may be learned from, latest first. With `live`, only those that Oncue served."""
        query = select(_ROW.id, _ROW.customer, _ROW.imported, _ROW.created_at).where(
            _ROW.learn, *([~_ROW.imported] if live else [])
        )
        with self._database.reading() as connection:
            return [Entry(*row) for row in connection.execute(query.order_by(*LATEST_FIRST).limit(limit))]

    def imported_calls(self) -> Iterator[Function]:
        mention = events.c.body.contains('"tool_calls"', autoescape=True)
        query = select(events.c.body).join(conversations).where(conversations.c.imported, mention)
        with self._database.reading() as connection:
            for body in connection.scalars(query.order_by(events.c.conversation, events.c.seq)):
                if isinstance(event := EVENT.validate_json(body), Posted) and event.trusted:
                    yield from (call.function for call in event.message.tool_calls or [])

    def unfinished(self) -> list[tuple[str, str]]:
        """The conversation and action of each queued call that has no outcome yet."""
        with self._database.reading() as connection:
            return [(row.conversation, row.action) for row in connection.execute(select(runs))]

    def count(self, ids: Sequence[str]) -> int:
        """How many of these are stored."""
        parts = (
            select(func.count()).where(_ROW.id.in_(ids[start : start + 5000])) for start in range(0, len(ids), 5000)
        )
        with self._database.reading() as connection:
            return sum(connection.scalar(query) or 0 for query in parts)

    def any(self) -> bool:
        with self._database.reading() as connection:
            return connection.scalar(select(_ROW.id).limit(1)) is not None

    def of_customer(self, customer: str) -> list[str]:
        with self._database.reading() as connection:
            return list(connection.scalars(select(_ROW.id).where(_ROW.customer == customer)))

    def untouched_since(self, moment: datetime, limit: int) -> list[str]:
        with self._database.reading() as connection:
            return list(connection.scalars(select(_ROW.id).where(*_untouched(moment)).limit(limit)))

    def erase(self, ids: Collection[str], if_untouched_since: datetime | None = None) -> list[str]:
        """Returns those that it erased."""
        chosen = _ROW.id.in_(ids), *(_untouched(if_untouched_since) if if_untouched_since else ())
        with self._database.writing() as connection:
            erased = list(connection.scalars(delete(conversations).where(*chosen).returning(_ROW.id)))
        self._database.scrub(wanted=bool(erased))
        return erased

    def check(self) -> None:
        """Raise `Unavailable` unless the log can be written. Only a real change shows a full disk."""
        probe = {"id": f"/{_TIPS.random()}", "imported": False, "learn": False}
        with self._database.writing(alone=False, patience=_PROBE_SECONDS) as connection:
            bulk.insert(connection, conversations, [probe])
            connection.execute(delete(conversations).where(_ROW.id == probe["id"]))


def _untouched(moment: datetime) -> list[ColumnElement[bool]]:
    """And with no call under way."""
    latest = func.coalesce(_ROW.updated_at, _ROW.created_at)
    return [_ROW.created_at < moment, latest < moment, ~exists().where(runs.c.conversation == _ROW.id)]


def _events(connection: Connection, id: str, start: int) -> list[Event]:
    return [EVENT.validate_json(body) for body in connection.scalars(_READ, {"id": id, "start": start}).all()]


def _add_rows(rows: Mapping[Table | str, list[dict[str, Any]]], new: Addition, at: datetime) -> None:
    """Each goes under its table, or under the statement that takes it."""
    id, policy = new.conversation, first_policy(new.events)
    if new.after:
        rows[_ADVANCE].append({"id": id, "seen": new.seen, "tip": new.tip, "at": at, "policy": policy})
    else:
        owner = next((event.by for event in new.events[:1] if event.kind == "opened"), None)
        known = {"id": id, "customer": new.customer, "imported": new.imported, "learn": True}
        began = new.events[0].at if new.imported else None
        times = {"created_at": at, "updated_at": None}
        if began:  # retention still counts from the import
            times = {"created_at": min(at, began.astimezone(UTC).replace(tzinfo=None)), "updated_at": at}
        rows[conversations].append(known | times | {"tip": new.tip, "owner": owner, "policy": policy})
    for seq, event in enumerate(new.events, new.after):
        rows[events].append({"conversation": id, "seq": seq, "body": serialised(event)})
        match event.kind:
            case "approved" if event.queued:
                rows[runs].append({"conversation": id, "action": event.action})
            case "finished":
                rows[_END_RUN].append({"conversation": id, "action": event.action})
            case "withheld":
                rows[_EXCLUDE].append({"id": id})
    if new.receipt:
        rows[receipts].append({"conversation": id, **new.receipt._asdict()})
    for delivery in new.deliveries:
        rows[deliveries].append({"conversation": id, "due": time.time(), **delivery._asdict()})
    for one in new.suggestions:
        rows[suggestions].append(suggestion_row(id, one, at))


def serialised(event: Event) -> str:
    """Without the fields that a caller never sent, so that a message reads back as it came."""
    event.__pydantic_fields_set__.add("kind")
    return event.__pydantic_serializer__.to_json(event, exclude_unset=True).decode()
