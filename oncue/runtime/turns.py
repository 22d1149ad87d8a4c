"""What callers can do to a conversation. HTTP, MCP and replay all come through here."""

import hashlib
import json
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool

from oncue.core import events
from oncue.core.access import Caller, Role
from oncue.core.errors import Conflict, Forbidden, TooLarge
from oncue.core.graph import Graph
from oncue.core.messages import Arguments, JsonObject, Message, Moment, Name
from oncue.runtime.deciding import Decider
from oncue.runtime.dispatch import Dispatcher
from oncue.runtime.idling import IdleTimers
from oncue.runtime.journal import Journal
from oncue.runtime.ledger import Draft, Edit, Ledger, now
from oncue.runtime.state import FullState, State, as_seen_by, recent_actions, seen_by
from oncue.runtime.webhooks import Webhooks
from oncue.storage.log import Receipt

MOST_MESSAGES = 20_000
MOST_IN_A_TURN = 5000
LONGEST_MESSAGE = 1_000_000
MOST_CHARACTERS = 32_000_000


class Turn(BaseModel):
    model_config = ConfigDict(extra="forbid")

    messages: list[Message] = Field(
        max_length=MOST_IN_A_TURN, description="OpenAI chat messages, new ones only. Empty asks for a fresh decision."
    )
    at: Moment | None = Field(None, description="When they were written. Dates count from it, in its time zone.")
    context: JsonObject | None = Field(None, description="Trusted facts about the conversation, merged into it.")
    learn: StrictBool = Field(True, description="False keeps the whole conversation out of learning, for good.")
    customer: Name | None = Field(None, description="Read on the first request. Keeps a customer in one data split.")


