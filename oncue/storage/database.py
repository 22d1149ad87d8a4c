"""Opening the SQLite database, migrating it, and transactions on it."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock
from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.exc import DatabaseError, IntegrityError

from oncue.core.errors import Conflict, Unavailable


class Overtaken(Conflict):
    """Another process wrote first. Nothing was stored."""


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)), connect_args={"timeout": 30, "isolation_level": None}
        )
        self._writer = Lock()  # threads queue here, since SQLite's own wait is a sleep and retry
        event.listen(self._engine, "connect", _configure)
        with FileLock(path.with_suffix(".lock")), self.writing() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "oncue.storage:migrations")
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise Unavailable(f"{path} was written by a newer Oncue ({error}). Upgrade Oncue.") from None

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except IntegrityError:
            raise Overtaken("Another process changed this conversation at the same moment. Try again.") from None
        except DatabaseError as error:
            # Only the driver's words: SQLAlchemy's own message quotes the parameters, which hold users' text.
            raise Unavailable(f"The database failed: {error.orig}.") from None

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends."""
        with self._writer, self.reading() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    def close(self) -> None:
        self._engine.dispose()


def _configure(connection: sqlite3.Connection, _: object) -> None:
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")
