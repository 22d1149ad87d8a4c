"""Routes for those who operate the server: health, metrics and the pause switch."""

from contextlib import suppress

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, Gauge, generate_latest
from pydantic import BaseModel, StrictBool

from oncue.core.access import Role
from oncue.core.errors import Unavailable
from oncue.runtime.assembly import Runtime

_UNKNOWN = Gauge("oncue_unknown_outcomes", "Writes that a person has yet to settle, up to 100.")
_FAILED = Gauge("oncue_learning_failed", "1 if the latest learning run to end failed.")


class Automation(BaseModel):
    paused: StrictBool


def routes(runtime: Runtime) -> APIRouter:
    router, project, serving = APIRouter(), runtime.project, runtime.serving

    @router.get("/healthz", openapi_extra={"security": []})
    async def health() -> dict[str, str]:
        """The process is alive."""
        return {"status": "ok"}

    @router.get("/readyz", openapi_extra={"security": []})
    def readiness() -> dict[str, str | None]:
        """Messages can be stored, and if an adapter has been promoted, a policy is loaded. It names the adapter."""
        project.log.check()
        serving.check(project)
        return {"status": "ready", "policy": serving.policy.version if serving.policy else None}

    @router.get("/metrics", response_class=Response)
    def metrics(request: Request) -> Response:
        """Prometheus metrics."""
        request.user.need(Role.METRICS, Role.BACKEND)
        with suppress(Unavailable):  # the other figures matter most just when the database is down
            _UNKNOWN.set(len(project.suggestions.waiting("unknown", None, 100)))
            _FAILED.set(
                [job.status for job in project.jobs.latest(3) if job.status not in ("queued", "running")][:1]
                == ["failed"]
            )
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    @router.get("/v1/automation")
    def get_automation() -> Automation:
        return Automation(paused=project.pause.is_on())

    @router.put("/v1/automation")
    def set_automation(automation: Automation, request: Request) -> Automation:
        """While paused, tools in `auto` mode only suggest."""
        request.user.need(Role.ADMIN)
        project.pause.turn(on=automation.paused)
        return automation

    return router
