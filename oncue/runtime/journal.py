"""Where the turn code keeps its events: in the database, or only in memory for a replay or a simulation."""

import asyncio
from typing import Protocol

from oncue.core.errors import InvalidInput, OncueError
from oncue.core.events import Event
from oncue.runtime.batching import Batcher
from oncue.storage.database import Overtaken
from oncue.storage.log import Addition, EventLog


class Journal(Protocol):
    shared: bool  # other processes often write to it

    async def append(self, addition: Addition) -> None: ...

    async def read(self, conversation: str, start: int = 0) -> list[Event]: ...

    async def tip(self, conversation: str) -> int | None: ...

    async def digest(self, conversation: str, key: str) -> str | None: ...


class Durable:
    """Turns that end while one commit is being synced share the next. None is answered before its own is on disk."""

    def __init__(self, log: EventLog) -> None:
        self._log, self.shared = log, log.shared
        self._commit, self._digests = Batcher(self._append), Batcher(log.digests)
        self._tips = Batcher[str, int | None](lambda ids: list(map(log.tip, ids)))

    async def append(self, addition: Addition) -> None:
        await self._commit(addition)

    async def read(self, conversation: str, start: int = 0) -> list[Event]:
        return await asyncio.to_thread(self._log.read, conversation, start)

    async def tip(self, conversation: str) -> int | None:
        return await self._tips(conversation)

    async def digest(self, conversation: str, key: str) -> str | None:
        return await self._digests((conversation, key))

    def _append(self, additions: list[Addition]) -> list[OncueError | None]:
        try:
            self._log.append(*additions)
        except (Overtaken, InvalidInput) as error:  # one is at fault, and the others must not fail with it
            return [self._append([one])[0] for one in additions] if len(additions) > 1 else [error]
        return [None] * len(additions)


class Scratch:
    """Nothing here can be learned from, or outlives the process."""

    shared = False

    def __init__(self) -> None:
        self._events: dict[str, list[Event]] = {}
        self._tips: dict[str, int] = {}

    async def append(self, addition: Addition) -> None:
        self._events.setdefault(addition.conversation, []).extend(addition.events)
        self._tips[addition.conversation] = addition.tip

    async def read(self, conversation: str, start: int = 0) -> list[Event]:
        return self._events.get(conversation, [])[start:]

    async def tip(self, conversation: str) -> int | None:
        return self._tips.get(conversation)

    async def digest(self, conversation: str, key: str) -> str | None:
        return None
