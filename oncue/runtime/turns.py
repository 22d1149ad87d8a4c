"""One turn: take a conversation's lock, apply what happened, decide, commit, and only then answer."""

import asyncio
import hashlib
import json
import logging
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from weakref import WeakValueDictionary

from prometheus_client import Counter, Histogram
from pydantic import BaseModel, ConfigDict, Field, StrictBool

from oncue.core import events
from oncue.core.errors import Conflict, InvalidInput, NotFound
from oncue.core.events import Event
from oncue.core.graph import Graph, fold
from oncue.core.messages import Arguments, JsonObject, Message, Moment, Name
from oncue.runtime.serving import NO_POLICY, Serving
from oncue.runtime.state import FullState, State
from oncue.storage.database import Overtaken
from oncue.storage.log import Addition, EventLog, Receipt
from oncue.tools.catalog import Catalog

EVENTS = Counter("oncue_events", "Events stored.", ["kind"])
DECISION_SECONDS = Histogram("oncue_decision_seconds", "Time to decide, arguments included.")
_CACHED_GRAPHS = 2048

logger = logging.getLogger("oncue")


class Turn(BaseModel):
    model_config = ConfigDict(extra="forbid")

    messages: list[Message] = Field(description="OpenAI chat messages, new ones only. None asks for a fresh decision.")
    at: Moment | None = Field(None, description="When they were written. Dates count from it, in its time zone.")
    context: JsonObject | None = Field(None, description="Trusted facts about the conversation, merged into it.")
    learn: StrictBool = Field(True, description="False keeps the whole conversation out of learning, for good.")
    customer: Name | None = Field(None, description="Read on the first request. Keeps a customer in one data split.")


