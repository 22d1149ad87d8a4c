"""Windows that an oracle or a person gave for a conversation. They are erased with it."""

from sqlalchemy import delete, insert, select

from oncue.storage.database import Database
from oncue.storage.tables import annotations


class Annotations:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, conversation: str, source: str, body: str) -> None:
        row = annotations.c
        with self._database.writing() as connection:
            connection.execute(delete(annotations).where(row.conversation == conversation, row.source == source))
            connection.execute(insert(annotations).values(conversation=conversation, source=source, body=body))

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
