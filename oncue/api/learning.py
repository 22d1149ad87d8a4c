"""Routes for following and steering what Oncue learns: tools' figures, runs, adapters and the canary."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request
from pydantic import BaseModel, Field

from oncue.agent.timing import Calibration
from oncue.api.conversations import Body
from oncue.core.access import Role
from oncue.core.errors import Conflict, Damaged, InvalidInput, NotFound
from oncue.core.settings import Mode
from oncue.runtime import canary, overview
from oncue.runtime.assembly import Runtime
from oncue.runtime.tool_figures import Alternative, ToolFigures, alternatives, tool_figures
from oncue.storage.adapters import Rollout
from oncue.storage.jobs import Job

_CHANGES = 20


class ToolInfo(BaseModel):
    name: str
    description: str
    mode: Mode
    muted: bool = Field(description="The adapter does not suggest it, since people took to rejecting it.")
    parameters: dict[str, dict[str, Any]]
    required: list[str]
    bound: list[str] = Field(description="Parameters that come from the conversation's context.")


class Learning(BaseModel):
    serving: str | None = Field(description="The adapter that this process has loaded.")
    fault: str | None
    runs: list[Job]
    adapters: list[overview.Adapter]
    changes: list[Rollout]
    canary: canary.Comparison | None


class Rollback(Body):
    after: int | None = Field(None, description="The id of the latest change that the person saw.")


def routes(runtime: Runtime) -> APIRouter:
    router, project, serving, toolbox = APIRouter(prefix="/v1"), runtime.project, runtime.serving, runtime.toolbox

    def calibration() -> Calibration:
        return serving.policy.calibration if serving.policy else Calibration()

    @router.get("/tools")
    async def list_tools(request: Request) -> list[ToolInfo]:
        request.user.need(Role.APPROVE, Role.BACKEND)
        return [
            ToolInfo(
                name=name,
                description=tool.description,
                mode=toolbox.rule(name).mode,
                muted=name in calibration().muted,
                parameters=tool.parameters,
                required=sorted(tool.required),
                bound=list(toolbox.rule(name).bind),
            )
            for name, tool in toolbox.catalog.items()
        ]

    @router.get("/tools/figures")
    def get_figures(request: Request) -> dict[str, ToolFigures]:
        """From the latest 20,000 suggestions and missed calls."""
        request.user.need_overview()
        return tool_figures(project.suggestions.outcomes())

    @router.get("/tools/thresholds")
    def get_thresholds(tool: Annotated[str, Query(max_length=200)], request: Request) -> list[Alternative]:
        """What other thresholds would have suggested in the latest conversations."""
        request.user.need_overview()
        if tool not in toolbox.offers:
            raise NotFound(f"There is no tool {tool!r}.")
        return alternatives(project, tool, calibration())

    @router.get("/learning")
    def get_learning(request: Request) -> Learning:
        request.user.need_overview()
        changes = project.adapters.history(_CHANGES)
        return Learning(
            serving=serving.policy.version if serving.policy else None,
            fault=serving.fault,
            runs=project.jobs.latest(),
            adapters=overview.adapters(project),
            changes=changes,
            canary=canary.compare(project, changes[0]) if changes and changes[0].canary else None,
        )

    @router.post("/learning/runs", status_code=202)
    def queue_run(request: Request) -> Job:
        """The next `oncue learn` takes it up. One with `--every` or `--on-request` does so at once."""
        request.user.need(Role.ADMIN)
        return project.jobs.queue(request.user.name)

    @router.post("/adapters/{version}/promote", status_code=204)
    async def promote(version: Annotated[str, Path(max_length=64)], request: Request) -> None:
        """Whatever the gate said, if it loads."""
        request.user.need(Role.ADMIN)
        try:
            await serving.promote(project, version, f"by {request.user.name}")
        except Damaged as error:
            raise InvalidInput(str(error)) from None

    @router.post("/adapters/rollback")
    async def roll_back(request: Request, body: Rollback | None = None) -> Rollout:
        """End the canary if there is one, and otherwise go back to the adapter before."""
        request.user.need(Role.ADMIN)
        try:
            return await serving.roll_back(project, f"by {request.user.name}", body.after if body else None)
        except Damaged as error:
            raise Conflict(f"{error} Promote another version instead.") from None

    return router
