"""From a plan to an adapter: a cold start if it is to speak, the warm start, GRPO, FACA, and then calibration."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from oncue.agent.embedded.network import load_network
from oncue.agent.encoder import Encoder
from oncue.agent.manifest import Fingerprint, Manifest
from oncue.agent.phrases import Phrases
from oncue.agent.prompt import Renderer, words
from oncue.agent.timing import Calibration
from oncue.core.errors import InvalidInput
from oncue.core.facts import Call, Speech
from oncue.core.settings import GrpoSettings
from oncue.learner.calibration import (
    Observed,
    calibrate,
    can_calibrate,
    lead_of,
    logits_at_probes,
    observe,
    recall_of,
    with_second,
)
from oncue.learner.cases import Case
from oncue.learner.cold_start import cold_start
from oncue.learner.judging.judge import Judge
from oncue.learner.judging.ruler import RUBRICS, Ruler
from oncue.learner.lessons.curriculum import Curriculum
from oncue.learner.lessons.lesson import Lesson
from oncue.learner.plan import Plan
from oncue.learner.progress import Progress, follow
from oncue.learner.second_opinion.encoders import fetch_encoder
from oncue.learner.second_opinion.phrase_training import train_phrases
from oncue.learner.simulation.engines import student_engine
from oncue.learner.simulation.rollouts import Simulator
from oncue.learner.simulation.segment_grpo import SegmentGrpo, private_labels, reader_labels
from oncue.learner.student import Student
from oncue.learner.team import Team
from oncue.learner.trackers import tracked
from oncue.learner.trainer import Objective, Report, Stage, Trainer
from oncue.learner.turn_grpo.blend import Blend
from oncue.learner.turn_grpo.objective import TurnGrpo
from oncue.learner.warm_start import WarmStart
from oncue.storage.judgements import Judgements
from oncue.storage.project import Project

_FEWEST_VISITS = 400  # a small log is repeated until the adapter has had about this many conversations
_MOST_EPOCHS = 20
LIKELIER = Calibration(ready=0.5, soon_weight=0, one_at_a_time=True)
"""After FACA, logged calls are no guide to a threshold. It calls when that is its likelier choice."""


class Course(NamedTuple):
    plan: Plan
    cases: Sequence[Case]


class Yardstick(NamedTuple):
    """What calibration goes by."""

    held_out: Sequence[Case] = ()
    encoder: Encoder | None = None
    warm_start: Sequence[Observed] = ()  # what the student made of them before GRPO

    @classmethod
    def of(cls, plan: Plan, held_out: Sequence[Case]) -> "Yardstick":
        """An empty one if there is nothing to calibrate."""
        usable = can_calibrate(held_out) and not plan.simulation
        return cls(held_out, fetch_encoder(plan.settings.second_opinion)) if usable else cls()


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
            return _observed(student, curriculum.renderer, yardstick.held_out, partial(progress.report, title))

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


def finish(
    project: Project,
    plan: Plan,
    student: Student,
    curriculum: Curriculum,
    provenance: dict[str, Any],
    yardstick: Yardstick,
    draft: Path,
    report: Report,
) -> Path:
    """Save, add the second opinion, and calibrate."""
    shutil.rmtree(draft, ignore_errors=True)
    student.save(draft)
    plan.save(draft)
    student.head.readout().save(draft)
    renderer = curriculum.renderer
    if yardstick.held_out:
        tools, tell = list(renderer.format.tools), partial(report, "Training the second opinion")
        phrases = train_phrases(renderer, curriculum.cases, plan.settings, yardstick.encoder, tell)
        seen = with_second(phrases, _observed(student, renderer, yardstick.held_out, partial(report, "Calibrating")))
        if earlier := [one._replace(second=now.second) for one, now in zip(yardstick.warm_start, seen, strict=False)]:
            provenance["warm_starts_lead"] = round(lead_of(calibrate(tools, earlier), tools, earlier), 4)
        recall, lead = provenance.get("parents_recall", 1), provenance.get("warm_starts_lead", 0)
        calibration = calibrate(tools, seen, recall, lead)
    else:
        calibration, phrases = (LIKELIER, None) if plan.simulation else _inherited(project, plan.parent)
    if phrases and calibration.phrases:
        phrases.save(draft)
    Manifest(
        base_model=plan.model,
        base_revision=student.network.revision,
        catalog_hash=plan.catalog,
        format=renderer.format,
        calibration=calibration.model_copy(update={"muted": plan.unwanted, "untaught": plan.untaught}),
        fingerprint=fingerprint(student, renderer),
        parent=plan.parent,
        provenance=provenance,
    ).save(draft)
    return draft


def _observed(
    student: Student, renderer: Renderer, held_out: Sequence[Case], tell: Callable[[float, str], None]
) -> list[Observed]:
    readout, seen = student.head.readout(), []
    for case in held_out:
        seen.append(observe(student.network, renderer, readout, case))
        tell(len(seen) / len(held_out), "")
    return seen


def _inherited(project: Project, parent: str | None) -> tuple[Calibration, Phrases | None]:
    if not parent:
        return Calibration(), None
    manifest = Manifest.load(folder := project.adapters.folder(parent))
    return manifest.calibration, manifest.phrases(folder)


@torch.no_grad()
def fingerprint(student: Student, renderer: Renderer) -> Fingerprint:
    request = Speech(role="user", text=f"Hello, please {' '.join(words(next(iter(renderer.format.tools))))} for me.")
    (page,) = Lesson(renderer, Case([request])).examples

    def answer() -> list[float]:
        return [round(value, 3) for value in logits_at_probes(student.network, renderer, page)[-1].tolist()]

    with student.adapter.disable_adapter():
        base = answer()
    return Fingerprint(tokens=page.tokens, logits=answer(), base=base)


@contextmanager
def open_blend(project: Project, settings: GrpoSettings) -> Iterator[Blend]:
    with ExitStack() as stack:
        ruler = None
        if project.settings.judge and RUBRICS.keys() & (settings.rewards | settings.late_rewards):
            judge = Judge(project.settings.judge, "RULER")
            ruler = stack.enter_context(closing(Ruler(judge, project.catalog, Judgements(project.database))))
        yield Blend(settings, project.home, ruler)
