"""What is known of a conversation beside its log: windows, corrected reactions and credit. It is erased with it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic import TypeAdapter
from sqlalchemy import Text, bindparam, delete, insert, literal, select

from oncue.storage.database import Database
from oncue.storage.tables import annotations, conversations

Note = TypeVar("Note")


@dataclass(frozen=True)
class Source(Generic[Note]):
    """Where one kind of note comes from. A conversation has at most one from each."""

    name: str
    form: TypeAdapter[Note]


class Annotations:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, source: Source[Note], notes: Mapping[str, Note]) -> None:
        """By conversation. One that has been erased meanwhile is passed over."""
        row = annotations.c
        rows = [{"name": id, "text": source.form.dump_json(note).decode()} for id, note in notes.items()]
        kept = select(conversations.c.id, literal(source.name), bindparam("text", type_=Text))
        new = insert(annotations).from_select(list(row), kept.where(conversations.c.id == bindparam("name")))
        old = delete(annotations).where(row.conversation == bindparam("name"), row.source == source.name)
        with self._database.writing() as connection:
            for statement in (old, new) if rows else ():
                connection.execute(statement, rows)

    def get(self, conversation: str, source: Source[Note]) -> Note | None:
        row = annotations.c
        with self._database.reading() as connection:
            body = connection.scalar(
                select(row.body).where(row.conversation == conversation, row.source == source.name)
            )
        return source.form.validate_json(body) if body else None

    def by(self, source: Source[Note]) -> dict[str, Note]:
        """By conversation."""
        query = select(annotations.c.conversation, annotations.c.body).where(annotations.c.source == source.name)
        with self._database.reading() as connection:
            return {row.conversation: source.form.validate_json(row.body) for row in connection.execute(query)}
