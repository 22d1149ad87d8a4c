"""`oncue learn`: train, calibrate, publish, gate and promote."""

import gc
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from oncue.agent.embedded.network import load_network
from oncue.agent.manifest import Manifest
from oncue.core.errors import Conflict, InvalidInput, NotFound, Unavailable
from oncue.core.events import Posted
from oncue.core.facts import Call
from oncue.learner.calibration import calibrate, observe
from oncue.learner.curriculum import Curriculum
from oncue.learner.evaluation import evaluate
from oncue.learner.plan import Plan
from oncue.learner.warm_start import WarmStart
from oncue.storage.project import Project

Report = Callable[[str, float, str], None]
"""Takes a stage, the share of it that is done, and a remark."""


@dataclass(frozen=True)
class Outcome:
    version: str
    verdict: Literal["promoted", "rejected", "unchanged"]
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
    earlier = Plan.load(run / "plan.json")
    if earlier and earlier.can_resume(plan, project):
        plan = earlier
    else:
        shutil.rmtree(run, ignore_errors=True)
        digest, _, version = judged.read_text().partition(" ") if judged.exists() else ("", "", "")
        if digest == plan.digest:
            return Outcome(version, "unchanged", "there are no new conversations, tools or settings to learn from")
        run.mkdir()
        (run / "plan.json").write_text(plan.model_dump_json(), encoding="utf-8")
    if not (run / "version").exists():
        version = project.adapters.publish(_train(project, plan, run, report))
        (run / "version").write_text(version)
        gc.collect()  # the trained model sits in reference cycles, and the gate is about to load another
    outcome = _gate(project, plan, (run / "version").read_text(), report)
    if outcome.verdict == "promoted":
        project.adapters.promote(outcome.version)
    judged.write_text(f"{plan.digest} {outcome.version}")
    shutil.rmtree(run)
    return outcome


def _train(project: Project, plan: Plan, run: Path, report: Report) -> Path:
    conversations = list(plan.conversations(project, "train"))
    if not any(
        isinstance(fact, Call) and fact.tool in project.catalog for facts in conversations for fact in facts[1:]
    ):
        shutil.rmtree(run)
        raise InvalidInput(
            f"There is nothing to learn: none of the {len(conversations)} training conversations calls a tool in the "
            "catalog. Add conversations with `oncue import FILE`."
        )
    network = load_network(project.settings.model)
    curriculum = Curriculum(conversations, project.catalog, network, plan.settings.context_tokens)
    renderer = curriculum.renderer
    trainer = WarmStart(network, curriculum, plan.settings, run / f"checkpoint-{network.revision}.pt")
    stage = f"{'Resuming' if trainer.visits else 'Training'} on {len(conversations)} conversations"
    for done, loss in trainer.run():
        report(stage, done, f"epoch {trainer.visits / len(conversations):.2f}, loss {loss:.3f}")

    draft = run / "adapter"
    shutil.rmtree(draft, ignore_errors=True)
    trainer.adapter.save_pretrained(draft, save_embedding_layers=False)
    (draft / "README.md").unlink(missing_ok=True)
    shutil.copy(run / "plan.json", draft)
    readout = trainer.head.readout()
    readout.save(draft)
    trainer.adapter.merge_and_unload().eval()
    observed = []
    for facts in plan.conversations(project, "calibration"):
        observed.append(observe(network, renderer, readout, facts))
        report("Calibrating", len(observed) / len(plan.splits["calibration"]), "")
    Manifest(
        base_model=plan.model,
        base_revision=network.revision,
        catalog_hash=plan.catalog,
        format=renderer.format,
        calibration=calibrate(list(renderer.format.tools), observed),
        provenance={
            "epochs": round(trainer.visits / len(conversations), 2),
            "training_seconds": round(trainer.seconds),
        },
    ).save(draft)
    return draft


def _gate(project: Project, plan: Plan, candidate: str, report: Report) -> Outcome:
    """A candidate replaces the incumbent unless it is worse on the gate's conversations."""
    stored = map(project.log.read, plan.splits["gate"])
    logs = [posted for log in stored if (posted := [event for event in log if isinstance(event, Posted)])]

    def judge(version: str) -> dict[str, Any]:
        return evaluate(project, version, logs, lambda done: report(f"Judging {version}", done / len(logs), ""))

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