class Conversations:
    def __init__(self, journal: Journal, decider: Decider, webhooks: Webhooks | None = None) -> None:
        self.ledger, self.decider = Ledger(journal, decider.serving.forget, webhooks), decider
        self._timers = IdleTimers(decider, self.change)
        self.dispatcher = Dispatcher(self.ledger, decider)

    async def post(self, caller: Caller, conversation: str, turn: Turn, key: str | None = None) -> State:
        receipt = Receipt(key, _digest(turn)) if key else None

        async def edit(draft: Draft) -> None:
            self.admit(caller, draft, turn)
            if not (receipt and await self._is_retry(conversation, receipt)):
                draft.receipt = receipt
                await self.hear(caller, draft, turn)

        return await self._change(caller, conversation, edit)

    def admit(self, caller: Caller, draft: Draft, turn: Turn) -> Graph:
        """Check that the caller may post this turn here, and open the conversation if it is new."""
        caller.need(Role.CHAT, Role.BACKEND)
        if turn.context and not caller.trusted:
            raise Forbidden("Setting context needs a key with the backend role.")
        if not draft.graph.length:
            draft.add(events.Opened(at=now(), by=caller.name))
        return seen_by(caller, draft.graph)

    async def hear(self, caller: Caller, draft: Draft, turn: Turn) -> None:
        at = turn.at or now()
        if len(draft.graph.messages) + len(turn.messages) > MOST_MESSAGES:
            raise TooLarge(f"A conversation holds {MOST_MESSAGES:,} messages at most. Start a new one.")
        if any(len(message.text) > LONGEST_MESSAGE for message in turn.messages):
            raise TooLarge(f"A message has {LONGEST_MESSAGE:,} characters at most.")
        if draft.graph.characters > MOST_CHARACTERS and (turn.messages or turn.context):
            raise TooLarge(f"This conversation is over {MOST_CHARACTERS:,} characters long. Start a new one.")
        draft.customer = turn.customer
        if draft.graph.learn and not turn.learn:
            draft.add(events.Withheld(at=now()))
        if turn.context:
            draft.add(events.ContextSet(at=at, values=turn.context))
        draft.add(*(events.Posted(at=at, message=message, trusted=caller.trusted) for message in turn.messages))
        await self.decider.decide(draft, at)
        if turn.messages:
            self._timers.restart(draft.graph)

    async def approve(
        self, caller: Caller, conversation: str, action: str, revision: int, arguments: Arguments | None = None
    ) -> State:
        caller.need(Role.APPROVE)

        async def catch_up(draft: Draft) -> None:
            """After an outage of the policy, no other request may come to clear the way."""
            if seen_by(caller, draft.graph).undecided and action in {one.id for one in draft.graph.open.values()}:
                await self.decider.decide(draft, now(), only_suggest=True)

        async def edit(draft: Draft) -> None:
            seen_by(caller, draft.graph)
            self.decider.approve(draft, action, revision, arguments, caller.name)

        await self.ledger.change(conversation, catch_up)
        return await self._change(caller, conversation, edit)

    async def reject(
        self,
        caller: Caller,
        conversation: str,
        action: str,
        reason: str | None,
        revision: int | None = None,
        cause: events.Cause | None = None,
    ) -> State:
        async def edit(draft: Draft) -> None:
            relayed = caller.is_model and revision is None  # a revision comes from a dialog that a person answered
            event = events.Rejected(
                at=now(), action=action, reason=reason, cause=cause, relayed=relayed, by=caller.name
            )
            if objection := seen_by(caller, draft.graph).objection(event):
                raise objection
            if revision not in (None, draft.graph.actions[action].revision):
                raise Conflict(f"Revision {revision} is stale: the action has changed since.")
            draft.add(event)

        return await self._change(caller, conversation, edit)

    async def see(self, caller: Caller, conversation: str, action: str) -> State:
        async def edit(draft: Draft) -> None:
            ready = seen_by(caller, draft.graph).shown(action).status == "ready"
            if ready and (one := draft.graph.trail.latest.get(action)) and not one.audience:
                draft.add(events.Seen(at=now(), action=action, by=caller.name))

        return await self._change(caller, conversation, edit)

    async def undo(self, caller: Caller, conversation: str, action: str) -> State:
        caller.need(Role.APPROVE)

        async def edit(draft: Draft) -> None:
            event = events.Undone(at=now(), action=action, by=caller.name)
            if objection := seen_by(caller, draft.graph).objection(event):
                raise objection
            draft.add(event)

        return await self._change(caller, conversation, edit)

    async def settle(
        self, caller: Caller, conversation: str, action: str, status: Literal["done", "failed"], result: str
    ) -> State:
        caller.need(Role.APPROVE)

        async def edit(draft: Draft) -> None:
            current, run = seen_by(caller, draft.graph).shown(action).status, draft.graph.runs.get(action)
            if current != "unknown" and (not run or run.approved.queued):
                raise Conflict(
                    f"Only an unknown outcome or a call that is left to you can be settled; this action is {current}."
                )
            draft.add(events.Finished(at=now(), action=action, status=status, result=result, by=caller.name))
            await self.decider.decide(draft, now())

        return await self._change(caller, conversation, edit)

    async def score(self, caller: Caller, conversation: str, score: float) -> State:
        async def edit(draft: Draft) -> None:
            seen_by(caller, draft.graph)
            draft.add(events.Scored(at=now(), score=score))

        return await self._change(caller, conversation, edit)

    async def get(self, caller: Caller, conversation: str) -> FullState:
        graph = seen_by(caller, await self.ledger.current(conversation))
        messages = [message.model_dump(exclude_unset=True) for message in graph.messages]
        context = dict(graph.context) if caller.trusted else None
        actions = [action.model_copy() for action in graph.actions.values() if action.id not in graph.hidden]
        return FullState.of(
            graph, as_seen_by(caller, actions), shadow=self.decider.shadow, context=context, messages=messages
        )

    async def change(self, conversation: str, edit: Edit) -> Graph:
        """If the change queued calls, give them a moment, so that a quick result is in the answer."""
        graph = await self.ledger.change(conversation, edit)
        if self.dispatcher.start(graph):
            await self.dispatcher.wait(conversation, self.decider.settings.wait_seconds)
            graph = await self.ledger.current(conversation)
        return graph

    async def close(self) -> None:
        self._timers.close()
        await self.dispatcher.close()

    async def _change(self, caller: Caller, conversation: str, edit: Edit) -> State:
        graph = await self.change(conversation, edit)
        return State.of(graph, as_seen_by(caller, recent_actions(graph)), shadow=self.decider.shadow)

    async def _is_retry(self, conversation: str, receipt: Receipt) -> bool:
        stored = await self.ledger.journal.digest(conversation, receipt.key)
        if stored not in (None, receipt.digest):
            raise Conflict("This Idempotency-Key was already used in this conversation, for a different request.")
        return stored is not None


def _digest(turn: Turn) -> str:
    """Without `at`, which a client may well stamp afresh on a retry."""
    return hashlib.sha256(json.dumps(turn.model_dump(exclude={"at"}), sort_keys=True).encode()).hexdigest()
