"""`oncue learn`: train, calibrate, publish, gate, and promote or start a canary. Only its last step changes serving."""

import gc
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from oncue.core.errors import Conflict, Damaged, OncueError, Unavailable
from oncue.learner import gate
from oncue.learner.live.experience import Experience
from oncue.learner.plan import Plan
from oncue.learner.progress import Progress
from oncue.learner.team import Team
from oncue.learner.training import Course, train
from oncue.learner.workers import Report
from oncue.runtime import canary
from oncue.runtime.loading import manifest_of
from oncue.runtime.notes import ADVANTAGES
from oncue.storage.database import stamp
from oncue.storage.erasure import expire
from oncue.storage.jobs import Ending, Job
from oncue.storage.project import Project

_LIVE = timedelta(hours=24)  # with no verdict or call for this long, there is no traffic to try a canary on
_SAVE_SECONDS = 2
_KEPT_REJECTS = 10


def learn(project: Project, report: Report, *, from_scratch: bool = False) -> Job | None:
    """None in a process that only helps to train. A failure is recorded, and then raised."""
    # oneDNN keeps a compiled kernel for each shape that it meets, and in training shapes seldom repeat.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "128")
    team = Team(project.settings.model)
    if not team.leads:
        if course := team.hear():
            train(project, course, project.run, Progress(), team)
        return None
    with team.leading(), project.database.claim("learn"), _recorded(project) as job:
        job.status, job.reason = _cycle(project, job, _progress(project, job, report), team, from_scratch)
    return job


@contextmanager
def _recorded(project: Project) -> Iterator[Job]:
    job = project.jobs.begin()
    job.status, job.started_at = "running", datetime.now(UTC)
    project.jobs.save(job)
    try:
        yield job
    except BaseException as error:  # only our own messages are sure to quote no conversation
        job.status, job.reason = "failed", str(error) if isinstance(error, OncueError) else type(error).__name__
        job.reason = "it was interrupted" if isinstance(error, KeyboardInterrupt) else job.reason
        raise
    finally:
        job.ended_at = datetime.now(UTC)
        project.jobs.save(job)


def _progress(project: Project, job: Job, report: Report) -> Progress:
    saved = 0.0

    def tell(stage: str, done: float, remark: str) -> None:
        nonlocal saved
        job.stage, job.done, job.curves = stage, round(done, 3), progress.curves()
        if time.monotonic() - saved > _SAVE_SECONDS:
            with suppress(Unavailable):  # an hour of training does not end for want of a progress bar
                project.jobs.save(job)
            saved = time.monotonic()
        report(stage, done, remark)

    return (progress := Progress(tell))


def _cycle(project: Project, job: Job, progress: Progress, team: Team, from_scratch: bool) -> tuple[Ending, str]:
    expire(project)
    canary.watch(project)
    rollout, run = project.adapters.rollout(), project.run
    job.incumbent, seen = (rollout.version or None, rollout.id) if rollout else (None, 0)
    if rollout and rollout.canary:
        job.version = rollout.canary
        return "in canary", "it is still on trial, so nothing new was trained"
    plan, experience = _plan(project, run, from_scratch)
    job.data = experience.summary(plan.splits["train"] if plan.fresh is None else plan.fresh)
    job.data |= {"parent": plan.parent, "untaught": plan.untaught}
    needed = plan.settings.live.min_conversations
    latest = next((earlier.version for earlier in project.jobs.latest(1, trained=True)), job.incumbent)
    if (
        not from_scratch
        and (last := Plan.of(project, latest))
        and last.recipe == plan.recipe
        and not plan.has_news_for(last)
    ):
        job.data["fresh"] = len(plan.changed_since(last))
        return "too little signal", f"{job.data['fresh']} of the {needed} conversations that it waits for are new"
    if project.settings.prompted and not job.incumbent and not from_scratch and job.data["fresh"] < needed:
        return "too little signal", f"the prompted policy serves until there are {needed} conversations to learn from"
    run.mkdir(mode=0o700, exist_ok=True)
    plan.save(run)
    project.annotations.put(ADVANTAGES, experience.advantages)
    published = run / f"{plan.digest}.version"
    if not published.exists() or published.read_text() not in project.adapters.versions():
        course = Course(plan, experience.cases("train", None if plan.fresh is None else {*plan.fresh}))
        with _gpu(project):
            team.tell(course)
            try:
                draft = train(project, course, run, progress, team, experience.cases("calibration"))
            except Damaged as error:
                raise Damaged(f"{error} `oncue learn --from-scratch` needs no earlier adapter.") from None
            gc.collect()  # the trained model sits in reference cycles, and another is about to be loaded
            team.release_memory()
        published.write_text(project.adapters.publish(draft))
    job.version = published.read_text()
    ending = _judge(project, job, plan, experience, seen, progress.report)
    shutil.rmtree(run)
    project.adapters.discard([str(old.version) for old in project.jobs.latest(100, status="rejected")[_KEPT_REJECTS:]])
    return ending


def _plan(project: Project, run: Path, from_scratch: bool) -> tuple[Plan, Experience]:
    """An interrupted run goes on with its own conversations, unless any of them has been erased or withheld."""
    plan = Plan.draw_up(project, experience := Experience(project), from_scratch=from_scratch)
    if (earlier := Plan.load(run)) and any(run.glob("*.pt")) and (resumed := earlier.resumed(plan)):
        then = Experience(project, earlier.splits)
        if then.members["train"].keys() == earlier.splits["train"].keys():
            return resumed, then
    shutil.rmtree(run, ignore_errors=True)
    return plan, experience


def _gpu(project: Project) -> AbstractContextManager[None]:
    if not (vllm := project.settings.vllm) or not vllm.sleep:
        return nullcontext()
    from oncue.agent.vllm.sleep import asleep

    return asleep(vllm)


def _judge(
    project: Project, job: Job, plan: Plan, experience: Experience, seen: int, report: Report
) -> tuple[Ending, str]:
    version = str(job.version)
    provenance = manifest_of(project, version).provenance
    job.data |= {stage: provenance[stage] for stage in ("grpo", "faca") if stage in provenance}
    if (grpo := provenance.get("grpo")) and grpo["opportunities"] and not grpo["groups_that_acted"]:
        job.gate = {}
        return "too little signal", "there was no signal, since every sampled decision was to wait"
    cases, prompted = experience.cases("gate"), project.settings.prompted
    if not plan.simulation:
        form = prompted.form if prompted and not job.incumbent and job.data["live"] else None
        found = gate.on_logs(project, cases, version, job.incumbent, report, form)
    else:  # imported logs are what FACA set out to improve on
        found = gate.in_simulation(project, version, job.incumbent, report)
        if "gain" in found.figures and (served := [case for case in cases if case.served]):
            found = gate.either(found, gate.on_logs(project, served, version, job.incumbent, report))
    passed, reason, figures, _ = found
    job.gate = figures
    if not passed:
        return "rejected", reason
    tried = "gain" in figures and project.settings.canary.share and project.suggestions.any_traffic(stamp() - _LIVE)
    try:
        (project.adapters.start_canary if tried else project.adapters.promote)(version, reason, after=seen)
    except Conflict:
        return "rejected", "the incumbent was changed while it was being trained"
    return "in canary" if tried else "promoted", reason
