"""The routes under `/v1/conversations`."""

from collections.abc import AsyncIterator
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel, ConfigDict, Field

from oncue.api.door import Keyring
from oncue.core.events import Cause
from oncue.core.messages import ID_PATTERN, JsonObject
from oncue.runtime.assembly import Runtime
from oncue.runtime.feed import Feed, Feeds
from oncue.runtime.state import FullState, State
from oncue.runtime.turns import Turn

Id = Annotated[str, Path(max_length=200, pattern=ID_PATTERN)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Approval(Body):
    revision: int = Field(description="The revision that the person saw.")
    arguments: JsonObject | None = Field(None, description="All of the arguments, if the person edited any.")


class Refusal(Body):
    reason: str | None = Field(None, max_length=2000)
    cause: Cause | None = None
    revision: int | None = Field(None, description="If given, a card that has changed since is not rejected.")


class Outcome(Body):
    score: float = Field(ge=0, le=1)


class Settlement(Body):
    status: Literal["done", "failed"]
    result: str = Field("", max_length=65536)


def routes(runtime: Runtime, keyring: Keyring) -> APIRouter:
    conversations, feeds = runtime.conversations, Feeds(runtime.conversations.ledger)
    router = APIRouter(prefix="/v1/conversations/{id}")

    @router.post("/messages")
    async def post_messages(
        id: Id, turn: Turn, request: Request, idempotency_key: Annotated[str | None, Header(max_length=255)] = None
    ) -> State:
        """Store new messages and decide. The first call creates the conversation."""
        return await conversations.post(request.user, id, turn, idempotency_key)

    @router.get("")
    async def get_conversation(id: Id, request: Request) -> FullState:
        return await conversations.get(request.user, id)

    @router.delete("", status_code=204)
    async def erase_conversation(id: Id, request: Request, response: Response) -> None:
        """The header `Oncue-Adapters` lists the adapters that learned from it."""
        response.headers["Oncue-Adapters"] = ", ".join(await runtime.erase(request.user, id))

    @router.post("/actions/{action}/approve")
    async def approve(id: Id, action: Id, approval: Approval, request: Request) -> State:
        """Oncue makes the call if it can. Otherwise make it yourself, and report its result in a `tool` message."""
        return await conversations.approve(request.user, id, action, approval.revision, approval.arguments)

    @router.post("/actions/{action}/reject")
    async def reject(id: Id, action: Id, request: Request, refusal: Refusal | None = None) -> State:
        """Unless it was only too early, the same call is not proposed again in this conversation."""
        refusal = refusal or Refusal()
        return await conversations.reject(request.user, id, action, refusal.reason, refusal.revision, refusal.cause)

    @router.post("/actions/{action}/seen")
    async def see(id: Id, action: Id, request: Request) -> State:
        """Say that a person has had the card in front of them. Only then does letting it lapse count against it."""
        return await conversations.see(request.user, id, action)

    @router.post("/actions/{action}/undo")
    async def undo(id: Id, action: Id, request: Request) -> State:
        """Say that a person has reversed the call. Oncue itself reverses nothing."""
        return await conversations.undo(request.user, id, action)

    @router.post("/actions/{action}/settle")
    async def settle(id: Id, action: Id, settlement: Settlement, request: Request) -> State:
        """Say how a call ended whose outcome is `unknown`, or was never reported."""
        return await conversations.settle(request.user, id, action, settlement.status, settlement.result)

    async def open_feed(
        id: Id,
        request: Request,
        after: Annotated[int, Query(ge=0)] = 0,
        last_event_id: Annotated[int | None, Header(ge=0)] = None,
    ) -> AsyncIterator[Feed]:
        """A dependency, since FastAPI does not close a route's own generator when its reader leaves."""
        async with feeds.open(request.user, id, last_event_id or after) as feed:
            yield feed

    @router.get("/events", response_class=EventSourceResponse)
    async def stream_events(
        request: Request, feed: Annotated[Feed, Depends(open_feed)]
    ) -> AsyncIterator[ServerSentEvent]:
        """Messages, decisions and changed actions, from the start or after the given event id."""
        async for updates in feed:
            if not await keyring.identify(request.headers):
                return
            for kind, data, position in updates:
                yield ServerSentEvent(event=kind, data=data, id=str(position) if position else None)

    @router.post("/outcome")
    async def post_outcome(id: Id, outcome: Outcome, request: Request) -> State:
        """Say how well the conversation ended. A later score replaces an earlier one."""
        return await conversations.score(request.user, id, outcome.score)

    return router
