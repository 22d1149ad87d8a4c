import asyncio
import shutil
import subprocess
import sys
from unittest.mock import Mock

import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from oncue.agent.embedded import writer
from oncue.agent.manifest import Manifest
from oncue.core.errors import Conflict, InvalidInput
from oncue.core.events import Posted
from oncue.core.settings import GrpoSettings
from oncue.learner import calibration, finishing, job, schedule, trackers, trainer
from oncue.learner.head import Head
from oncue.learner.live import experience
from oncue.learner.plan import Plan
from oncue.learner.second_opinion import phrase_training
from oncue.runtime.serving import Serving
from oncue.storage.log import Addition
from tests.shop import conversation, user


def quietly(*_):
    pass


@pytest.fixture
def stocked(project, stock, monkeypatch):
    monkeypatch.setattr(writer, "MAX_VALUE_TOKENS", 40)  # a tiny model rambles
    project.settings.learn.learning_rate, project.settings.learn.batch_tokens = 5e-3, 400
    stock(map(conversation, range(150)))
    return project


def draw_up(project):
    return Plan.draw_up(project, experience.Experience(project))


def weights(project, version):
    return load_file(project.adapters.folder(version) / "adapter_model.safetensors")


@pytest.mark.parametrize("interrupted", ["Warm start", "GRPO"])
def test_an_interrupted_run_resumes_to_the_same_adapter(stocked, monkeypatch, interrupted):
    stocked.settings.learn.epochs, stocked.settings.learn.grpo.kl = 1, 0.1
    monkeypatch.setattr(trainer, "_CHECKPOINT_SECONDS", 0)
    whole = job.learn(stocked, quietly)

    def interrupt(stage, done, remark):
        if stage.startswith(interrupted) and done > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        job.learn(stocked, interrupt, from_scratch=True)
    assert stocked.adapters.active() == whole.version and stocked.jobs.latest(1)[0].status == "failed"
    reports = []
    resumed = job.learn(stocked, lambda *report: reports.append(report), from_scratch=True)
    assert reports[0][0].startswith(interrupted) and "resumed" in reports[0][0] and reports[0][1] > 0.5
    assert resumed.version != whole.version
    torch.testing.assert_close(weights(stocked, resumed.version), weights(stocked, whole.version))


def test_a_damaged_checkpoint_and_a_lost_candidate_are_made_again(stocked, monkeypatch):
    stocked.settings.learn.max_minutes, stocked.settings.learn.grpo.epochs = 1e-6, 0
    monkeypatch.setattr(job, "_judge", Mock(side_effect=[KeyboardInterrupt, ("rejected", "")]))
    with pytest.raises(KeyboardInterrupt):
        job.learn(stocked, quietly)
    shutil.rmtree(stocked.adapters.folder(*stocked.adapters.versions()))
    (checkpoint,) = stocked.run.glob("*.pt")
    checkpoint.write_bytes(b"")
    assert [job.learn(stocked, quietly).version] == stocked.adapters.versions()


def test_a_run_that_is_killed_is_recorded_at_once(project, monkeypatch):
    project.jobs.save(project.jobs.begin().model_copy(update={"status": "running"}))
    killed = subprocess.Popen([sys.executable, "-c", "import os; os.kill(os.getpid(), 9)"])
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: killed)
    assert not schedule._run_once(project, []) and "signal 9" in project.jobs.latest(1, status="failed")[0].reason


def test_a_repeat_does_nothing_and_a_worse_adapter_is_not_promoted(stocked, monkeypatch):
    good = job.learn(stocked, quietly)
    assert good.status == "promoted" and good.gate["candidate"]["tool_f1"] > 0
    assert job.learn(stocked, pytest.fail).status == "too little signal"
    monkeypatch.setattr(trainer, "_HEAD_RATE", 0)
    stocked.settings.learn.learning_rate = 1e-9
    stocked.settings.learn.max_minutes, stocked.settings.learn.grpo.epochs = 0.01, 0
    assert job.learn(stocked, quietly).status == "rejected"
    assert stocked.adapters.active() == good.version


def test_a_server_follows_promotions_and_keeps_serving_past_a_broken_one(stocked):
    stocked.settings.learn.max_minutes, stocked.settings.learn.grpo.epochs = 0.01, 0
    first, serving = job.learn(stocked, quietly).version, Serving()

    def promote_copy(name, change):
        folder = shutil.copytree(stocked.adapters.folder(first), stocked.state / "adapters" / name)
        (folder / "adapter_model.safetensors").unlink()
        save_file(change(weights(stocked, first)), folder / "adapter_model.safetensors")
        stocked.adapters.promote(name)
        asyncio.run(serving.refresh(stocked))
        return serving.policy.version

    assert promote_copy("same", dict) == "same"
    assert promote_copy("misnamed", lambda tensors: {f"x.{name}": t for name, t in tensors.items()}) == "same"
    assert "do not match" in serving.fault
    assert promote_copy("next", dict) == "next"
    serving.policy.engine.close()


