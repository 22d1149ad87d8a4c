"""From a plan to an adapter: the warm start, then GRPO, then calibration."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from oncue.agent.embedded.network import load_network
from oncue.agent.manifest import Manifest
from oncue.agent.prompt import Renderer
from oncue.core.errors import InvalidInput
from oncue.core.facts import Call
from oncue.core.settings import GrpoSettings
from oncue.learner.blend import Blend
from oncue.learner.calibration import calibrate, observe
from oncue.learner.curriculum import Curriculum
from oncue.learner.judge import Judge
from oncue.learner.plan import Plan
from oncue.learner.ruler import RUBRICS, Ruler
from oncue.learner.student import Student
from oncue.learner.trackers import tracked
from oncue.learner.trainer import Stage, Trainer
from oncue.learner.turn_grpo import TurnGrpo
from oncue.learner.warm_start import WarmStart
from oncue.storage.judgements import Judgements
from oncue.storage.project import Project

Report = Callable[[str, float, str], None]
"""Takes a stage, the share of it that is done, and a remark."""

_FEWEST_VISITS = 400  # a small log is repeated until the adapter has had about this many conversations
_MOST_EPOCHS = 20
_SHOWN = ("loss", "reward")


def train(project: Project, plan: Plan, run: Path, report: Report) -> Path:
    """Returns a folder in `run` that is ready to publish."""
    settings, grpo = plan.settings, plan.settings.grpo
    # Both come first, so that a fault in the settings shows before an hour of training.
    with _blend(project, grpo) as blend, tracked(settings, project.state / "curves", plan.digest) as accelerator:
        student, curriculum = enrol(project, plan)
        count = len(curriculum)
        epochs = max(settings.epochs, min(_MOST_EPOCHS, _FEWEST_VISITS // count))
        stage = Stage("warm_start", count, epochs, settings.max_minutes, settings.learning_rate)
        warm_start = Trainer(student, WarmStart(student, curriculum), stage, settings, run, accelerator)
        provenance = {"warm_start": _follow(warm_start, "Warm start", report)}
        del warm_start  # with its optimiser's memory
        if grpo.epochs:
            stage = Stage("grpo", count, grpo.epochs, grpo.max_minutes, grpo.learning_rate)
            objective = TurnGrpo(student, curriculum, grpo, blend)
            (own := run / plan.digest).mkdir(exist_ok=True)  # under other settings, only this stage starts again
            provenance["grpo"] = _follow(Trainer(student, objective, stage, settings, own, accelerator), "GRPO", report)
    return finish(project, plan, student, curriculum.renderer, provenance, run / "adapter", report)


def enrol(project: Project, plan: Plan) -> tuple[Student, Curriculum]:
    conversations = dict(plan.conversations(project, "train"))
    facts = (fact for facts in conversations.values() for fact in facts[1:])
    if not any(isinstance(fact, Call) and fact.tool in project.catalog for fact in facts) and not plan.labels:
        raise InvalidInput(
            f"There is nothing to learn: none of the {len(conversations)} training conversations calls a tool in the "
            "catalog. Add conversations with `oncue import FILE`."
        )
    network, labels = load_network(project.settings.model), [plan.labels.get(id) for id in conversations]
    curriculum = Curriculum([*conversations.values()], project.catalog, network, plan.settings.context_tokens, labels)
    return Student(network, curriculum, plan.settings), curriculum


def finish(
    project: Project,
    plan: Plan,
    student: Student,
    renderer: Renderer,
    provenance: dict[str, Any],
    draft: Path,
    report: Report,
) -> Path:
    """Save and calibrate. The adapter is merged for that, so the student cannot train again."""
    shutil.rmtree(draft, ignore_errors=True)
    student.adapter.save_pretrained(draft, save_embedding_layers=False)
    (draft / "README.md").unlink(missing_ok=True)
    plan.save(draft)
    readout = student.head.readout()
    readout.save(draft)
    student.adapter.merge_and_unload().eval()
    observed = []
    for _, facts in plan.conversations(project, "calibration"):
        observed.append(observe(student.network, renderer, readout, facts))
        report("Calibrating", len(observed) / len(plan.splits["calibration"]), "")
    Manifest(
        base_model=plan.model,
        base_revision=student.network.revision,
        catalog_hash=plan.catalog,
        format=renderer.format,
        calibration=calibrate(list(renderer.format.tools), observed),
        provenance=provenance,
    ).save(draft)
    return draft


@contextmanager
def _blend(project: Project, settings: GrpoSettings) -> Iterator[Blend]:
    with ExitStack() as stack:
        ruler = None
        if project.settings.judge and RUBRICS.keys() & (settings.rewards | settings.late_rewards):
            judge = Judge(project.settings.judge, "RULER")
            ruler = stack.enter_context(closing(Ruler(judge, project.catalog, Judgements(project.database))))
        yield Blend(settings, project.home, ruler)


def _follow(trainer: Trainer[Any], title: str, report: Report) -> dict[str, float]:
    """Run a stage to its end, and sum it up."""
    count = trainer.stage.conversations
    title = f"{title} on {count} conversations{', resumed' * bool(trainer.visits)}"
    for figures in trainer.run():
        remarks = [f"{name} {figures[name]:.3f}" for name in _SHOWN if name in figures]
        report(title, trainer.done, ", ".join([f"epoch {trainer.visits / count:.2f}", *remarks]))
    counts = {name: total for name, total in trainer.totals.items() if name not in _SHOWN}
    return {"epochs": round(trainer.visits / count, 2), "seconds": round(trainer.seconds), **counts}
