"""Simulated customers for the demo, with a stand-in operator who rejects what the visitor has been rejecting."""

import asyncio
from collections import Counter
from itertools import count
from secrets import randbelow

from fastapi import APIRouter, Request
from pydantic import BaseModel

from oncue.core.access import Caller, Role
from oncue.core.errors import Conflict
from oncue.core.trail import ACCEPTED
from oncue.demo.conversations import conversation
from oncue.learner.importing.transcript import Transcript
from oncue.learner.scoring.replay import turns
from oncue.runtime.assembly import Runtime
from oncue.runtime.deciding import Decider
from oncue.runtime.journal import Durable
from oncue.runtime.turns import Conversations
from oncue.tools.toolbox import Toolbox

_OPERATOR = Caller("simulated operator", frozenset({Role.BACKEND, Role.APPROVE}))
_WITH_THE_TOOL, _WITHOUT = 14, 26


class Traffic(BaseModel):
    conversations: int
    rejected: list[str]


def routes(runtime: Runtime) -> APIRouter:
    router, project = APIRouter(), runtime.project

    async def visit(desk: Conversations, transcript: Transcript, disliked: set[str]) -> None:
        for turn, calls in turns(transcript.events()):
            if disliked & {call.tool for call in calls}:
                break
            state = await desk.post(_OPERATOR, transcript.name(), turn.model_copy(update={"learn": True}))
            if card := next((a for a in state.actions if a.status == "ready" and a.tool in disliked), None):
                await desk.reject(_OPERATOR, transcript.name(), card.id, None, cause="wrong_tool")
                break
        for left in (await desk.get(_OPERATOR, transcript.name())).actions:
            if left.status == "ready":  # or it would wait in the visitor's inbox
                await desk.reject(_OPERATOR, transcript.name(), left.id, None, cause="too_early")
        await desk.ledger.drop(transcript.name())

    @router.post("/v1/demo/traffic")
    async def add_traffic(request: Request) -> Traffic:
        request.user.need(Role.ADMIN)
        balance = Counter[str]()
        for one in await asyncio.to_thread(project.suggestions.latest, 2000):
            if one.by not in (None, _OPERATOR.name):
                balance[one.tool] += one.refuses_tool - (one.fate in ACCEPTED)
        if not (disliked := set(+balance)):
            raise Conflict("Reject a suggestion first, as the wrong tool. The simulated operator follows your lead.")
        # The shop's own tools know nothing of these customers' orders, so their calls are reported and not run.
        decider = Decider(runtime.serving, Toolbox.of(runtime.toolbox.catalog), None, project.settings.serve, False)
        desk, transcripts = Conversations(Durable(project.log), decider), _customers(disliked)
        await asyncio.gather(*(visit(desk, transcript, disliked) for transcript in transcripts))
        return Traffic(conversations=len(transcripts), rejected=sorted(disliked))

    return router


def _customers(disliked: set[str]) -> list[Transcript]:
    wanted, found = Counter(dict.fromkeys(disliked, _WITH_THE_TOOL) | {"": _WITHOUT}), []
    for number in count(10**6 + randbelow(10**9)):
        transcript = Transcript.of(conversation(number) | {"id": f"simulated-{number}"})
        called = (call.function.name for message in transcript.messages for call in message.tool_calls or [])
        if wanted[kind := next((tool for tool in called if tool in disliked), "")] > 0:
            wanted[kind] -= 1
            found.append(transcript)
        if not wanted.total():
            break
    return found
