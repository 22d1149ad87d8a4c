"""From a plan to an adapter: a cold start if it is to speak, the warm start, GRPO, FACA, and then finishing."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from oncue.agent.embedded.network import load_network
from oncue.agent.manifest import Manifest
from oncue.core.errors import InvalidInput
from oncue.core.facts import Call
from oncue.learner.calibration import (
    Observed,
    recall_of,
    with_second,
)
from oncue.learner.cases import Case
from oncue.learner.cold_start import cold_start
from oncue.learner.finishing import Yardstick, finish, observe_all
from oncue.learner.lessons.curriculum import Curriculum
from oncue.learner.plan import Plan
from oncue.learner.progress import Progress, follow
from oncue.learner.simulation.engines import student_engine
from oncue.learner.simulation.rollouts import Simulator
from oncue.learner.simulation.segment_grpo import SegmentGrpo, private_labels, reader_labels
from oncue.learner.student import Student
from oncue.learner.team import Team
from oncue.learner.trackers import tracked
from oncue.learner.trainer import Objective, Stage, Trainer
from oncue.learner.turn_grpo.blend import open_blend
from oncue.learner.turn_grpo.objective import TurnGrpo
from oncue.learner.warm_start import WarmStart
from oncue.storage.project import Project

_FEWEST_VISITS = 400  # a small log is repeated until the adapter has had about this many conversations
_MOST_EPOCHS = 20


class Course(NamedTuple):
    plan: Plan
    cases: Sequence[Case]


def train(
    project: Project, course: Course, run: Path, progress: Progress, team: Team, held_out: Sequence[Case] = ()
) -> Path:
    """Returns a folder in `run` that is ready to publish. Only the team's leader fills it."""
    plan, settings = course.plan, course.plan.settings
    grpo, faca, live = settings.grpo, settings.faca, settings.live
    # These come first, so that a fault in the settings shows before an hour of training.
    simulator = Simulator(project) if plan.simulation else None
    if simulator:
        simulator.tasks("test")
    yardstick = Yardstick.of(plan, held_out)
    with open_blend(project, grpo) as blend, tracked(settings, project.state / "curves", plan.digest, team) as log:
        student, curriculum = enrol(project, course)
        count, own, provenance = len(curriculum), run / plan.digest, dict[str, Any]()
        own.mkdir(parents=True, exist_ok=True)  # under other settings, only the stages that save here start again

        def run_stage(title: str, objective: Objective[Any, Any], stage: Stage, folder: Path) -> None:
            provenance[stage.name] = follow(
                Trainer(student, objective, stage, settings, folder, team, log), title, progress
            )

        def observed(title: str) -> list[Observed]:
            return observe_all(student, curriculum.renderer, yardstick.held_out, partial(progress.report, title))

        if plan.parent and yardstick.held_out:  # the student is still the same as its parent
            earlier = Manifest.load(folder := project.adapters.folder(plan.parent))
            seen = with_second(earlier.phrases(folder), observed("Scoring the parent"))
            provenance["parents_recall"] = round(recall_of(earlier.calibration, list(earlier.format.tools), seen), 4)
        if plan.speaks and not plan.parent and not team.from_leader(any(run.glob("warm_start*.pt"))):
            provenance["cold_start"] = cold_start(student, curriculum, settings, own, team, progress.report)
        epochs = live.epochs if plan.parent else max(settings.epochs, min(_MOST_EPOCHS, _FEWEST_VISITS // count))
        rate = live.learning_rate if plan.parent else settings.learning_rate
        stage = Stage("warm_start", count, epochs, settings.max_minutes, rate)
        run_stage(f"Warm start on {count} conversations", WarmStart(student, curriculum), stage, run)
        if grpo.epochs:
            if not plan.parent:
                yardstick = yardstick._replace(warm_start=observed("Scoring the warm start"))
            stage = Stage("grpo", count, grpo.epochs, grpo.max_minutes, grpo.learning_rate)
            run_stage(f"GRPO on {count} conversations", TurnGrpo(student, curriculum, grpo, blend), stage, own)
        if simulator:
            label = reader_labels() if faca.labels == "reader" else private_labels
            engine = partial(student_engine, project, student)
            objective = SegmentGrpo(student, curriculum.renderer, simulator, settings, engine, label)
            run_stage("FACA", objective, Stage("faca", faca.steps, 1, faca.max_minutes, faca.learning_rate), own)
    if team.leads:
        finish(project, plan, student, curriculum, provenance, yardstick, run / "adapter", progress.report)
    return run / "adapter"


def enrol(project: Project, course: Course) -> tuple[Student, Curriculum]:
    plan, cases = course
    called = any(
        isinstance(f, Call) and f.tool in project.catalog and c.is_reference(f.tool) for c in cases for f in c.facts[1:]
    )
    if not called and not plan.parent and not any(case.labels for case in cases):
        raise InvalidInput(
            f"There is nothing to learn: none of the {len(cases)} training conversations calls a tool in the "
            "catalog. Add conversations with `oncue import FILE`. All of one `customer` go to one split, "
            "so leave that out if it is the same for everyone."
        )
    folder = project.adapters.folder(plan.parent) if plan.parent else None
    parent = Manifest.load(folder) if folder else None
    network = load_network(
        project.settings.model, parent.base_revision if parent else None, four_bit=plan.settings.four_bit
    )
    curriculum = Curriculum(
        cases, project.catalog, network, plan.settings, parent.format if parent else None, speaks=plan.speaks
    )
    return Student(network, curriculum, plan.settings, folder), curriculum
