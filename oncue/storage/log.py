"""The append-only event log."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Table, bindparam, delete, insert, select, update

from oncue.core.events import EVENT, Approved, Event, Finished, Posted
from oncue.core.messages import Function
from oncue.storage.database import Database
from oncue.storage.outbox import Delivery
from oncue.storage.tables import conversations, deliveries, events, receipts, runs

_READ = (
    select(events.c.body)
    .where(events.c.conversation == bindparam("id"), events.c.seq >= bindparam("start"))
    .order_by(events.c.seq)
)
_END_RUN = delete(runs).where(runs.c.conversation == bindparam("conversation"), runs.c.action == bindparam("action"))
_EXCLUDE = update(conversations).where(conversations.c.id == bindparam("private")).values(learn=False)


class Receipt(NamedTuple):
    """An idempotency key, and a digest of the request that it came with."""

    key: str
    digest: str


class Entry(NamedTuple):
    id: str
    customer: str | None
    imported: bool


@dataclass(frozen=True)
class Addition:
    conversation: str
    after: int  # how many events the writer saw; 0 creates the conversation
    events: Sequence[Event]
    customer: str | None = None
    imported: bool = False
    replaces: bool = False  # what is stored under this id is erased first
    learn: bool = True  # once False, always False
    receipt: Receipt | None = None
    deliveries: Sequence[Delivery] = ()


class EventLog:
    def __init__(self, database: Database) -> None:
        self._database = database

    def append(self, *additions: Addition) -> None:
        """Store all of the additions or none. Raises `Overtaken` if a conversation has moved on."""
        rows: dict[Table, list[dict[str, Any]]] = {
            conversations: [
                {"id": new.conversation, "customer": new.customer, "imported": new.imported, "learn": new.learn}
                for new in additions
                if new.after == 0
            ],
            events: [
                {"conversation": new.conversation, "seq": seq, "body": _serialised(event)}
                for new in additions
                for seq, event in enumerate(new.events, new.after)
            ],
            receipts: [{"conversation": new.conversation, **new.receipt._asdict()} for new in additions if new.receipt],
            deliveries: [
                {"conversation": new.conversation, "due": time.time(), **delivery._asdict()}
                for new in additions
                for delivery in new.deliveries
            ],
            runs: _runs(additions, lambda event: isinstance(event, Approved) and event.queued),
        }
        with self._database.writing() as connection:
            if replaced := [new.conversation for new in additions if new.replaces]:
                connection.execute(delete(conversations).where(conversations.c.id.in_(replaced)))
            for table, values in rows.items():
                if values:
                    connection.execute(insert(table), values)
            if ended := _runs(additions, lambda event: isinstance(event, Finished)):
                connection.execute(_END_RUN, ended)
            if private := [new.conversation for new in additions if new.after and not new.learn]:
                connection.execute(_EXCLUDE, [{"private": conversation} for conversation in private])

    def read(self, conversation: str, start: int = 0) -> list[Event]:
        with self._database.reading() as connection:
            return [
                EVENT.validate_json(body) for body in connection.scalars(_READ, {"id": conversation, "start": start})
            ]

    def digest(self, conversation: str, key: str) -> str | None:
        """Of the request that was stored under this idempotency key."""
        query = select(receipts.c.digest).where(receipts.c.conversation == conversation, receipts.c.key == key)
        with self._database.reading() as connection:
            found: str | None = connection.scalar(query)
            return found

    def learnable(self) -> list[Entry]:
        """The conversations that may be learned from, latest first."""
        table = conversations.c
        query = select(table.id, table.customer, table.imported).where(table.learn)
        with self._database.reading() as connection:
            return [Entry(*row) for row in connection.execute(query.order_by(table.created_at.desc(), table.id))]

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

    def erase(self, conversation: str) -> bool:
        with self._database.writing() as connection:
            found = connection.execute(delete(conversations).where(conversations.c.id == conversation)).rowcount > 0
        with self._database.reading() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")  # or the text would linger in that file
        return found

    def check(self) -> None:
        """Raise `Unavailable` unless the log can be written."""
        self.append()


def _runs(additions: Sequence[Addition], wanted: Callable[[Any], bool]) -> list[dict[str, Any]]:
    found: list[tuple[str, Any]] = [(new.conversation, e) for new in additions for e in new.events if wanted(e)]
    return [{"conversation": conversation, "action": event.action} for conversation, event in found]


def _serialised(event: Event) -> str:
    """Without the fields that a caller never sent, so that a message reads back as it came."""
    tagged = event if "kind" in event.model_fields_set else event.model_copy(update={"kind": event.kind})
    return tagged.model_dump_json(exclude_unset=True)
