"""What is known of a conversation beside its log: windows, corrected reactions and credit. It is erased with it."""

from collections.abc import Mapping

from sqlalchemy import Text, bindparam, delete, insert, literal, select

from oncue.storage.database import Database
from oncue.storage.tables import annotations, conversations


class Annotations:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, source: str, bodies: Mapping[str, str]) -> None:
        """By conversation. One that has been erased meanwhile is passed over."""
        row, rows = annotations.c, [{"name": id, "text": body} for id, body in bodies.items()]
        kept = select(conversations.c.id, literal(source), bindparam("text", type_=Text))
        new = insert(annotations).from_select(list(row), kept.where(conversations.c.id == bindparam("name")))
        old = delete(annotations).where(row.conversation == bindparam("name"), row.source == source)
        with self._database.writing() as connection:
            for statement in (old, new) if rows else ():
                connection.execute(statement, rows)

    def get(self, conversation: str, source: str) -> str | None:
        row = annotations.c
        with self._database.reading() as connection:
            body: str | None = connection.scalar(
                select(row.body).where(row.conversation == conversation, row.source == source)
            )
            return body

    def by(self, source: str) -> dict[str, str]:
        """The bodies, by conversation."""
        query = select(annotations.c.conversation, annotations.c.body).where(annotations.c.source == source)
        with self._database.reading() as connection:
            return {row.conversation: row.body for row in connection.execute(query)}
