"""`oncue learn`: train, calibrate, publish, gate and promote."""

import gc
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from oncue.agent.manifest import Manifest
from oncue.core.errors import Conflict, NotFound, Unavailable
from oncue.core.events import Posted
from oncue.learner.evaluation import refereed
from oncue.learner.plan import Plan
from oncue.learner.replay import replay
from oncue.learner.training import Report, train
from oncue.storage.project import Project


@dataclass(frozen=True)
class Outcome:
    version: str
    verdict: Literal["promoted", "rejected", "unchanged", "no signal"]
    reason: str
    gate: dict[str, Any] | None = None


def learn(project: Project, report: Report) -> Outcome:
    # oneDNN keeps a compiled kernel for each shape that it meets, and in training shapes seldom repeat.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "128")
    try:
        with FileLock(project.state / "learn.lock", timeout=0):
            return _learn(project, project.state / "run", report)
    except Timeout:
        raise Conflict("Another `oncue learn` is running in this project.") from None


def _learn(project: Project, run: Path, report: Report) -> Outcome:
    plan, judged = Plan.draw_up(project), project.state / "last-run"
    earlier = Plan.load(run)
    if earlier and any(run.glob("*.pt")) and (resumed := earlier.resumed(plan, project)):
        plan = resumed
    else:
        shutil.rmtree(run, ignore_errors=True)
        digest, _, version = judged.read_text().partition(" ") if judged.exists() else ("", "", "")
        if digest == plan.digest:
            return Outcome(version, "unchanged", "there are no new conversations, tools or settings to learn from")
        run.mkdir()
        plan.save(run)
    if not (published := run / f"{plan.digest}.version").exists():
        version = project.adapters.publish(train(project, plan, run, report))
        published.write_text(version)
        gc.collect()  # the trained model sits in reference cycles, and the gate is about to load another
    outcome = _gate(project, plan, published.read_text(), report)
    if outcome.verdict == "promoted":
        project.adapters.promote(outcome.version)
    judged.write_text(f"{plan.digest} {outcome.version}")
    shutil.rmtree(run)
    return outcome


def _gate(project: Project, plan: Plan, candidate: str, report: Report) -> Outcome:
    """A candidate replaces the incumbent unless it is worse on the gate's conversations."""
    grpo = Manifest.load(project.adapters.folder(candidate)).provenance.get("grpo")
    if grpo and grpo["opportunities"] and not grpo["groups_that_acted"]:
        return Outcome(candidate, "no signal", "every sampled decision was to wait, so it is not promoted")
    stored = map(project.log.read, plan.splits["gate"])
    logs = [posted for log in stored if (posted := [event for event in log if isinstance(event, Posted)])]

    def judge(version: str) -> dict[str, Any]:
        return refereed(replay(project, version, logs, lambda done: report(f"Judging {version}", done / len(logs), "")))

    new, incumbent = judge(candidate), project.adapters.active()
    if incumbent is None:
        return Outcome(candidate, "promoted", "it is the first adapter", new)
    if not new["calls"]:
        return Outcome(candidate, "promoted", "no held-out conversation has a call to judge it by", new)
    try:
        old = judge(incumbent)
    except (NotFound, Unavailable) as error:
        return Outcome(candidate, "promoted", f"{incumbent} cannot serve ({error})", new)
    ours, theirs = ((figures["tool"]["f1"] + figures["exact"]["f1"]) / 2 for figures in (new, old))
    reason = f"its mean of tool and exact F1 is {ours:.3f}, against {theirs:.3f} for {incumbent}"
    return Outcome(candidate, "promoted" if ours >= theirs else "rejected", reason, new)