def test_nothing_to_learn_and_a_second_learner_are_clear_errors(project):
    with pytest.raises(InvalidInput, match="oncue import"):
        job.learn(project, quietly)
    with FileLock(project.state / "learn.lock"), pytest.raises(Conflict, match="Another"):
        job.learn(project, quietly)


def test_unusable_live_traffic_crowds_nothing_out(stocked, monkeypatch):
    monkeypatch.setattr(experience, "_MOST", {"train": 20, "calibration": 2, "gate": 2})
    before = draw_up(stocked)
    stocked.log.append(*(Addition(f"live {number}", 0, [Posted(message=user("hi"))]) for number in range(200)))
    assert draw_up(stocked) == before and len(before.splits["gate"]) == 2


def test_a_change_of_reward_keeps_the_warm_start_and_is_news_afterwards(stocked):
    stocked.settings.learn.epochs, stocked.settings.learn.grpo.epochs = 1, 0.02
    stocked.settings.learn.grpo.rewards = {"mine.py:reward": 1}
    (stocked.home / "mine.py").write_text("reward = lambda *_: 1 / 0")
    with pytest.raises(InvalidInput, match="ZeroDivisionError"):
        job.learn(stocked, quietly)
    (stocked.home / "mine.py").write_text("reward = lambda *_: 1")
    stocked.settings.learn.grpo.group, stages = 2, []
    assert job.learn(stocked, lambda stage, *_: stages.append(stage)).status == "promoted"
    assert stages[0].startswith("GRPO")
    before = draw_up(stocked).digest
    (stocked.home / "mine.py").write_text("reward = lambda *_: 2")
    assert draw_up(stocked).digest != before


def test_the_second_opinion_is_trained_once_and_served_and_the_warm_starts_lead_is_handed_on(stocked, monkeypatch):
    settings = stocked.settings.learn
    settings.max_minutes, settings.grpo.epochs, settings.second_opinion.networks = 0.01, 0.02, 1
    monkeypatch.setattr(calibration, "_FEWEST_CALLS", 1)
    monkeypatch.setattr(phrase_training, "_MOST_UPDATES", 60)
    monkeypatch.setattr(finishing, "lead_of", Mock(return_value=0.123))
    for name in ("train_phrases", "calibrate"):
        monkeypatch.setattr(finishing, name, Mock(wraps=getattr(finishing, name)))
    done = job.learn(stocked, quietly)
    before, after = (call.args for call in finishing.calibrate.call_args_list)
    assert finishing.train_phrases.call_count == 1 and after[3] == 0.123
    assert (before[1][0].scores != after[1][0].scores).any() and (before[1][0].second == after[1][0].second).all()
    assert (
        done.gate["candidate"]["tool_f1"] > 0
        and (stocked.adapters.folder(done.version) / "encoder.safetensors").exists()
    )


def test_when_every_sample_waits_nothing_is_promoted(stocked, monkeypatch):
    monkeypatch.setattr(Head, "start_from", lambda head, *_: head.bias.data.fill_(-60))
    stocked.settings.learn.max_minutes = 0.001
    assert job.learn(stocked, quietly).status == "too little signal" and stocked.adapters.active() is None


def test_ruler_trains_counts_its_failures_and_curves_reach_tensorboard(stocked, judge):
    def script(lines):
        scores = [
            {"id": line["candidate"], "score": 1 / (1 + len(line["actions"]))} for line in lines if "actions" in line
        ]
        return {"scores": scores} if lines != judge.questions[0] else "no"

    judge.script, settings = script, stocked.settings.learn
    settings.epochs, settings.trackers = 1, ["tensorboard"]
    settings.grpo = GrpoSettings(epochs=0.05, group=4, rewards={"ruler": 1})
    folder = stocked.adapters.folder(job.learn(stocked, quietly).version)
    counts = Manifest.load(folder).provenance["grpo"]
    assert counts["groups_with_signal"] and counts["dropped_groups"] == judge.questions.count(judge.questions[0])
    curves = EventAccumulator(str(next(stocked.state.glob("curves/*/oncue")))).Reload()
    assert sum(point.value for point in curves.Scalars("grpo/dropped_groups")) == counts["dropped_groups"]
    assert len(curves.Scalars("warm_start/loss")) > 10


def test_a_tracker_that_is_not_installed_is_named_before_training(stocked, monkeypatch):
    monkeypatch.setattr(trackers, "find_spec", lambda _: None)
    stocked.settings.learn.trackers = ["wandb"]
    with pytest.raises(InvalidInput, match="pip install wandb"):
        job.learn(stocked, pytest.fail)
