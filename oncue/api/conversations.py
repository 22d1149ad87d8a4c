"""The routes under `/v1/conversations`."""

from typing import Annotated

from fastapi import APIRouter, Header, Path, Request
from pydantic import BaseModel, ConfigDict, Field

from oncue.api.problems import MEDIA_TYPE, Problem
from oncue.core.messages import JsonObject
from oncue.runtime.state import FullState, State
from oncue.runtime.turns import Conversations, Turn

Id = Annotated[str, Path(max_length=200)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Approval(Body):
    revision: int = Field(description="The revision that the person saw.")
    arguments: JsonObject | None = Field(None, description="All of the arguments, if the person edited any.")


class Refusal(Body):
    reason: str | None = Field(None, max_length=2000)


class Outcome(Body):
    score: float = Field(ge=0, le=1)


def routes(runtime: Conversations) -> APIRouter:
    failure = {"description": "Problem details", "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}}
    router = APIRouter(prefix="/v1/conversations/{id}", responses={"4XX": failure, "5XX": failure})

    @router.post("/messages")
    async def post_messages(
        id: Id, turn: Turn, idempotency_key: Annotated[str | None, Header(max_length=255)] = None
    ) -> State:
        """Store new messages and decide. The first call creates the conversation."""
        return await runtime.post(id, turn, idempotency_key)

    @router.get("")
    async def get_conversation(id: Id) -> FullState:
        return await runtime.get(id)

    @router.delete("", status_code=204)
    async def erase_conversation(id: Id) -> None:
        await runtime.erase(id)

    @router.post("/actions/{action}/approve")
    async def approve(id: Id, action: Id, approval: Approval, request: Request) -> State:
        """The action becomes `running`. Make the call, then report its result in a `tool` message."""
        return await runtime.approve(id, action, approval.revision, approval.arguments, request.user)

    @router.post("/actions/{action}/reject")
    async def reject(id: Id, action: Id, request: Request, refusal: Refusal | None = None) -> State:
        """The same call is not proposed again in this conversation."""
        return await runtime.reject(id, action, refusal.reason if refusal else None, request.user)

    @router.post("/outcome")
    async def post_outcome(id: Id, outcome: Outcome) -> State:
        """Say how well the conversation ended. A later score replaces an earlier one."""
        return await runtime.score(id, outcome.score)

    return router
