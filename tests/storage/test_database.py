import subprocess
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from oncue.core.errors import Unavailable
from oncue.core.events import Posted
from oncue.storage.database import Database, Overtaken
from oncue.storage.log import Addition
from oncue.storage.tables import events, metadata
from tests.shop import user

HELLO = [Posted(message=user("hello"))]


def test_the_migrations_build_the_declared_tables(project):
    with project.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_eight_processes_open_a_fresh_file_together(tmp_path):
    code = "import sys, pathlib, oncue.storage.database as d; d.Database(pathlib.Path(sys.argv[1]))"
    processes = [subprocess.Popen([sys.executable, "-c", code, tmp_path / "new.db"]) for _ in range(8)]
    assert [process.wait() for process in processes] == [0] * 8


def test_a_writer_that_was_overtaken_stores_nothing(project):
    project.log.append(Addition("a", 0, HELLO))
    project.log.append(Addition("a", 1, HELLO))
    with pytest.raises(Overtaken):
        project.log.append(Addition("b", 0, HELLO), Addition("a", 1, HELLO))
    assert (len(project.log.read("a")), project.log.read("b")) == (2, [])


def test_a_long_read_does_not_block_writes(project):
    project.log.append(Addition("a", 0, HELLO * 50))
    with project.database.reading() as connection:
        rows = connection.execute(events.select())
        rows.fetchone()
        project.log.append(Addition("b", 0, HELLO))
        assert len(rows.fetchall()) == 49
    assert project.log.read("b") == HELLO


def test_a_database_from_a_newer_release_is_refused(project):
    with project.database.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(Unavailable, match="newer Oncue"):
        Database(project.state / "oncue.db")
