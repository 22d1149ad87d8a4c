"""Changing a conversation: take its lock, apply events to its graph, and commit them as one."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from weakref import WeakValueDictionary

from prometheus_client import Counter

from oncue.core.access import Caller
from oncue.core.errors import Conflict, NotFound
from oncue.core.events import Event
from oncue.core.graph import Graph, fold
from oncue.runtime.state import changed_actions, shown_actions
from oncue.runtime.webhooks import Webhooks
from oncue.storage.database import Overtaken
from oncue.storage.log import Addition, EventLog, Receipt

EVENTS = Counter("oncue_events", "Events stored.", ["kind"])
_CACHED_GRAPHS = 2048


@dataclass
class Draft:
    graph: Graph
    events: list[Event] = field(default_factory=list)
    customer: str | None = None
    learn: bool = True
    receipt: Receipt | None = None

    def add(self, *events: Event) -> None:
        for event in events:
            self.graph.apply(event)
            self.events.append(event)


Edit = Callable[[Draft], Awaitable[None]]


class Ledger:
    def __init__(self, log: EventLog, webhooks: Webhooks | None = None) -> None:
        self.log, self._webhooks = log, webhooks
        self.closing = False  # tells those who follow a conversation to stop
        self._graphs: OrderedDict[str, Graph] = OrderedDict()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._signals: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()

    async def change(self, conversation: str, edit: Edit) -> Graph:
        """The graph that is returned may change at the caller's next `await`."""
        async with self._lock(conversation):
            # Out of the cache until it is committed: after any failure, the next change starts from the log.
            cached, settled = self._graphs.pop(conversation, None), False
            graph = cached or await self.read(conversation)
            # Only a commit proves that no other process had moved a cached graph on.
            with suppress(Conflict, NotFound) if cached else suppress(Overtaken):
                settled = await self._commit(graph, edit) or not cached
            if not settled:
                await self._commit(graph := await self.read(conversation), edit)
            self._graphs[conversation] = graph
            if len(self._graphs) > _CACHED_GRAPHS:
                self._graphs.popitem(last=False)
            return graph

    async def read(self, conversation: str) -> Graph:
        return await asyncio.to_thread(lambda: fold(conversation, self.log.read(conversation)))

    async def erase(self, conversation: str) -> None:
        async with self._lock(conversation):
            self._graphs.pop(conversation, None)
            if not await asyncio.to_thread(self.log.erase, conversation):
                raise no_such(conversation)
            self._announce(conversation)

    def next_change(self, conversation: str) -> asyncio.Event:
        """Set when this process next commits to the conversation."""
        return self._signals.setdefault(conversation, asyncio.Event())

    def with_open(self, tools: Iterable[str]) -> list[str]:
        """The recent conversations that have an open action for one of these tools."""
        return [graph.id for graph in self._graphs.values() if not graph.open.keys().isdisjoint(tools)]

    def _lock(self, conversation: str) -> asyncio.Lock:
        return self._locks.setdefault(conversation, asyncio.Lock())

    def _announce(self, conversation: str) -> None:
        if signal := self._signals.pop(conversation, None):
            signal.set()

    async def _commit(self, graph: Graph, edit: Edit) -> bool:
        draft, after = Draft(graph), graph.length
        before = shown_actions(graph) if self._webhooks else []
        await edit(draft)
        if draft.events:
            owed = self._webhooks.owed(graph, changed_actions(before, graph)) if self._webhooks else []
            addition = Addition(
                graph.id, after, draft.events, draft.customer, learn=draft.learn, receipt=draft.receipt, deliveries=owed
            )
            await asyncio.to_thread(self.log.append, addition)
            self._announce(graph.id)
            for event in draft.events:
                EVENTS.labels(event.kind).inc()
        return bool(draft.events)


def now() -> datetime:
    return datetime.now(UTC)


def no_such(conversation: str) -> NotFound:
    return NotFound(f"There is no conversation {conversation!r}.")


def seen_by(caller: Caller, graph: Graph) -> Graph:
    if not graph.length or not caller.sees(graph.owner):
        raise no_such(graph.id)
    return graph
