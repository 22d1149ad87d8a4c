"""Opening the database, SQLite or PostgreSQL; migrating it; and transactions and locks on it."""

import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from pathlib import Path
from threading import Lock

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, Engine, create_engine, event, func, inspect, make_url, select, text
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError, IntegrityError
from sqlalchemy.exc import TimeoutError as PoolExhausted

from oncue.core.errors import Conflict, Damaged, InvalidInput, Unavailable
from oncue.storage.reindexing import reindex

SCHEMA = "0005"
_WAIT_SECONDS = 30
_DAMAGED = (
    "The database file is damaged. Stop the servers, move the files oncue.db* out of the state folder, "
    "and run `oncue restore` with a backup."
)
_PRAGMAS = (
    "journal_mode=WAL",
    "synchronous=FULL",
    "foreign_keys=ON",
    "secure_delete=ON",
    "temp_store=MEMORY",  # or a statement of many rows would copy their pages to a temporary file
    "wal_autocheckpoint=8000",  # pages. A busy server writes the same ones again and again
)


class Overtaken(Conflict):
    """Another process wrote first. Nothing was stored."""


class Database:
    def __init__(self, place: Path | str, locks: Path | None = None) -> None:
        """A path is an SQLite file, and a string is the URL of a PostgreSQL database. `locks` is a folder."""
        self._locks = locks
        self.place, self.file = place, place if isinstance(place, Path) else None
        self._engine = _sqlite(place) if isinstance(place, Path) else _postgresql(place)
        self._writer = Lock()  # threads queue here, since SQLite's own wait is a sleep and retry
        with FileLock(self.file.with_suffix(".lock"), mode=0o600) if self.file else nullcontext():
            with self.reading() as connection:
                current = _schema(connection) == SCHEMA
            if not current:
                self._migrate()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except IntegrityError:
            raise Overtaken("Another process changed this conversation at the same moment. Try again.") from None
        except DataError:
            raise InvalidInput("An id or a name is too long for the database, or holds a NUL character.") from None
        except DBAPIError as error:
            if getattr(error.orig, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise Damaged(_DAMAGED) from None
            # Only the driver's first line: the rest, and SQLAlchemy's own message, can quote users' text.
            raise Unavailable(f"The database failed: {str(error.orig).partition(chr(10))[0]}.") from None
        except PoolExhausted:
            raise Unavailable("The database is too busy: no connection came free.") from None

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Several reads of one state, which hold up no writer."""
        with self.reading() as connection:
            connection.exec_driver_sql("BEGIN" if self.file else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield connection

    @contextmanager
    def writing(self, *, alone: bool = True, patience: float | None = None) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends. Those that are `alone` take turns, across processes."""
        with self._in_turn(patience or _WAIT_SECONDS) if self.file else self.reading() as connection:
            if self.file:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif patience:
                connection.execute(select(func.set_config("lock_timeout", f"{1000 * patience:.0f}", True)))
            if alone and not self.file:
                connection.execute(select(func.pg_advisory_xact_lock(_key("writing"))))
            yield connection
            connection.commit()

    @contextmanager
    def claim(self, name: str) -> Iterator[None]:
        """Hold a command's lock for the whole project. A crash releases it.

        PostgreSQL's lock reaches other machines, and the file's outlives a restart of PostgreSQL.
        """
        taken = Conflict(f"Another `oncue {name}` is running in this project.")
        with ExitStack() as stack:
            if self._locks:
                try:
                    stack.enter_context(FileLock(self._locks / f"{name}.lock", timeout=0, mode=0o600))
                except Timeout:
                    raise taken from None
            if self.file:
                yield
                return
            connection = stack.enter_context(self.reading())
            if not connection.scalar(select(func.pg_try_advisory_lock(_key(name)))):
                raise taken
            connection.commit()
            try:
                yield
            finally:
                with suppress(DBAPIError):  # the lock went with the connection
                    connection.execute(select(func.pg_advisory_unlock(_key(name))))

    def scrub(self, *, wanted: bool = False) -> None:
        """Empty SQLite's write-ahead log of erased text. Waiting for a long reader would stall every writer, so
        then it is left for a later call, in any process.
        """
        if not self.file:
            return
        owed = self.file.with_suffix(".scrub")
        if wanted or owed.exists():
            owed.unlink(missing_ok=True)  # first, or it could hide that another process has erased more meanwhile
            busy = True
            with suppress(Unavailable), self._in_turn(0.25) as connection:
                busy = bool(connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar())
            if busy:
                owed.touch(mode=0o600)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _in_turn(self, seconds: float) -> Iterator[Connection]:
        """The wait for other threads and SQLite's wait for other processes share these seconds."""
        deadline = time.monotonic() + seconds
        if not self._writer.acquire(timeout=seconds):
            raise Unavailable("The database failed: database is locked.")
        try:
            with self.reading() as connection:
                if hurried := (left := deadline - time.monotonic()) < 0.99 * _WAIT_SECONDS:
                    connection.exec_driver_sql(f"PRAGMA busy_timeout={1000 * left:.0f}")
                try:
                    yield connection
                finally:
                    if hurried:
                        connection.rollback()  # after a failed commit, no statement is taken before this
                        connection.exec_driver_sql(f"PRAGMA busy_timeout={1000 * _WAIT_SECONDS:.0f}")
        finally:
            self._writer.release()

    def _migrate(self) -> None:
        from alembic import command  # slow to import, and seldom needed
        from alembic.config import Config
        from alembic.util import CommandError

        with self.writing() as connection:
            if (found := _schema(connection)) == SCHEMA:
                return
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "oncue.storage:migrations")
            try:
                command.upgrade(config, "head")
            except CommandError:
                raise Unavailable(f"The database is from a newer Oncue (schema {found}). Upgrade Oncue.") from None
            reindex(connection)


def stamp() -> datetime:
    """Now, as the tables hold times: in UTC, with no zone."""
    return datetime.now(UTC).replace(tzinfo=None)


def _schema(connection: Connection) -> str | None:
    versioned = inspect(connection).has_table("alembic_version")
    return connection.scalar(text("SELECT version_num FROM alembic_version")) if versioned else None


def _key(name: str) -> int:
    return zlib.crc32(f"oncue {name}".encode())


def _sqlite(path: Path) -> Engine:
    if not path.exists():  # never otherwise: closing any handle on the file would drop this process's locks on it
        path.touch(mode=0o600)
    # `bulk` has a statement for each number of rows.
    options = {"timeout": _WAIT_SECONDS, "isolation_level": None, "cached_statements": 512}
    engine = create_engine(URL.create("sqlite", database=str(path)), connect_args=options, max_overflow=-1)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgresql(address: str) -> Engine:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        url = None
    if not url or url.get_backend_name() not in ("postgres", "postgresql"):
        raise InvalidInput("database must be a URL such as postgresql://USER:PASSWORD@HOST/NAME.")
    patience = f"-c lock_timeout={_WAIT_SECONDS}s {url.query.get('options', '')}"
    options = {
        "options": patience,
        "connect_timeout": 10,
        "tcp_user_timeout": 1000 * _WAIT_SECONDS,
        "keepalives_idle": _WAIT_SECONDS,
    }
    try:
        return create_engine(url.set(drivername="postgresql+psycopg"), connect_args=options, pool_pre_ping=True)
    except ImportError:
        raise Unavailable("PostgreSQL needs a driver. Run `pip install 'oncue[postgres]'`.") from None
