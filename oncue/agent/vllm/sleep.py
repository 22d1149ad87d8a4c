"""Lending a GPU to the learner: vLLM moves its weights to main memory, and takes them back afterwards."""

import asyncio
from collections.abc import Iterator
from contextlib import aclosing, contextmanager

from oncue.agent.vllm.pool import Pool
from oncue.core.errors import Unavailable
from oncue.core.settings import VllmSettings


@contextmanager
def asleep(settings: VllmSettings) -> Iterator[None]:
    try:
        tell_all(settings, "/sleep?level=1")
        yield
    finally:
        tell_all(settings, "/wake_up")


def tell_all(settings: VllmSettings, path: str) -> None:
    async def tell() -> list[object]:
        async with aclosing(Pool(settings, "")) as pool:
            return list(await asyncio.gather(*(one.command(path) for one in pool.replicas), return_exceptions=True))

    if errors := [answer for answer in asyncio.run(tell()) if isinstance(answer, Exception)]:
        raise Unavailable(f"{path} failed; vLLM needs --enable-sleep-mode and VLLM_SERVER_DEV_MODE=1. {errors[0]}")
