"""The adapters of a project, as an operator wants to see them."""

from typing import Any, Literal

from pydantic import BaseModel

from oncue.agent.manifest import Manifest
from oncue.storage.jobs import Job
from oncue.storage.lineage import Origin
from oncue.storage.project import Project

_JOBS = 500


class Adapter(BaseModel):
    version: str
    state: Literal["active", "canary", "rolled back", "retired", "not promoted"]
    parent: str | None
    tool_f1: float | None  # at its gate
    exact_f1: float | None


def adapters(project: Project) -> list[Adapter]:
    """Latest first."""
    states: dict[str, Any] = {}
    serving: set[str] = set()
    for change in reversed(project.adapters.history()):
        now = {change.version: "active"} | ({change.canary: "canary"} if change.canary else {})
        states |= dict.fromkeys(serving, "rolled back" if change.kind == "rolled_back" else "retired") | now
        serving = set(now)
    jobs, found = _jobs(project), []
    for version in reversed(project.adapters.versions()):
        job = jobs.get(version, Job())
        scores = {name: (job.gate or {}).get("candidate", {}).get(name) for name in ("tool_f1", "exact_f1")}
        state = states.get(version, "not promoted")
        found.append(Adapter(version=version, state=state, parent=job.data.get("parent"), **scores))
    return found


def details(project: Project, version: str) -> dict[str, Any]:
    manifest = Manifest.load(folder := project.adapters.folder(version))
    job, origin = _jobs(project).get(version, Job()), Origin.of(folder)
    learned = origin.learned if origin else []
    return {
        **next(one for one in adapters(project) if one.version == version).model_dump(),
        **manifest.model_dump(include={"parent", "base_model", "base_revision", "calibration", "provenance"}),
        "data": job.data | {"since_erased": len(learned) - project.log.count(learned)},
        "settings": origin and origin.settings,
        "verdict": job.reason,
        "gate": job.gate,
    }


def _jobs(project: Project) -> dict[str | None, Job]:
    return {job.version: job for job in project.jobs.latest(_JOBS, trained=True)}
