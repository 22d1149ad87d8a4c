"""What one turn costs over MCP and over chat completions, beyond the same turn over the HTTP API.

Each door is called with its official client. There is no policy, since its cost is the same behind all three.
"""

import asyncio
import json
import statistics
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from openai import AsyncOpenAI
from servers import KEY, server

from oncue.storage.project import Project

CONVERSATIONS, TURNS = 20, 10
MESSAGE = {"role": "user", "content": "I would like a refund for order 70413, please."}


async def measure(url: str) -> dict[str, float]:
    chat = AsyncOpenAI(base_url=f"{url}/v1", api_key=KEY)
    histories: dict[str, list] = {}
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {KEY}"}) as http,
        Client(streamable_http_client(f"{url}/mcp", http_client=http)) as mcp,
    ):

        async def over_http(name: str) -> None:
            (
                await http.post(f"{url}/v1/conversations/{name}/messages", json={"messages": [MESSAGE]})
            ).raise_for_status()

        async def over_mcp(name: str) -> None:
            assert not (await mcp.call_tool("report_turn", {"conversation": name, "messages": [MESSAGE]})).is_error

        async def over_chat(name: str) -> None:
            history = histories.setdefault(name, [])
            history.append(MESSAGE)
            answer = await chat.chat.completions.create(model="oncue", messages=history)
            history.append({"role": "assistant", "content": answer.choices[0].message.content})

        doors: dict[str, Callable[[str], Awaitable[None]]] = {"http": over_http, "mcp": over_mcp, "chat": over_chat}
        times: dict[str, list[float]] = {door: [] for door in doors}
        for turn in range(CONVERSATIONS * TURNS):
            for door, call in doors.items():
                started = time.perf_counter()
                await call(f"{door}-{turn // TURNS}")
                times[door].append(1000 * (time.perf_counter() - started))
    p50 = {door: statistics.median(found) for door, found in times.items()}
    return {
        "http_ms": p50["http"],
        "mcp_extra_ms": p50["mcp"] - p50["http"],
        "chat_extra_ms": p50["chat"] - p50["http"],
    }


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        (tools := Path(folder, "tools.json")).write_text('[{"name": "refund"}]')
        Project.create(config := Path(folder, "oncue.yaml"), [tools])
        with server(config) as port:
            figures = asyncio.run(measure(f"http://127.0.0.1:{port}"))
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}))
