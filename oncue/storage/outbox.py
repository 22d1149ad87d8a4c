"""Webhook deliveries that are still owed. They are written in the same transaction as the change that they tell of."""

import time
from typing import NamedTuple

from sqlalchemy import ColumnElement, delete, select, update

from oncue.storage.database import Database
from oncue.storage.tables import deliveries

_ABANDONED_SECONDS = 7 * 86400


class Delivery(NamedTuple):
    id: str
    url: str
    body: str
    attempts: int = 0


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    def take(self, limit: int, url: str) -> list[Delivery]:
        """Those that are due. Each is put off at once, for longer every time, in case this attempt fails."""
        columns = deliveries.c
        due = select(columns.id, columns.url, columns.body, columns.attempts)
        wanted = columns.due <= time.time(), columns.url == url
        due = due.where(*wanted)
        if not self._any(*wanted):
            return []
        with self._database.writing() as connection:
            taken = [Delivery(*row) for row in connection.execute(due.order_by(columns.due).limit(limit))]
            for one in taken:
                later = {"attempts": one.attempts + 1, "due": time.time() + 2 ** (one.attempts + 1)}
                connection.execute(update(deliveries).where(columns.id == one.id).values(later))
        return taken

    def drop_abandoned(self) -> None:
        """Those for an address that no process has any more. One that this process lacks may be new to the others."""
        abandoned = deliveries.c.due < time.time() - _ABANDONED_SECONDS
        if self._any(abandoned):
            with self._database.writing() as connection:
                connection.execute(delete(deliveries).where(abandoned))

    def remove(self, ids: list[str]) -> None:
        with self._database.writing() as connection:
            connection.execute(delete(deliveries).where(deliveries.c.id.in_(ids)))

    def _any(self, *conditions: ColumnElement[bool]) -> bool:
        """A look first, so that polling takes no write lock."""
        with self._database.reading() as connection:
            return connection.execute(select(deliveries.c.id).where(*conditions).limit(1)).first() is not None
