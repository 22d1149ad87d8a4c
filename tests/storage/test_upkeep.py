"""Backup, restore, erasure, retention, and opening what an earlier schema stored."""

import io
import sqlite3
import tarfile
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from sqlalchemy import func, select, update

from oncue.agent.manifest import Manifest
from oncue.core.events import Approved, Decided, Posted, Proposed
from oncue.core.graph import fold
from oncue.demo.project import STARTER
from oncue.storage import backup, erasure, tables
from oncue.storage.database import stamp
from oncue.storage.log import Addition
from oncue.storage.project import Project
from tests.crm import ask
from tests.desk import PATH
from tests.processes import oncue
from tests.shop import user

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("dump", sorted(FIXTURES.glob("schema-*.sql")), ids=lambda path: path.stem)
def test_a_database_of_each_earlier_schema_opens_whole(crm, tmp_path, start, dump):
    (tmp_path / ".oncue").mkdir()
    with closing(sqlite3.connect(tmp_path / ".oncue/oncue.db")) as old:
        old.executescript(dump.read_text())
    desk = start()
    assert desk.statuses() == ["done", "dismissed", "ready"] and desk.runtime.project.keys.all()[0].name == "helpdesk"
    assert [card["arguments"] for card in desk.get("/v1/inbox").json()["ready"]] == [{"order": "3"}]
    assert len(desk.get("/v1/conversations").json()["conversations"]) == 2
    assert desk.act("approve", desk.actions()[-1]).is_success and crm.bodies() == [{"order": "3"}]


def test_an_adapter_of_format_1_is_read():
    """The demo's tests serve it."""
    assert Manifest.load(STARTER).format_version == 1


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_live_server_is_backed_up_and_restored(start, tmp_path, request, kind):
    desk = start(**({} if kind == "sqlite" else {"database": request.getfixturevalue("postgres").new_database()}))
    project, revoked = desk.runtime.project, desk.with_key("leaver", "admin")
    (project.adapters.root / "v").mkdir()
    (project.adapters.root / "v/weights").write_text("1")
    desk.say(ask("refund", order="1"))
    before = desk.get(PATH).json()
    oncue(tmp_path, "backup", "saved.tar")
    desk.act("reject", desk.say(ask("refund", order="2")))
    project.keys.revoke("leaver")
    assert "--replace" in oncue(tmp_path, "restore", "saved.tar", expect=1).stderr
    oncue(tmp_path, "restore", "saved.tar", "--replace")
    assert desk.get(PATH).json() == before and len(desk.get("/v1/inbox").json()["ready"]) == 1
    assert desk.say(user("go on"))["arguments"] == {"order": "1"} and revoked.get(PATH).status_code == 401

    (elsewhere := tmp_path / "elsewhere").mkdir()
    oncue(elsewhere, "init")
    oncue(elsewhere, "restore", "../saved.tar")
    assert (elsewhere / ".oncue/adapters/v/weights").read_text() == "1" and Project(elsewhere / "oncue.yaml").log.read(
        "c"
    )
    private = [
        tmp_path / "saved.tar",
        elsewhere / ".oncue",
        elsewhere / ".oncue/oncue.db",
        elsewhere / ".oncue/adapters/v/weights",
    ]
    assert not any(path.stat().st_mode & 0o077 for path in private)


def test_a_call_that_was_queued_in_a_backup_is_not_sent_again(stored):
    proposal = Proposed(action="a", tool="call_manager", ready=True, arguments={})
    stored.log.append(Addition("c", 0, [proposal, Decided(policy="v"), Approved(action="a", revision=1, queued=True)]))
    backup.back_up(stored, stored.home / "saved.tar")
    backup.restore(stored, stored.home / "saved.tar", replace=True)
    assert fold("c", stored.log.read("c")).runs["a"].dispatched


@pytest.mark.parametrize("name", [None, "other.txt", "../escaped"])
def test_what_is_no_backup_changes_nothing(project, name):
    project.log.append(Addition("c", 0, [Posted(message=user("kept"))]))
    (path := project.home / "bad.tar").write_text("not an archive")
    if name:
        with tarfile.open(path, "w") as archive:
            archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    assert "backup" in oncue(project.home, "restore", path, "--replace", expect=1).stderr
    assert project.log.read("c") and not list(project.home.rglob("escaped"))


def test_erasure_reaches_every_table_the_files_and_an_unfinished_run(start, tmp_path):
    desk = start()
    desk.say(ask("refund", order="zebra-crossing"), customer="kim")
    project = desk.runtime.project
    project.annotations.put("credit", {"c": "{}"})
    for folder, plan in (
        (project.run, ""),
        (project.adapters.root / "first", ""),
        (project.adapters.root / "second", "first"),
    ):
        folder.mkdir()
        members = "{}" if plan else '{"c": 1}'
        (folder / "plan.json").write_text(
            f'{{"parent": "{plan}", "splits": {{"train": {members}, "calibration": {{}}}}}}'
        )
    assert "first, second" in oncue(tmp_path, "erase", "--customer", "kim").stdout
    with project.database.reading() as connection:
        assert not any(
            connection.scalar(select(func.count()).select_from(table)) for table in tables.metadata.sorted_tables
        )
    assert not project.run.exists() and desk.get(PATH).status_code == 404
    assert desk.say(user("hello")) is None  # the server's own copy is not used again


def test_retention_erases_only_what_nobody_has_touched(stored):
    hello = [Posted(message=user("zebra"))]
    stored.log.append(*(Addition(id, 0, hello) for id in ("old", "revived")))
    with stored.database.writing() as connection:
        connection.execute(update(tables.conversations).values(created_at=stamp() - timedelta(40)))
    stored.log.append(Addition("revived", 1, hello), Addition("new", 0, hello))
    assert erasure.expire(stored).conversations == []
    stored.settings.retention_days = 30
    assert erasure.expire(stored).conversations == ["old"] and len(stored.log.learnable()) == 2


def test_adapters_published_in_one_second_keep_their_own_names_and_their_order(project):
    published = []
    for number in range(200):
        (draft := project.state / "draft").mkdir()
        (draft / "number").write_text(str(number))
        published.append(project.adapters.publish(draft))
    assert project.adapters.versions() == published
    assert [int((project.adapters.folder(name) / "number").read_text()) for name in published] == list(range(200))
