"""Writing many rows at once.

SQLite's driver gives up the interpreter's lock at each row of an `executemany`, and must win it back from a busy
server. So there, one statement holds many rows. PostgreSQL takes them one by one, and so locks them in their order.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Table

Rows = Sequence[Mapping[str, Any]]  # with the same keys, in the same order
_AT_ONCE = 64


def write(connection: Connection, statement: str, rows: Rows) -> int:
    """Run a statement that has `{}` in place of its VALUES clause. Returns how many rows it changed."""
    if not rows:
        return 0
    if connection.dialect.name != "sqlite":
        statement = statement.format(_values("%s", rows[:1]))
        return connection.exec_driver_sql(statement, [tuple(row.values()) for row in rows]).rowcount
    changed = 0
    for start in range(0, len(rows), _AT_ONCE):
        part = rows[start : start + _AT_ONCE]
        values = [_spelt(value) if type(value) is datetime else value for row in part for value in row.values()]
        changed += connection.exec_driver_sql(statement.format(_values("?", part)), tuple(values)).rowcount
    return changed


def insert(connection: Connection, table: Table, rows: Rows, on_conflict: str = "") -> None:
    if rows:
        write(connection, f"INSERT INTO {table.name} ({', '.join(rows[0])}) {{}} {on_conflict}", rows)


def _values(mark: str, rows: Rows) -> str:
    return "VALUES " + ",".join([f"({','.join([mark] * len(rows[0]))})"] * len(rows))


def _spelt(moment: datetime) -> str:
    """As SQLAlchemy stores times in SQLite, where they compare as text."""
    return moment.isoformat(" ", "microseconds")
