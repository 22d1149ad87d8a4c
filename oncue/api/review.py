"""Routes across conversations, for those who approve and review: the inbox, search, timelines and corrections."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request
from fastapi.sse import EventSourceResponse
from pydantic import BaseModel, Field

from oncue.agent.labels import Mark
from oncue.agent.reactions import Kind, Reader
from oncue.api.conversations import Body, Id
from oncue.api.door import Keyring
from oncue.core.access import Caller, Role
from oncue.core.messages import ID_PATTERN
from oncue.core.trail import Suggestion
from oncue.runtime import timeline
from oncue.runtime.assembly import Runtime
from oncue.runtime.ledger import INBOX
from oncue.runtime.state import seen_by
from oncue.storage.search import Page, Search, search
from oncue.storage.suggestions import Place, Waiting

_CARDS = 50
_POLL_SECONDS = 1  # for commits by other processes
_PAUSE_SECONDS = 0.05


class Card(Suggestion):
    conversation: str
    created_at: datetime


class Inbox(BaseModel):
    ready: list[Card] = Field(description="The latest 50, oldest first.")
    unknown: list[Card]
    older: str | None = Field(description="If there may be more: the `before` that gives them.")


class Among(Body):
    conversations: list[Annotated[str, Field(pattern=ID_PATTERN)]] = Field(max_length=_CARDS)


class Windows(Body):
    turns: int = Field(description="The `length` of the timeline that the reviewer saw.")
    replaces: list[Mark] | None = Field(None, description="The windows that they saw. If those have changed: 409.")
    windows: list[Mark] = Field(max_length=5000, description="All of them: a call that is given none was not wanted.")


class Correction(Body):
    kind: Kind


def routes(runtime: Runtime, keyring: Keyring) -> APIRouter:
    router, project, ledger, read = APIRouter(prefix="/v1"), runtime.project, runtime.conversations.ledger, Reader()

    def cards(caller: Caller, found: list[Waiting]) -> list[Card]:
        for _, _, one in () if caller.is_staff else found:
            one.arguments = {name: value for name, value in one.arguments.items() if name not in one.bound}
        return [
            Card(**vars(one), conversation=id, created_at=at.replace(tzinfo=UTC)) for id, at, one in reversed(found)
        ]

    @router.get("/inbox")
    def get_inbox(request: Request, before: Place | None = None) -> Inbox:
        """Actions that wait for a person, in all the conversations that the key may see."""
        owner = request.user.confined_to
        ready = project.suggestions.waiting("ready", owner, _CARDS, before=before)
        return Inbox(
            ready=cards(request.user, ready),
            unknown=cards(request.user, project.suggestions.waiting("unknown", owner, _CARDS)),
            older=ready[-1].place if len(ready) == _CARDS else None,
        )

    @router.post("/inbox/lookup")
    def look_up_cards(body: Among, request: Request) -> list[Card]:
        """The ready actions of these conversations, however far back in the inbox they are. It changes nothing."""
        owner = request.user.confined_to
        return cards(request.user, project.suggestions.waiting("ready", owner, None, among=body.conversations))

    @router.get("/inbox/events", response_class=EventSourceResponse)
    async def stream_inbox(request: Request, before: Place | None = None) -> AsyncIterator[Inbox]:
        """The inbox, and then the whole of it again whenever it changes."""
        last = None
        while not ledger.closing and await keyring.identify(request.headers):
            signal = ledger.next_change(INBOX)
            if (found := await asyncio.to_thread(get_inbox, request, before)) != last:
                yield (last := found)
            await asyncio.sleep(_PAUSE_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(signal.wait(), _POLL_SECONDS)

    @router.get("/conversations")
    def find_conversations(query: Annotated[Search, Query()], request: Request) -> Page:
        return search(project.database, query, request.user.confined_to)

    @router.get("/conversations/{id}/timeline")
    def get_timeline(id: Id, request: Request, first: Annotated[int, Query(ge=1, le=10**6)] = 1) -> timeline.Timeline:
        """100 turns, with each one's probabilities, windows, calls, reactions and credit."""
        request.user.need_overview()
        graph, decided = timeline.decisions(id, project.log.read(id))
        return timeline.timeline(project, runtime.toolbox.catalog, seen_by(request.user, graph), decided, read, first)

    @router.put("/conversations/{id}/windows", status_code=204)
    def correct_windows(id: Id, body: Windows, request: Request) -> None:
        """The learner uses these in place of the rule's."""
        request.user.need_overview(Role.APPROVE)
        graph = seen_by(request.user, project.log.graph(id))
        timeline.correct_windows(project, runtime.toolbox.catalog, graph, body.turns, body.windows, body.replaces)

    @router.put("/conversations/{id}/reactions/{segment}", status_code=204)
    def correct_reaction(id: Id, segment: Annotated[int, Path(ge=0)], body: Correction, request: Request) -> None:
        """The learner uses this in place of the reader's."""
        request.user.need_overview(Role.APPROVE)
        timeline.correct_reaction(project, seen_by(request.user, project.log.graph(id)), segment, body.kind)

    return router
