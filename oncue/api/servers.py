"""Running a runtime behind a port, or behind standard input and output, until a signal comes."""

import asyncio
import gc
import os
import signal
import socket
from collections.abc import Callable
from math import ceil
from typing import Any

import uvicorn
from fastapi import FastAPI

from oncue.api.mcp import mcp_server
from oncue.api.protocol import Protocol
from oncue.core.access import Caller
from oncue.runtime.assembly import Runtime

Hook = Callable[[], None]


class HttpServer(uvicorn.Server):
    def __init__(
        self,
        runtime: Runtime,
        app: FastAPI,
        host: str,
        port: int,
        started: Hook = lambda: None,
        stopping: Hook = lambda: None,
    ) -> None:
        # A turn that is under way at SIGTERM has time to be decided and stored.
        patience = ceil(runtime.project.settings.serve.decision_seconds) + 5
        options: dict[str, Any] = {
            "timeout_keep_alive": 75,
            "timeout_graceful_shutdown": patience,
            "server_header": False,
            "http": Protocol,
            "ws": "none",
        }
        super().__init__(uvicorn.Config(app, host, port, access_log=False, log_config=None, **options))
        self._runtime, self._started, self._stopping = runtime, started, stopping

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await self._runtime.start()  # here, since uvicorn would turn a mistake in the settings into a traceback
        gc.collect()
        # Conversations in memory are many objects with no cycles. Looking through them all would stall every turn.
        gc.set_threshold(5000, 5, 200)
        await super().startup(sockets)
        self._started()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._runtime.conversations.ledger.closing = True
        self._runtime.conversations.decider.wind_down()
        self._stopping()
        await super().shutdown(sockets)


async def serve_stdio(runtime: Runtime, caller: Caller) -> None:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    async with runtime.running():
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        session = asyncio.create_task(mcp_server(runtime.conversations, lambda _: caller).run_stdio_async())
        session.add_done_callback(lambda _: stop.set())
        await stop.wait()
    if not session.done():
        os._exit(0)  # the thread that reads standard input cannot be interrupted
    session.result()
