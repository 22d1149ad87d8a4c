"""When a trial ends, and where a rollback leads."""

import asyncio
import shutil
from datetime import timedelta

import pytest

from oncue.core.errors import Conflict, Unavailable
from oncue.runtime import canary
from oncue.storage import backup
from oncue.storage.suggestions import Trial


def publish(project, *versions):
    for version in versions:
        (project.adapters.root / version).mkdir()


@pytest.mark.parametrize(
    ("fates", "overdue", "ending"),
    [
        ({"new": [None] * 120, "old": [None] * 480}, False, "canary"),
        ({"new": [None, "approved"] * 60, "old": [None, "approved"] * 240}, False, "promoted"),
        ({"new": ["rejected"] * 9, "old": ["approved"] * 55}, True, "rolled_back"),
        ({"old": ["approved"] * 45}, True, "rolled_back"),
        ({"old": ["approved"] * 2}, True, "promoted"),
    ],
    ids=["nothing judged yet", "judged", "few and bad", "never loaded", "no traffic"],
)
def test_a_trial_ends_on_evidence(project, monkeypatch, fates, overdue, ending):
    publish(project, "old", "new")
    project.adapters.start_canary("new", "", after=project.adapters.promote("old").id)
    trials = [Trial(str(n), arm, fate and "refund", fate, 0) for arm in fates for n, fate in enumerate(fates[arm])]
    monkeypatch.setattr(project.suggestions, "trials", lambda _: trials)
    project.settings.canary.max_hours = 0 if overdue else 1
    canary.watch(project)
    assert project.adapters.rollout().kind == ending


def test_a_canary_that_decides_nothing_does_not_serve_out_its_trial(project, monkeypatch):
    publish(project, "old", "new")
    began = project.adapters.start_canary("new", "", after=project.adapters.promote("old").id).created_at
    monkeypatch.setattr(
        project.suggestions, "trials", lambda _: [Trial(str(n), "old", None, None, 0) for n in range(80)]
    )
    for minutes, ending in ((1, "canary"), (11, "rolled_back")):
        monkeypatch.setattr(canary, "stamp", lambda minutes=minutes: began + timedelta(minutes=minutes))
        canary.watch(project)
        assert project.adapters.rollout().kind == ending


def test_a_deleted_canary_ends_and_a_rollback_passes_over_a_deleted_adapter(project):
    publish(project, *"abcde")
    for version in "abcd":
        latest = project.adapters.promote(version)
    project.adapters.start_canary("e", "", after=latest.id)
    for version in "ce":
        shutil.rmtree(project.adapters.folder(version))
    canary.watch(project)
    assert [project.adapters.roll_back("").version for _ in range(2)] == ["b", "a"]
    with pytest.raises(Conflict, match="no earlier"):
        project.adapters.roll_back("")


def test_a_rollback_always_moves(project):
    publish(project, *"zab")
    for version in "zaba":
        project.adapters.promote(version)
    shutil.rmtree(project.adapters.folder("b"))
    assert project.adapters.roll_back("").version == "z"


def test_a_rollback_to_an_adapter_that_does_not_load_changes_nothing(project, client):
    publish(project, "a", "b")
    for version in "ab":
        project.adapters.promote(version)
    answer = client.post("/v1/adapters/rollback")
    assert answer.status_code == 409 and "Cannot read" in answer.text and project.adapters.active() == "b"


def test_a_rollback_to_an_adapter_whose_base_model_is_gone_changes_nothing(project, client, monkeypatch):
    async def load(*_):
        raise Unavailable("Cannot load the model")

    monkeypatch.setattr("oncue.runtime.serving.load_policy", load)
    publish(project, "a", "b")
    for version in "ab":
        project.adapters.promote(version)
    assert client.post("/v1/adapters/rollback").is_error and project.adapters.active() == "b"


def test_a_server_follows_a_restore_to_before_the_first_promotion(project, serving):
    backup.back_up(project, project.home / "saved.tar")
    publish(project, "v1")
    project.adapters.promote("v1")
    asyncio.run(serving.refresh(project))
    assert serving.policy.version == "v1"
    backup.restore(project, project.home / "saved.tar", replace=True)
    asyncio.run(serving.refresh(project))
    assert serving.policy is None


def test_only_adapters_that_never_served_are_discarded(project):
    publish(project, *"abc")
    project.adapters.promote("a")
    project.adapters.discard(["a", "b", "None"])
    assert project.adapters.versions() == ["a", "c"]
