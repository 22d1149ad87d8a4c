"""Rows that are derived from the log. They are written with each change, and rebuilt after every migration."""

from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, delete, select, update

from oncue.core.events import EVENT, Event
from oncue.core.graph import fold
from oncue.core.trail import Suggestion
from oncue.storage import bulk
from oncue.storage.tables import conversations, events, suggestions

CHANGING = ("status", "fate", "lead", "seconds", "expires_at", "body")


def suggestion_row(conversation: str, one: Suggestion, at: datetime) -> dict[str, Any]:
    columns = {name: getattr(one, name) for name in ("number", "tool", "status", "fate", "shadow", "lead", "seconds")}
    columns["expires_at"] = one.expires_at and one.expires_at.astimezone(UTC).replace(tzinfo=None)
    return columns | {"conversation": conversation, "created_at": at, "body": one.model_dump_json()}


def first_policy(log: Iterable[Event]) -> str | None:
    return next((event.policy for event in log if event.kind == "decided" and not event.shadow), None)


def reindex(connection: Connection) -> None:
    connection.execute(delete(suggestions))
    query = select(events.c.conversation, conversations.c.created_at, events.c.body).join(conversations)
    rows = connection.execute(query.where(~conversations.c.imported).order_by(events.c.conversation, events.c.seq))
    for (id, at), group in groupby(rows, lambda row: row[:2]):
        graph = fold(id, log := [EVENT.validate_json(row.body) for row in group])
        found = {"owner": graph.owner, "policy": first_policy(log)}
        connection.execute(update(conversations).where(conversations.c.id == id).values(found))
        bulk.insert(connection, suggestions, [suggestion_row(id, one, at) for one in graph.trail.suggestions])
