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
from oncue.core.errors import InvalidInput
from oncue.core.events import Approved, Decided, Posted, Proposed
from oncue.core.graph import fold
from oncue.core.settings import FileSource
from oncue.demo.project import STARTER
from oncue.runtime.notes import ADVANTAGES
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
    project.annotations.put(ADVANTAGES, {"c": {}})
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


def test_retention_erases_only_what_nobody_has_touched(stored, caplog):
    caplog.set_level("INFO", "oncue")
    hello = [Posted(message=user("zebra"))]
    stored.log.append(*(Addition(id, 0, hello) for id in ("old", "revived")))
    with stored.database.writing() as connection:
        connection.execute(update(tables.conversations).values(created_at=stamp() - timedelta(40)))
    stored.log.append(Addition("revived", 1, hello), Addition("new", 0, hello))
    assert erasure.expire(stored) == []
    stored.settings.retention_days = 30
    assert erasure.expire(stored) == ["old"] and len(stored.log.learnable()) == 2
    assert "Erased 1 old conversations. Adapters that learned from them: none" in caplog.text
    assert erasure.erase(stored, ["revived"], stamp() - timedelta(30)).conversations == []


def test_adapters_published_in_one_second_keep_their_own_names_and_their_order(project):
    published = []
    for number in range(200):
        (draft := project.state / "draft").mkdir()
        (draft / "number").write_text(str(number))
        published.append(project.adapters.publish(draft))
    assert project.adapters.versions() == published
    assert [int((project.adapters.folder(name) / "number").read_text()) for name in published] == list(range(200))


@pytest.fixture
def saved(project):
    """A backup of one conversation and one adapter."""
    project.log.append(Addition("c", 0, [Posted(message=user("zebra"))]))
    (project.adapters.root / "v").mkdir()
    for name in ("plan.json", "weights"):
        (project.adapters.root / "v" / name).write_text('{"splits": {"train": {}, "calibration": {}}}')
    backup.back_up(project, path := project.home / "saved.tar")
    return path


@pytest.mark.parametrize(
    "harm", [lambda data: data.replace(b"zebra", b"horse"), lambda data: data[: data.rindex(b"adapters/v/") + 100]]
)
def test_a_damaged_backup_changes_nothing(project, saved, harm):
    saved.write_bytes(harm(saved.read_bytes()))
    project.log.append(Addition("later", 0, [Posted(message=user("kept"))]))
    with pytest.raises(InvalidInput, match="not a whole backup"):
        backup.restore(project, saved, replace=True)
    assert project.log.read("later") and not project.unpacked.exists()


def test_a_restore_mends_an_adapter_and_a_damaged_database_names_the_way(project, saved):
    whole = (weights := project.adapters.root / "v/weights").read_text()
    weights.write_text("cut")
    project.database.close()
    project.database.file.write_bytes(b"noise" * 1000)
    assert "move the files oncue.db*" in oncue(project.home, "restore", saved, "--replace", expect=1).stderr
    project.database.file.unlink()
    oncue(project.home, "restore", saved)
    assert weights.read_text() == whole and Project(project.config).log.read("c")


def test_a_backup_keeps_catalogs_of_one_name_apart(project):
    for name in "ab":
        (project.home / name).mkdir()
        (project.home / name / "tools.json").write_text(name)
    project.settings.tools = [FileSource(file=f"{name}/tools.json") for name in "ab"]
    backup.back_up(project, project.home / "saved.tar")
    with tarfile.open(project.home / "saved.tar") as archive:
        assert [archive.extractfile(f"{name}/tools.json").read() for name in "ab"] == [b"a", b"b"]


@pytest.mark.parametrize("plan", ['{"spl', '{"splits": {"trbin": {"c": 1}, "calibration": {}}}'])
def test_erasure_names_an_adapter_whose_plan_is_damaged_and_reaches_a_killed_restores_copy(project, saved, plan):
    (project.adapters.root / "v/plan.json").write_text(plan)
    project.unpacked.mkdir()
    assert erasure.erase(project, ["c"]) == (["c"], ["v"]) and not project.unpacked.exists()


def test_text_that_a_reader_kept_in_the_log_file_is_scrubbed_by_another_process(project):
    project.log.append(Addition("c", 0, [Posted(message=user("zebra"))]))
    with project.database.snapshot() as reader:
        reader.execute(select(tables.events)).all()
        oncue(project.home, "erase", "c")
    assert b"zebra" in (project.state / "oncue.db-wal").read_bytes()
    project.database.scrub()
    assert not any(b"zebra" in path.read_bytes() for path in project.state.glob("oncue.db*"))


def test_a_catalog_in_a_folder_named_adapters_is_no_adapter(project):
    (project.home / "adapters").mkdir()
    (project.home / "adapters/crm.json").write_text("[]")
    project.settings.tools = [FileSource(file="adapters/crm.json")]
    backup.back_up(project, project.home / "saved.tar")
    assert backup.restore(project, project.home / "saved.tar") == 0 and not project.adapters.versions()
