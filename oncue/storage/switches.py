"""A flag that every process of a project sees at once, and that outlives a restart."""

from sqlalchemy import delete, insert, select

from oncue.storage.database import Database
from oncue.storage.tables import switches


class Switch:
    def __init__(self, database: Database, name: str) -> None:
        self._database, self._name = database, name

    def is_on(self) -> bool:
        with self._database.reading() as connection:
            return connection.scalar(select(switches).where(switches.c.name == self._name)) is not None

    def turn(self, *, on: bool) -> None:
        with self._database.writing() as connection:
            connection.execute(delete(switches).where(switches.c.name == self._name))
            if on:
                connection.execute(insert(switches).values(name=self._name))
