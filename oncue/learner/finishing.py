"""From a trained student to an adapter's folder: the second opinion, calibration and the manifest."""

import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from oncue.agent.encoder import Encoder
from oncue.agent.manifest import Fingerprint, Manifest
from oncue.agent.phrases import Phrases
from oncue.agent.prompt import Renderer, words
from oncue.agent.timing import Calibration
from oncue.core.facts import Speech
from oncue.learner.calibration import (
    Observed,
    calibrate,
    can_calibrate,
    lead_of,
    logits_at_probes,
    observe,
    with_second,
)
from oncue.learner.cases import Case
from oncue.learner.lessons.curriculum import Curriculum
from oncue.learner.lessons.lesson import Lesson
from oncue.learner.plan import Plan
from oncue.learner.second_opinion.encoders import fetch_encoder
from oncue.learner.second_opinion.phrase_training import train_phrases
from oncue.learner.student import Student
from oncue.learner.workers import Report
from oncue.storage.project import Project

LIKELIER = Calibration(ready=0.5, soon_weight=0, one_at_a_time=True)
"""After FACA, logged calls are no guide to a threshold. It calls when that is its likelier choice."""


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
        seen = with_second(phrases, observe_all(student, renderer, yardstick.held_out, partial(report, "Calibrating")))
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


def observe_all(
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