class Conversations:
    def __init__(
        self, log: EventLog, catalog: Catalog, serving: Serving, *, decision_seconds: float | None, shadow: bool = False
    ) -> None:
        self._log, self._catalog, self._serving = log, catalog, serving
        self._decision_seconds, self._shadow = decision_seconds, shadow
        self._graphs: OrderedDict[str, Graph] = OrderedDict()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def post(self, conversation: str, turn: Turn, key: str | None = None) -> State:
        receipt = Receipt(key, _digest(turn)) if key else None

        async def change(graph: Graph) -> None:
            if receipt and graph.length and await self._is_retry(conversation, receipt):
                return
            at, after = turn.at or _now(), graph.length
            new: list[Event] = [events.ContextSet(at=at, values=turn.context)] if turn.context else []
            new += [events.Posted(at=at, message=message) for message in turn.messages]
            _apply(graph, new)
            new += _apply(graph, [event.model_copy(update={"at": at}) for event in await self._decide(graph)])
            await self._commit(Addition(conversation, after, new, turn.customer, learn=turn.learn, receipt=receipt))

        return await self._change(conversation, change)

    async def approve(self, conversation: str, action: str, revision: int, edit: Arguments | None, by: str) -> State:
        event = events.Approved(at=_now(), action=action, revision=revision, arguments=edit, by=by)
        return await self._record(conversation, event)

    async def reject(self, conversation: str, action: str, reason: str | None, by: str) -> State:
        return await self._record(conversation, events.Rejected(at=_now(), action=action, reason=reason, by=by))

    async def score(self, conversation: str, score: float) -> State:
        return await self._record(conversation, events.Scored(at=_now(), score=score))

    async def get(self, conversation: str) -> FullState:
        async with self._lock(conversation):
            graph = _existing(await self._read(conversation))
        messages = [message.model_dump(exclude_unset=True) for message in graph.messages]
        return FullState.of(graph, shadow=self._shadow, context=graph.context, messages=messages)

    async def erase(self, conversation: str) -> None:
        async with self._lock(conversation):
            self._graphs.pop(conversation, None)
            if policy := self._serving.policy:
                policy.engine.forget(conversation)
            if not await asyncio.to_thread(self._log.erase, conversation):
                _existing(Graph(conversation))

    async def _record(self, conversation: str, event: events.Approved | events.Rejected | events.Scored) -> State:
        async def change(graph: Graph) -> None:
            after = _existing(graph).length
            if not isinstance(event, events.Scored) and (objection := graph.objection(event)):
                raise objection
            if isinstance(event, events.Approved):
                action = graph.actions[event.action]
                self._check(action.tool, action.arguments if event.arguments is None else event.arguments)
            await self._commit(Addition(conversation, after, _apply(graph, [event])))

        return await self._change(conversation, change)

    async def _change(self, conversation: str, change: Callable[[Graph], Awaitable[None]]) -> State:
        async with self._lock(conversation):
            # Out of the cache until it is committed: after any failure, the next turn starts from the log.
            graph = self._graphs.pop(conversation, None) or await self._read(conversation)
            try:
                await change(graph)
            except Overtaken:
                await change(graph := await self._read(conversation))
            self._graphs[conversation] = graph
            if len(self._graphs) > _CACHED_GRAPHS:
                self._graphs.popitem(last=False)
            return State.of(graph, shadow=self._shadow)

    def _lock(self, conversation: str) -> asyncio.Lock:
        return self._locks.setdefault(conversation, asyncio.Lock())

    async def _read(self, conversation: str) -> Graph:
        return await asyncio.to_thread(lambda: fold(conversation, self._log.read(conversation)))

    async def _commit(self, addition: Addition) -> None:
        await asyncio.to_thread(self._log.append, addition)
        for event in addition.events:
            EVENTS.labels(event.kind).inc()

    async def _is_retry(self, conversation: str, receipt: Receipt) -> bool:
        stored = await asyncio.to_thread(self._log.digest, conversation, receipt.key)
        if stored not in (None, receipt.digest):
            raise Conflict("This Idempotency-Key was already used in this conversation, for a different request.")
        return stored is not None

    async def _decide(self, graph: Graph) -> Sequence[Event]:
        """Never raises: whatever happens to the policy, the messages are stored."""
        policy = self._serving.policy
        if policy is None:
            return [events.Undecided(reason=self._serving.fault or NO_POLICY)]
        try:
            with DECISION_SECONDS.time():
                async with asyncio.timeout(self._decision_seconds):
                    changes, decided = await policy.decide(graph)
        except TimeoutError:
            return [events.Undecided(reason=f"The policy did not answer within {self._decision_seconds:g} seconds.")]
        except Exception as error:
            logger.exception("The policy %s failed.", policy.version)
            return [events.Undecided(reason=f"The policy failed with {type(error).__name__}; see the server's log.")]
        return [*changes, decided.model_copy(update={"shadow": self._shadow})]

    def _check(self, name: str, arguments: Arguments) -> None:
        tool = self._catalog.get(name)
        if tool is None:
            raise Conflict(f"{name} is no longer in the catalog.")
        faults = [f"{fault.json_path}: {fault.message}" for fault in tool.faults(arguments)]
        if not tool.input_schema.get("additionalProperties"):  # a misspelt optional argument would vanish unnoticed
            faults += [f"{key!r} is not one of its parameters" for key in arguments if key not in tool.parameters]
        if faults:
            raise InvalidInput(f"The arguments do not fit {name}: {'; '.join(faults)}.")


def _now() -> datetime:
    return datetime.now(UTC)


def _digest(turn: Turn) -> str:
    """Without `at`, which a client may well stamp afresh on a retry."""
    return hashlib.sha256(json.dumps(turn.model_dump(exclude={"at"}), sort_keys=True).encode()).hexdigest()


def _apply(graph: Graph, new: list[Event]) -> list[Event]:
    for event in new:
        graph.apply(event)
    return new


def _existing(graph: Graph) -> Graph:
    if not graph.length:
        raise NotFound(f"There is no conversation {graph.id!r}.")
    return graph
