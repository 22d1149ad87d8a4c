"""Telling the policy, once, that a user has gone quiet."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from oncue.core.errors import OncueError
from oncue.core.events import Idled
from oncue.core.graph import Graph
from oncue.runtime.deciding import Decider
from oncue.runtime.ledger import Draft, Edit, now


class IdleTimers:
    def __init__(self, decider: Decider, change: Callable[[str, Edit], Awaitable[object]]) -> None:
        self._decider, self._change = decider, change
        self._timers: dict[str, asyncio.Task[None]] = {}

    def restart(self, graph: Graph) -> None:
        """Any process may take the next message, so only the log tells whether one came."""
        conversation, heard = graph.id, len(graph.messages)

        async def edit(draft: Draft) -> None:
            posted = any(message.role != "assistant" for message in draft.graph.messages[heard:])
            if draft.graph.length and not posted and self._timers.get(conversation) is timer:
                draft.add(Idled(at=now()))
                await self._decider.decide(draft, now())

        async def nudge() -> None:
            with suppress(OncueError):  # one that cannot be stored is dropped
                await self._change(conversation, edit)

        async def wait(seconds: float) -> None:
            await asyncio.sleep(seconds)
            await asyncio.shield(nudge())  # a new message cancels only the wait
            del self._timers[conversation]

        if seconds := self._decider.settings.idle_seconds:
            if earlier := self._timers.get(conversation):
                earlier.cancel()
            timer = self._timers[conversation] = asyncio.create_task(wait(seconds))

    def close(self) -> None:
        for timer in self._timers.values():
            timer.cancel()
