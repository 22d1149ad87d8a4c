"""A conversation as a stream of what callers can see, derived from the log so that it can resume anywhere."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, NamedTuple

from oncue.core import events
from oncue.core.access import Caller
from oncue.core.errors import Unavailable
from oncue.core.events import Event
from oncue.core.graph import Graph, fold
from oncue.runtime.ledger import Ledger, memory_for
from oncue.runtime.state import as_seen_by, changed_actions, recent_actions, seen_by

_POLL_SECONDS = 1  # for commits by other processes
_MOST_BYTES = 512 * 2**20
_MID_TURN = (events.Opened, events.ContextSet, events.Proposed, events.Dismissed, events.Withheld)


class Update(NamedTuple):
    kind: str
    data: dict[str, Any]
    position: int | None = None  # on the last update of a group: resume after this


Feed = AsyncGenerator[list[Update], None]


class Feeds:
    """Each reader folds the log for itself, so they share a budget of memory."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._bytes = ledger, 0

    @asynccontextmanager
    async def open(self, caller: Caller, conversation: str, after: int) -> AsyncIterator[Feed]:
        """The feed yields at least once a second, if only an empty list.

        It ends at an erasure, when the server stops, or when the conversation grows past the budget.
        """
        held = 0

        def fits(graph: Graph) -> bool:
            nonlocal held
            if (more := max(0, memory_for(graph) - held)) and self._bytes + more > _MOST_BYTES:
                return False
            self._bytes, held = self._bytes + more, held + more
            return True

        if not fits(seen_by(caller, await self._ledger.current(conversation))):
            raise Unavailable("Too many long conversations are being followed. Try again.")
        try:
            async with aclosing(_follow(self._ledger, caller, conversation, after, fits)) as feed:
                yield feed
        finally:
            self._bytes -= held


async def _follow(ledger: Ledger, caller: Caller, conversation: str, after: int, fits: Callable[[Graph], bool]) -> Feed:
    log = await ledger.journal.read(conversation)
    graph, fresh = await asyncio.to_thread(fold, conversation, log[:after]), log[after:]
    while log and not ledger.closing:
        signal = ledger.next_change(conversation)
        if fresh:
            news = list(updates(caller, graph, fresh))
            if not fits(graph):
                return
            yield news
        # The last event is read again, to notice an erasure even if the id has been used again since.
        last, log = log[-1], await ledger.journal.read(conversation, graph.length - 1)
        if log[:1] != [last]:
            yield [Update("erased", {})]
            return
        if not (fresh := log[1:]):
            with suppress(TimeoutError):
                await asyncio.wait_for(signal.wait(), _POLL_SECONDS)
            yield []


def updates(caller: Caller, graph: Graph, fresh: Sequence[Event]) -> Iterator[Update]:
    """Apply events to a graph, and say what a caller would see of them."""
    before = recent_actions(graph)
    for event in fresh:
        graph.apply(event)
        if isinstance(event, _MID_TURN) and event is not fresh[-1]:
            continue
        group = []
        if isinstance(event, events.Posted):
            message = event.message.model_dump(exclude_unset=True)
            group.append(Update("message", {"index": len(graph.messages) - 1, "message": message}))
        if isinstance(event, events.Rewound):
            group.append(Update("rewound", {"keep": event.keep}))
        if isinstance(event, events.Idled):
            group.append(Update("idle", {}))
        if changed := changed_actions(before, graph):
            group += [Update("action", action.model_dump(mode="json")) for action in as_seen_by(caller, changed)]
            before = recent_actions(graph)
        if isinstance(event, events.Decided | events.Undecided):
            group.append(Update("decision", {"policy": graph.policy, "no_decision": graph.no_decision}))
        if isinstance(event, events.Scored):
            group.append(Update("outcome", {"score": event.score}))
        if group:
            yield from [*group[:-1], group[-1]._replace(position=graph.length)]
