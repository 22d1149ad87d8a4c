"""Working through many items, a few at a time, and saying how far it has come."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")
Found = TypeVar("Found")
Report = Callable[[str, float, str], None]
"""Takes a stage, the share of it that is done, and a remark."""


async def each(
    work: Callable[[Item], Awaitable[Found]],
    items: Iterable[Item],
    at_once: int,
    advance: Callable[[int], None] = lambda _: None,
) -> list[Found]:
    """The results in order. An item is drawn only when a worker is free, and `advance` hears how many are done."""
    queue, found = enumerate(items), {}

    async def worker() -> None:
        for number, item in queue:
            found[number] = await work(item)
            advance(len(found))

    await asyncio.gather(*(worker() for _ in range(at_once)))
    return [found[number] for number in range(len(found))]
