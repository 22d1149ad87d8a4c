"""The append-only event log."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from random import SystemRandom
from typing import Any, NamedTuple

from sqlalchemy import Connection, Text, bindparam, delete, exists, func, insert, select, update
from sqlalchemy.dialects import postgresql, sqlite

from oncue.core.events import EVENT, Approved, Event, Finished, Opened, Posted, Withheld
from oncue.core.messages import Function
from oncue.core.trail import Suggestion
from oncue.storage.database import Database, Overtaken, stamp
from oncue.storage.outbox import Delivery
from oncue.storage.reindexing import CHANGING, first_policy, suggestion_row
from oncue.storage.tables import conversations, deliveries, events, receipts, runs, suggestions

_TIPS = SystemRandom()  # neither a seed nor a fork can make two processes draw alike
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
_ADVANCE = (
    update(conversations)
    .where(_ROW.id == bindparam("name"), _ROW.tip == func.coalesce(bindparam("seen", type_=_ROW.tip.type), _ROW.tip))
    .values(policy=func.coalesce(_ROW.policy, bindparam("decider", type_=Text)))
)
_END_RUN = delete(runs).where(runs.c.conversation == bindparam("conversation"), runs.c.action == bindparam("action"))
_EXCLUDE = update(conversations).where(_ROW.id == bindparam("private")).values(learn=False)
_INSERTS = {table: insert(table) for table in (conversations, events, receipts, deliveries, runs)}


class Receipt(NamedTuple):
    """An idempotency key, and a digest of the request that it came with."""

    key: str
    digest: str


class Entry(NamedTuple):
    id: str
    customer: str | None
    imported: bool
    created_at: datetime


@dataclass(frozen=True)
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

    @cached_property
    def tip(self) -> int:
        """Its upper half is drawn once for a conversation, and its lower half at each change."""
        return (origin(self.seen) if self.seen else _TIPS.getrandbits(31)) << 31 | _TIPS.getrandbits(31)


def origin(tip: int) -> int:
    return tip >> 31


class EventLog:
    def __init__(self, database: Database) -> None:
        self._database, self.shared = database, not database.file
        new = (sqlite.insert if database.file else postgresql.insert)(suggestions)
        self._suggest = new.on_conflict_do_update(
            index_elements=["conversation", "number"], set_={name: new.excluded[name] for name in CHANGING}
        )

    def append(self, *additions: Addition) -> None:
        """Store all of the additions or none. Raises `Overtaken` if a conversation has moved on."""
        at, ordered = stamp(), sorted(additions, key=lambda new: new.conversation)  # one order, so no deadlock
        advanced = [
            {"name": new.conversation, "seen": new.seen, "tip": new.tip, "updated_at": at}
            | {"decider": first_policy(new.events)}
            for new in ordered
            if new.after
        ]
        statements = {
            _INSERTS[conversations]: [_opening(new, at) for new in ordered if not new.after],
            _INSERTS[events]: [
                {"conversation": new.conversation, "seq": seq, "body": serialised(event)}
                for new in ordered
                for seq, event in enumerate(new.events, new.after)
            ],
            _INSERTS[receipts]: [
                {"conversation": new.conversation, **new.receipt._asdict()} for new in ordered if new.receipt
            ],
            _INSERTS[deliveries]: [
                {"conversation": new.conversation, "due": time.time(), **delivery._asdict()}
                for new in ordered
                for delivery in new.deliveries
            ],
            _INSERTS[runs]: _runs(ordered, lambda event: type(event) is Approved and event.queued),
            _END_RUN: _runs(ordered, lambda event: type(event) is Finished),
            _EXCLUDE: [{"private": new.conversation} for new in ordered if Withheld in map(type, new.events)],
            self._suggest: [suggestion_row(new.conversation, one, at) for new in ordered for one in new.suggestions],
        }
        with self._database.writing(alone=False) as connection:
            if replaced := [new.conversation for new in ordered if new.replaces]:
                connection.execute(delete(conversations).where(_ROW.id.in_(replaced)))
            if advanced and connection.execute(_ADVANCE, advanced).rowcount != len(advanced):
                raise Overtaken("Another process changed this conversation at the same moment. Try again.")
            for statement, rows in statements.items():
                if rows:
                    connection.execute(statement, rows)

    def tip(self, conversation: str) -> int | None:
        with self._database.reading() as connection:
            tip: int | None = connection.scalar(_TIP, {"id": conversation})
            return tip

    def read(self, conversation: str, start: int = 0) -> list[Event]:
        with self._database.reading() as connection:
            return _events(connection, conversation, start)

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
        """Less those with a call under way."""
        old = _ROW.created_at < moment, func.coalesce(_ROW.updated_at, _ROW.created_at) < moment
        query = select(_ROW.id).where(*old, ~exists().where(runs.c.conversation == _ROW.id)).limit(limit)
        with self._database.reading() as connection:
            return list(connection.scalars(query))

    def erase(self, ids: Collection[str]) -> list[str]:
        """Returns those that existed."""
        with self._database.writing() as connection:
            erased = list(connection.scalars(delete(conversations).where(_ROW.id.in_(ids)).returning(_ROW.id)))
        self._database.scrub(wanted=bool(erased))
        return erased

    def check(self) -> None:
        """Raise `Unavailable` unless the log can be written."""
        with self._database.writing(alone=False) as connection:
            connection.execute(_EXCLUDE, {"private": ""})


def _events(connection: Connection, id: str, start: int) -> list[Event]:
    return [EVENT.validate_json(body) for body in connection.scalars(_READ, {"id": id, "start": start}).all()]


def _opening(new: Addition, at: datetime) -> dict[str, Any]:
    owner = next((event.by for event in new.events[:1] if isinstance(event, Opened)), None)
    known = {"id": new.conversation, "customer": new.customer, "imported": new.imported, "learn": True}
    return known | {"created_at": at, "tip": new.tip, "owner": owner, "policy": first_policy(new.events)}


def _runs(additions: Sequence[Addition], wanted: Callable[[Any], bool]) -> list[dict[str, Any]]:
    found: list[tuple[str, Any]] = [(new.conversation, e) for new in additions for e in new.events if wanted(e)]
    return [{"conversation": conversation, "action": event.action} for conversation, event in found]


def serialised(event: Event) -> str:
    """Without the fields that a caller never sent, so that a message reads back as it came."""
    event.model_fields_set.add("kind")
    return event.model_dump_json(exclude_unset=True)
