"""The flag that stops automatic calls. Every process of a project sees it at once, and it outlives a restart."""

from sqlalchemy import delete, insert, select

from oncue.storage.database import Database
from oncue.storage.tables import switches

_NAME = "pause"


class Pause:
    def __init__(self, database: Database) -> None:
        self._database = database

    def is_on(self) -> bool:
        with self._database.reading() as connection:
            return connection.scalar(select(switches).where(switches.c.name == _NAME)) is not None

    def turn(self, *, on: bool) -> None:
        with self._database.writing() as connection:
            connection.execute(delete(switches).where(switches.c.name == _NAME))
            if on:
                connection.execute(insert(switches).values(name=_NAME))
