"""A conversation as a stream of what callers can see, derived from the log so that it can resume anywhere."""

import asyncio
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from oncue.core import events
from oncue.core.access import Caller
from oncue.core.errors import Unavailable
from oncue.core.events import Event
from oncue.core.graph import Graph, fold
from oncue.runtime.ledger import Ledger, memory_for, seen_by
from oncue.runtime.state import as_seen_by, changed_actions, recent_actions

_POLL_SECONDS = 1  # for commits by other processes
_MOST_BYTES = 512 * 2**20
_MID_TURN = (events.Opened, events.ContextSet, events.Proposed, events.Dismissed, events.Withheld)


class Update(NamedTuple):
    kind: str
    data: dict[str, Any]
    position: int | None = None  # on the last update of a group: resume after this


class Feeds:
    """Each reader folds the log for itself, so they share a budget of memory."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._bytes = ledger, 0

    async def admit(self, caller: Caller, conversation: str) -> int:
        """Returns the memory that a reader will need."""
        size = memory_for(seen_by(caller, await self._ledger.current(conversation)))
        if self._bytes + size > _MOST_BYTES:
            raise Unavailable("Too many long conversations are being followed. Try again.")
        return size

    async def follow(
        self, caller: Caller, conversation: str, after: int, size: int
    ) -> AsyncGenerator[list[Update], None]:
        """Yields at least once a second, if only an empty list.

        It ends at an erasure, when the server stops, or when the conversation grows past the budget.
        """
        ledger = self._ledger
        self._bytes += size
        try:
            log = await ledger.journal.read(conversation) if self._bytes <= _MOST_BYTES else []
            graph, fresh = await asyncio.to_thread(fold, conversation, log[:after]), log[after:]
            while log and not ledger.closing:
                signal = ledger.next_change(conversation)
                if fresh:
                    news, grown = list(updates(caller, graph, fresh)), max(0, memory_for(graph) - size)
                    self._bytes, size = self._bytes + grown, size + grown
                    if grown and self._bytes > _MOST_BYTES:
                        return
                    yield news
                # The last event is read again, to notice an erasure even if the id has been used again since.
                last, log = log[-1], await ledger.journal.read(conversation, graph.length - 1)
                if log[:1] != [last]:
                    return
                if not (fresh := log[1:]):
                    with suppress(TimeoutError):
                        await asyncio.wait_for(signal.wait(), _POLL_SECONDS)
                    yield []
        finally:
            self._bytes -= size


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
