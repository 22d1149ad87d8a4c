"""Letting concurrent requests share one trip to the database. None waits for a timer."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")
_PLENTY = 64
_ROUNDS = 4  # of the event loop: from one answer to the same caller's next request


class Batcher(Generic[Item, Answer]):
    def __init__(self, work: Callable[[list[Item]], Sequence[Answer | Exception]]) -> None:
        """`work` runs on a thread, and only on items that came before it began."""
        self._work, self._thread = work, ThreadPoolExecutor(1)  # its own, so that slow queries never hold it up
        self._waiting: list[tuple[Item, asyncio.Future[Answer]]] = []
        self._task: asyncio.Task[None] | None = None

    def __call__(self, item: Item) -> asyncio.Future[Answer]:
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, answer))
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._drain())
        return answer

    async def _drain(self) -> None:
        while self._waiting:
            await self._gather()
            batch, self._waiting = self._waiting, []
            try:
                outcomes = await asyncio.get_running_loop().run_in_executor(
                    self._thread, self._work, [one for one, _ in batch]
                )
            except Exception as error:
                outcomes = [error] * len(batch)
            for (_, answer), outcome in zip(batch, outcomes, strict=True):
                if answer.done():  # its caller has stopped waiting
                    continue
                if isinstance(outcome, Exception):
                    answer.set_exception(outcome)
                else:
                    answer.set_result(outcome)

    async def _gather(self) -> None:
        """Wait for requests that are just behind. The thread could hardly run anyway while they keep the loop busy."""
        count = 0
        while count < len(self._waiting) < _PLENTY:
            count = len(self._waiting)
            for _ in range(_ROUNDS):
                await asyncio.sleep(0)
