"""What callers can do to a conversation. HTTP, MCP and replay all come through here."""

import asyncio
import hashlib
import json
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool

from oncue.core import events
from oncue.core.access import Caller, Role
from oncue.core.errors import Conflict, Forbidden
from oncue.core.messages import Arguments, JsonObject, Message, Moment, Name
from oncue.runtime.deciding import Decider
from oncue.runtime.dispatch import Dispatcher
from oncue.runtime.ledger import Draft, Edit, Ledger, now, seen_by
from oncue.runtime.state import FullState, State
from oncue.storage.log import EventLog, Receipt


class Turn(BaseModel):
    model_config = ConfigDict(extra="forbid")

    messages: list[Message] = Field(description="OpenAI chat messages, new ones only. Empty asks for a fresh decision.")
    at: Moment | None = Field(None, description="When they were written. Dates count from it, in its time zone.")
    context: JsonObject | None = Field(None, description="Trusted facts about the conversation, merged into it.")
    learn: StrictBool = Field(True, description="False keeps the whole conversation out of learning, for good.")
    customer: Name | None = Field(None, description="Read on the first request. Keeps a customer in one data split.")


class Conversations:
    def __init__(self, log: EventLog, decider: Decider) -> None:
        self.ledger, self.decider = Ledger(log), decider
        self.dispatcher = Dispatcher(self.ledger, decider)

    async def post(self, caller: Caller, conversation: str, turn: Turn, key: str | None = None) -> State:
        caller.need(Role.CHAT, Role.BACKEND)
        if turn.context and not caller.trusted:
            raise Forbidden("Setting context needs a key with the backend role.")
        receipt = Receipt(key, _digest(turn)) if key else None

        async def edit(draft: Draft) -> None:
            at = turn.at or now()
            if not draft.graph.length:
                draft.add(events.Opened(at=at, by=caller.name))
            elif seen_by(caller, draft.graph) and receipt and await self._is_retry(conversation, receipt):
                return
            draft.customer, draft.learn, draft.receipt = turn.customer, turn.learn, receipt
            if turn.context:
                draft.add(events.ContextSet(at=at, values=turn.context))
            draft.add(*(events.Posted(at=at, message=message, trusted=caller.trusted) for message in turn.messages))
            await self.decider.decide(draft, at)

        return await self._change(conversation, edit)

    async def approve(
        self, caller: Caller, conversation: str, action: str, revision: int, arguments: Arguments | None = None
    ) -> State:
        caller.need(Role.APPROVE)

        async def edit(draft: Draft) -> None:
            seen_by(caller, draft.graph)
            self.decider.approve(draft, action, revision, arguments, caller.name)

        return await self._change(conversation, edit)

    async def reject(self, caller: Caller, conversation: str, action: str, reason: str | None) -> State:
        async def edit(draft: Draft) -> None:
            event = events.Rejected(at=now(), action=action, reason=reason, by=caller.name)
            if objection := seen_by(caller, draft.graph).objection(event):
                raise objection
            draft.add(event)

        return await self._change(conversation, edit)

    async def settle(
        self, caller: Caller, conversation: str, action: str, status: Literal["done", "failed"], result: str
    ) -> State:
        caller.need(Role.APPROVE)

        async def edit(draft: Draft) -> None:
            if (current := seen_by(caller, draft.graph).shown(action).status) != "unknown":
                raise Conflict(f"Only an unknown outcome can be settled, and this action is {current}.")
            draft.add(events.Finished(at=now(), action=action, status=status, result=result, by=caller.name))
            await self.decider.decide(draft, now())

        return await self._change(conversation, edit)

    async def score(self, caller: Caller, conversation: str, score: float) -> State:
        async def edit(draft: Draft) -> None:
            seen_by(caller, draft.graph)
            draft.add(events.Scored(at=now(), score=score))

        return await self._change(conversation, edit)

    async def get(self, caller: Caller, conversation: str) -> FullState:
        graph = seen_by(caller, await self.ledger.read(conversation))
        messages = [message.model_dump(exclude_unset=True) for message in graph.messages]
        context = graph.context if caller.trusted else None
        return FullState.of(graph, shadow=self.decider.shadow, context=context, messages=messages)

    async def erase(self, caller: Caller, conversation: str) -> None:
        caller.need(Role.BACKEND)
        await self.ledger.erase(conversation)
        if policy := self.decider.serving.policy:
            policy.engine.forget(conversation)

    async def _change(self, conversation: str, edit: Edit) -> State:
        """If the change queued calls, give them a moment, so that a quick result is in the answer."""
        graph = await self.ledger.change(conversation, edit)
        if self.dispatcher.start(graph):
            await self.dispatcher.wait(conversation, self.decider.settings.wait_seconds)
            graph = await self.ledger.read(conversation)
        return State.of(graph, shadow=self.decider.shadow)

    async def _is_retry(self, conversation: str, receipt: Receipt) -> bool:
        stored = await asyncio.to_thread(self.ledger.log.digest, conversation, receipt.key)
        if stored not in (None, receipt.digest):
            raise Conflict("This Idempotency-Key was already used in this conversation, for a different request.")
        return stored is not None


def _digest(turn: Turn) -> str:
    """Without `at`, which a client may well stamp afresh on a retry."""
    return hashlib.sha256(json.dumps(turn.model_dump(exclude={"at"}), sort_keys=True).encode()).hexdigest()
