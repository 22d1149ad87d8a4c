"""A project's database and adapters as one tar file. The database in it is SQLite, whatever the project's own is."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, MetaData, Select, Table, delete, func, insert, select

from oncue.core.errors import Conflict, Damaged, InvalidInput
from oncue.core.events import Dispatched
from oncue.storage import tables
from oncue.storage.archive import pack, unpack
from oncue.storage.database import Database
from oncue.storage.log import Addition, EventLog
from oncue.storage.project import Project

_DATABASE = "oncue.db"
_ROWS = 5000


def back_up(project: Project, path: Path) -> int:
    """One consistent state, while servers go on. Returns the number of conversations."""
    with project.database.claim("backup"), _scratch(path.with_name(f"{path.name}.oncue-partial")) as scratch:
        count = _save(project.database, scratch / _DATABASE)
        # After the database, so that all the adapters that it names are there.
        pack({_DATABASE: scratch / _DATABASE, **_files(project)}, scratch / "archive")
        (scratch / "archive").rename(path)
    project.database.scrub()  # which its long read may have held up
    return count


def restore(project: Project, path: Path, *, replace: bool = False) -> int:
    """In one transaction. Running servers follow it. The project's own keys stay, if it has any."""
    if project.log.any() and not replace:
        raise Conflict("The project has conversations, which a restore would erase. Back them up, and give --replace.")
    with project.database.claim("learn"), _scratch(project.unpacked) as scratch:
        unpack(path, scratch)
        if not (scratch / _DATABASE).exists():
            raise InvalidInput(f"{path} is not a backup of Oncue's: it has no {_DATABASE}.")
        try:
            _doubt_queued_calls(EventLog(source := Database(scratch / _DATABASE)))
        except Damaged:
            raise InvalidInput(f"{path} is not a whole backup: its database is damaged.") from None
        with closing(source), closing(project.database):  # which detaches the file
            for folder in scratch.glob("adapters/*"):
                project.adapters.put_back(folder)
            # A key that was revoked since must not come back, nor automatic calls that were paused.
            kept = [tables.keys] if project.keys.all() else []
            if project.pause.is_on():
                kept.append(tables.switches)
            chosen = [table for table in tables.metadata.sorted_tables if table not in kept]
            with source.snapshot() as theirs, project.database.writing() as ours:
                if not project.database.file:  # turns wait at their first statement, and so cannot deadlock with this
                    ours.exec_driver_sql("LOCK TABLE conversations IN EXCLUSIVE MODE")
                for table in reversed(chosen):
                    ours.execute(delete(table))
                if project.database.file:
                    _copy_within_sqlite(scratch / _DATABASE, ours, chosen)
                else:
                    _copy(theirs, ours, chosen)
                count = _count(ours)
    shutil.rmtree(project.run, ignore_errors=True)
    project.database.scrub(wanted=True)
    return count


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """Its name is fixed, so that the copy that a killed command leaves is found again."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def _files(project: Project) -> dict[str, Path]:
    """By their names in the archive."""
    files = {"oncue.yaml": project.config}
    for number, source in enumerate(project.settings.tools, 1):
        given = Path("".join(getattr(source, kind, "") for kind in ("file", "inferred", "openapi")))
        if (project.home / given).is_file():
            moved = given.is_absolute() or ".." in given.parts or given.parts[0] == "adapters"
            files[f"tools-{number}/{given.name}" if moved else given.as_posix()] = project.home / given
    for version in project.adapters.versions():
        files |= {f"adapters/{version}/{path.name}": path for path in project.adapters.folder(version).iterdir()}
    return files


def _doubt_queued_calls(log: EventLog) -> None:
    """One that was waiting when the backup was made has probably been sent since. It becomes `unknown`."""
    for conversation, action in log.unfinished():
        graph = log.graph(conversation)
        if (run := graph.runs.get(action)) and not run.dispatched:
            log.append(Addition(conversation, graph.length, [Dispatched(at=run.approved.at, action=action, key="")]))


def _save(database: Database, path: Path) -> int:
    if database.file:
        path.touch(mode=0o600)
        with database.reading() as ours:
            ours.exec_driver_sql("VACUUM INTO ?", (str(path.absolute()),))
    with closing(Database(path)) as copy, copy.writing() as theirs:
        if not database.file:
            with database.snapshot() as ours:
                _copy(ours, theirs, tables.metadata.sorted_tables)
        return _count(theirs)


def _copy(source: Connection, target: Connection, chosen: list[Table]) -> None:
    for table in chosen:
        for rows in source.execute(_rows(table).execution_options(yield_per=_ROWS)).partitions():
            target.execute(insert(table), [row._asdict() for row in rows])


def _copy_within_sqlite(source: Path, target: Connection, chosen: list[Table]) -> None:
    target.exec_driver_sql("ATTACH ? AS saved", (str(source.absolute()),))
    for table in chosen:
        query = _rows(table.to_metadata(MetaData(), "saved"))
        target.execute(insert(table).from_select(query.selected_columns.keys(), query))


def _rows(table: Table) -> Select[*tuple[Any, ...]]:
    numbered = table.autoincrement_column  # the target numbers those afresh, in the same order
    return select(*(column for column in table.c if column is not numbered)).order_by(numbered)


def _count(connection: Connection) -> int:
    return connection.scalar(select(func.count()).select_from(tables.conversations)) or 0
