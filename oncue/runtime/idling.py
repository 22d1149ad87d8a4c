"""Telling the policy, once, that a user has gone quiet."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from oncue.core.errors import OncueError
from oncue.core.events import Idled
from oncue.runtime.deciding import Decider
from oncue.runtime.ledger import Draft, Edit, now


class IdleTimers:
    def __init__(self, decider: Decider, change: Callable[[str, Edit], Awaitable[object]]) -> None:
        self._decider, self._change = decider, change
        self._timers: dict[str, asyncio.Task[None]] = {}

    def restart(self, conversation: str) -> None:
        async def edit(draft: Draft) -> None:
            if self._timers.get(conversation) is timer:  # no message came while this waited for the lock
                del self._timers[conversation]
                if draft.graph.length:
                    draft.add(Idled(at=now()))
                    await self._decider.decide(draft, now())

        async def wait(seconds: float) -> None:
            await asyncio.sleep(seconds)
            with suppress(OncueError):  # a nudge that cannot be stored is dropped
                await self._change(conversation, edit)

        if seconds := self._decider.settings.idle_seconds:
            if earlier := self._timers.get(conversation):
                earlier.cancel()
            timer = self._timers[conversation] = asyncio.create_task(wait(seconds))

    def close(self) -> None:
        for timer in self._timers.values():
            timer.cancel()
