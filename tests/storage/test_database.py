import asyncio
import subprocess
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from oncue.core.errors import Conflict, Unavailable
from oncue.core.events import Posted
from oncue.runtime.journal import Durable
from oncue.storage.database import SCHEMA, Database, Overtaken
from oncue.storage.log import Addition
from oncue.storage.project import Project
from oncue.storage.tables import events, metadata
from tests.processes import ONCUE
from tests.shop import user, write_conversations

HELLO = [Posted(message=user("hello"))]


def test_the_migrations_build_the_declared_tables(stored):
    with stored.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        assert MigrationContext.configure(connection).get_current_revision() == SCHEMA


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_eight_processes_open_a_fresh_database_together(tmp_path, request, kind):
    place = (
        f"Path({str(tmp_path / 'new.db')!r})"
        if kind == "sqlite"
        else repr(request.getfixturevalue("postgres").new_database())
    )
    code = f"from pathlib import Path; import oncue.storage.database as d; d.Database({place})"
    processes = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(8)]
    assert [process.wait() for process in processes] == [0] * 8


def test_a_writer_that_was_overtaken_stores_nothing(stored):
    stored.log.append(Addition("a", 0, HELLO))
    stored.log.append(Addition("a", 1, HELLO))
    with pytest.raises(Overtaken):
        stored.log.append(Addition("b", 0, HELLO), Addition("a", 1, HELLO))
    assert (len(stored.log.read("a")), stored.log.read("b")) == (2, [])


def test_a_long_read_does_not_block_writes(stored):
    stored.log.append(Addition("a", 0, HELLO * 50))
    with stored.database.reading() as connection:
        rows = connection.execute(events.select())
        rows.fetchone()
        stored.log.append(Addition("b", 0, HELLO))
        assert len(rows.fetchall()) == 49
    assert stored.log.read("b") == HELLO


def test_a_database_from_a_newer_release_is_refused(stored):
    with stored.database.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(Unavailable, match="newer Oncue"):
        Database(stored.database.place)


def test_a_long_read_fifty_chats_and_an_import_go_on_together(stored):
    write_conversations(stored.home / "past.jsonl", range(1500))
    journal, written = Durable(stored.log), [0] * 50

    async def chat(number, importing):
        while importing.poll() is None:
            await journal.append(Addition(f"chat {number}", written[number], HELLO))
            written[number] += 1
            await asyncio.sleep(0.1)

    async def chats(importing):
        await asyncio.gather(*(chat(number, importing) for number in range(50)))

    stored.log.append(Addition("a", 0, HELLO * 50))
    with (
        stored.database.snapshot() as connection,
        subprocess.Popen([*ONCUE, "import", "past.jsonl"], cwd=stored.home) as job,
    ):
        (rows := connection.execute(events.select())).fetchone()
        asyncio.run(chats(job))
        assert len(rows.fetchall()) == 49
    assert job.returncode == 0 and len(stored.log.learnable()) == 1551
    assert [len(stored.log.read(f"chat {number}")) for number in range(50)] == written


def test_one_conflict_in_a_shared_commit_fails_that_turn_alone(stored):
    stored.log.append(first := Addition("a", 0, HELLO))
    stored.log.erase(["a"])
    stored.log.append(Addition("a", 0, HELLO))  # as long as the one that was erased, and another conversation
    journal = Durable(stored.log)

    async def together():
        additions = Addition("b", 0, HELLO), Addition("a", 1, HELLO, seen=first.tip), Addition("c", 0, HELLO)
        return await asyncio.gather(*map(journal.append, additions), return_exceptions=True)

    assert [type(outcome) for outcome in asyncio.run(together())] == [type(None), Overtaken, type(None)]
    assert [len(stored.log.read(id)) for id in "abc"] == [1, 1, 1]


def test_a_claim_holds_across_connections_until_it_is_given_up(stored):
    other = Project(stored.config)
    with (
        stored.database.claim("learn"),
        pytest.raises(Conflict, match="Another `oncue learn`"),
        other.database.claim("learn"),
    ):
        pass
    with other.database.claim("learn"):
        pass


def test_rollbacks_walk_back_through_what_was_promoted(stored):
    adapters = stored.adapters
    for version in "abcd":
        (adapters.root / version).mkdir()
    adapters.promote("a")
    adapters.start_canary("c", "", after=adapters.promote("b").id)
    assert (adapters.roll_back("").version, adapters.rollout().canary) == ("b", None)
    late = adapters.promote("d").id
    assert [adapters.roll_back("").version for _ in range(2)] == ["b", "a"]
    with pytest.raises(Conflict, match="no earlier"):
        adapters.roll_back("")
    with pytest.raises(Conflict, match="meanwhile"):
        adapters.promote("c", after=late)
