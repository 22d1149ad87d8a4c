"""Changing a conversation: take its lock, apply events to its graph, and commit them as one."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple
from weakref import WeakValueDictionary

from prometheus_client import Counter

from oncue.core.actions import Action
from oncue.core.errors import Conflict, OncueError
from oncue.core.events import Event
from oncue.core.graph import Graph, fold
from oncue.runtime.journal import Journal
from oncue.runtime.state import changed_actions, recent_actions
from oncue.runtime.webhooks import Webhooks
from oncue.storage.database import Overtaken
from oncue.storage.log import Addition, Receipt, origin, serialised

_EVENTS = cache(Counter("oncue_events", "Events stored.", ["kind"]).labels)
_CACHED_GRAPHS = 20_000
_CACHED_BYTES = 512 * 2**20
_IDLE_SECONDS = 900
_ATTEMPTS = 16
INBOX = "/"  # to `next_change`: any conversation's suggestions. No id holds a slash


@dataclass
class Draft:
    graph: Graph
    events: list[Event] = field(default_factory=list)
    customer: str | None = None
    receipt: Receipt | None = None

    def add(self, *events: Event) -> None:
        for event in events:
            self.graph.apply(event)
            self.events.append(event)


Edit = Callable[[Draft], Awaitable[None]]


class _Kept(NamedTuple):
    graph: Graph
    tip: int | None
    last: Event | None = None
    size: int = 0
    used: float = 0


class Ledger:
    def __init__(self, journal: Journal, forget: Callable[[str], None], webhooks: Webhooks | None = None) -> None:
        """`forget` is told of each conversation that leaves memory."""
        self.journal, self._forget, self._webhooks = journal, forget, webhooks
        self.closing = False  # tells those who follow a conversation to stop
        self._kept: OrderedDict[str, _Kept] = OrderedDict()
        self._bytes = 0
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._signals: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()

    async def change(self, conversation: str, edit: Edit) -> Graph:
        """The graph that is returned may change at the caller's next `await`."""
        async with self._lock(conversation):
            existed = False
            for _ in range(_ATTEMPTS):
                # Out of the cache until it is committed: after any failure, the next change starts from the log.
                cached = self._take(conversation)
                fresh = not cached or self.journal.shared  # a decision on an old graph would be wasted
                graph, tip, last, *_ = cached if cached and not fresh else await self._load(conversation, cached)
                draft, after = Draft(graph), graph.length
                if existed and not after:
                    raise Conflict("The conversation was erased while this request was under way.")
                existed = fresh and after > 0
                before = recent_actions(graph) if self._webhooks else []
                objection = None
                try:
                    await edit(draft)
                except OncueError as error:
                    objection = error
                if draft.events and not objection:
                    changed = changed_actions(before, graph) if self._webhooks else []
                    with suppress(Overtaken):
                        self._keep(graph, await self._commit(draft, after, tip, changed), draft.events[-1])
                        return graph
                # Without a commit, only the tip proves that no other process had moved a cached graph on.
                elif fresh or await self.journal.tip(conversation) == tip:
                    if after and not draft.events:
                        self._keep(graph, tip, last)
                    if objection:
                        raise objection
                    return graph
            raise Overtaken("Other processes keep changing this conversation. Try again.")

    async def current(self, conversation: str) -> Graph:
        """As it is stored. Like `change`'s, the graph may change at the caller's next `await`."""
        if self._lock(conversation).locked():  # a decision is under way, and a reader need not wait for it
            return (await self._load(conversation)).graph
        return await self.change(conversation, lambda _: asyncio.sleep(0))

    async def drop(self, conversation: str) -> None:
        """Forget one that was erased."""
        async with self.erasing(conversation):
            pass

    @asynccontextmanager
    async def erasing(self, conversation: str) -> AsyncIterator[None]:
        """Turns that came earlier end first, or they would store their messages as a new conversation."""
        async with self._lock(conversation):
            try:
                yield
            finally:
                self._take(conversation)
                self._forget(conversation)
                self._announce(conversation, INBOX)

    async def shed(self) -> None:
        """Idle conversations leave memory, and with them any that another process has erased."""
        while self._kept and next(iter(self._kept.values())).used < time.monotonic() - _IDLE_SECONDS:
            self._evict()

    def next_change(self, conversation: str) -> asyncio.Event:
        """Set when this process next commits to the conversation."""
        return self._signals.setdefault(conversation, asyncio.Event())

    def with_open(self, tools: Iterable[str]) -> list[str]:
        """The recent conversations that may have an open action for one of these tools. Any that is in use may."""
        return [*self._locks, *(id for id, kept in self._kept.items() if not kept.graph.open.keys().isdisjoint(tools))]

    def _lock(self, conversation: str) -> asyncio.Lock:
        return self._locks.setdefault(conversation, asyncio.Lock())

    def _announce(self, *names: str) -> None:
        for name in names:
            if self._signals and (signal := self._signals.pop(name, None)):
                signal.set()

    async def _load(self, conversation: str, old: _Kept | None = None) -> _Kept:
        """The tip comes first: if the log moves between the two reads, the next commit is refused."""
        if (tip := await self.journal.tip(conversation)) is None:
            return _Kept(Graph(conversation), None)
        if old and old.tip == tip:
            return old
        log: list[Event] = []
        if old and old.tip and old.last and origin(old.tip) == origin(tip):
            log = await self.journal.read(conversation, old.graph.length - 1)
        if old and old.last and log and serialised(log[0]) == serialised(old.last):  # another process only added to it
            graph = old.graph
            for event in log[1:]:
                graph.apply(event)
        else:
            graph = await asyncio.to_thread(fold, conversation, log := await self.journal.read(conversation))
        graph.trail.changed.clear()
        return _Kept(graph, tip, log[-1] if log else None)

    def _take(self, conversation: str) -> _Kept | None:
        kept = self._kept.pop(conversation, None)
        self._bytes -= kept.size if kept else 0
        return kept

    def _keep(self, graph: Graph, tip: int | None, last: Event | None) -> None:
        size = memory_for(graph)
        self._kept[graph.id] = _Kept(graph, tip, last, size, time.monotonic())
        self._bytes += size
        while len(self._kept) > _CACHED_GRAPHS or (self._bytes > _CACHED_BYTES and len(self._kept) > 1):
            self._evict()

    def _evict(self) -> None:
        self._take(oldest := next(iter(self._kept)))
        self._forget(oldest)

    async def _commit(self, draft: Draft, after: int, tip: int | None, changed: list[Action]) -> int:
        graph, trail = draft.graph, draft.graph.trail
        addition = Addition(
            graph.id,
            after,
            draft.events,
            draft.customer,
            receipt=draft.receipt,
            deliveries=self._webhooks.owed(graph, changed) if self._webhooks else (),
            suggestions=[trail.suggestions[number] for number in trail.changed],
            seen=tip,
        )
        trail.changed.clear()
        await self.journal.append(addition)
        self._announce(graph.id)
        if addition.suggestions:
            self._announce(INBOX)
        for event in draft.events:
            _EVENTS(event.kind).inc()
        return addition.tip


def memory_for(graph: Graph) -> int:
    """In bytes, roughly, with a policy's prompt or a reader's copy."""
    return 1000 * graph.length + 4 * graph.characters


def now() -> datetime:
    return datetime.now(UTC)
