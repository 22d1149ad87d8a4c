"""Learning runs: those that were asked for, the one under way, and the reports of those that have ended."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import insert, select, update

from oncue.storage.database import Database
from oncue.storage.tables import jobs

Ending = Literal["promoted", "in canary", "rejected", "too little signal", "failed"]


class Job(BaseModel):
    """These are stored: a field may be added with a default, never changed or removed."""

    id: int = 0
    status: Literal["queued", "running"] | Ending = "queued"
    asked_by: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    stage: str = ""
    done: float = Field(0, description="The share of that stage.")
    version: str | None = None
    incumbent: str | None = None
    reason: str = ""
    data: dict[str, Any] = Field({}, description="What it learned from.")
    gate: dict[str, Any] | None = None
    curves: dict[str, list[tuple[float, float]]] = Field({}, description="Each value, by the share of its stage.")


class Jobs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def queue(self, by: str) -> Job:
        """One that is waiting already serves for both."""
        return self._queued_or(Job(asked_by=by))

    def begin(self) -> Job:
        """Take the waiting one, or a new one."""
        self.fail_running("it was interrupted")
        return self._queued_or(Job())

    def fail_running(self, reason: str) -> None:
        """The caller holds the lock, so any that is running has crashed."""
        for job in self.latest(status="running"):
            self.fail(job, reason)

    def fail(self, job: Job, reason: str) -> None:
        job.status, job.reason = "failed", reason
        self.save(job)

    def save(self, job: Job) -> None:
        with self._database.writing() as connection:
            connection.execute(
                update(jobs).where(jobs.c.id == job.id).values(status=job.status, body=job.model_dump_json())
            )

    def latest(self, limit: int = 30, *, status: str | None = None, trained: bool = False) -> list[Job]:
        query = select(jobs).order_by(jobs.c.id.desc())
        query = query.where(jobs.c.status == status) if status else query
        query = query.where(jobs.c.body.contains('"gate":{')) if trained else query
        with self._database.reading() as connection:
            return [_read(row.id, row.body) for row in connection.execute(query.limit(limit))]

    def _queued_or(self, new: Job) -> Job:
        with self._database.writing() as connection:
            if row := connection.execute(select(jobs).where(jobs.c.status == "queued").limit(1)).first():
                return _read(row.id, row.body)
            made = insert(jobs).values(status="queued", body=new.model_dump_json()).returning(jobs.c.id)
            return new.model_copy(update={"id": connection.scalar(made)})


def _read(id: int, body: str) -> Job:
    return Job.model_validate_json(body).model_copy(update={"id": id})
