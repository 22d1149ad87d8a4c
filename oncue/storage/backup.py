"""A project's database and adapters as one tar file. The database in it is SQLite, whatever the project's own is."""

import shutil
import tarfile
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlalchemy import Connection, MetaData, Select, Table, delete, func, insert, select

from oncue.core.errors import Conflict, InvalidInput
from oncue.core.events import Dispatched
from oncue.core.graph import fold
from oncue.storage import tables
from oncue.storage.database import Database
from oncue.storage.log import Addition, EventLog
from oncue.storage.project import Project

_DATABASE = "oncue.db"
_ROWS = 5000


def back_up(project: Project, path: Path) -> int:
    """One consistent state, while servers go on. Returns the number of conversations."""
    if path.exists():
        raise Conflict(f"{path} exists. Choose another name.")
    with TemporaryDirectory(dir=path.parent, prefix=".backup-") as name:
        scratch = Path(name)
        count = _save(project.database, scratch / _DATABASE)
        (partial := scratch / "partial").touch(mode=0o600)
        with tarfile.open(partial, "w") as archive:
            archive.add(scratch / _DATABASE, _DATABASE)
            archive.add(project.config.resolve(), "oncue.yaml")
            for source in project.settings.tools:
                named = (getattr(source, kind, "") for kind in ("file", "inferred", "openapi"))
                if (catalog := project.home / "".join(named)).is_file():
                    archive.add(catalog.resolve(), catalog.name)
            for version in project.adapters.versions():  # after the database, so that all that it names are there
                archive.add(project.adapters.folder(version), f"adapters/{version}")
        partial.rename(path)
    return count


def restore(project: Project, path: Path, *, replace: bool = False) -> int:
    """In one transaction. Running servers follow it. The project's own keys stay, if it has any."""
    if project.log.any() and not replace:
        raise Conflict("The project has conversations, which a restore would erase. Back them up, and give --replace.")
    with TemporaryDirectory(dir=project.state, prefix="restore-") as name, project.database.claim("learn"):
        scratch = Path(name)
        try:
            with tarfile.open(path) as archive:
                archive.extractall(scratch, [_plain(member) for member in archive if member.isfile()])
        except (tarfile.TarError, EOFError) as error:
            raise InvalidInput(f"{path} is not a whole backup: {str(error).splitlines()[0]}") from None
        if not (scratch / _DATABASE).exists():
            raise InvalidInput(f"{path} is not a backup of Oncue's: it has no {_DATABASE}.")
        with closing(Database(scratch / _DATABASE)) as source, closing(project.database):  # which detaches the file
            _doubt_queued_calls(EventLog(source))
            for folder in scratch.glob("adapters/*"):
                if folder.name not in project.adapters.versions():
                    project.adapters.publish(folder, folder.name)
            # A key that was revoked since must not come back, nor automatic calls that were paused.
            kept = [tables.keys] * bool(project.keys.all()) + [tables.switches] * project.pause.is_on()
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
    return count


def _plain(member: tarfile.TarInfo) -> tarfile.TarInfo:
    if Path(member.name).is_absolute() or ".." in Path(member.name).parts:
        raise tarfile.TarError("it names a file outside itself")
    plain = tarfile.TarInfo(member.name)  # with no owner or mode of its own
    plain.size, plain.offset_data, plain.mode, plain.uid, plain.gid = member.size, member.offset_data, 0o600, -1, -1
    return plain


def _doubt_queued_calls(log: EventLog) -> None:
    """One that was waiting when the backup was made has probably been sent since. It becomes `unknown`."""
    for conversation, action in log.unfinished():
        graph = fold(conversation, log.read(conversation))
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
