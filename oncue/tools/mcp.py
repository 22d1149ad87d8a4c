"""Tools of an MCP server, over stdio or streamable HTTP."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import (
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    CallToolResult,
    EmbeddedResource,
    ResourceLink,
    TextContent,
    TextResourceContents,
)

from oncue.core.errors import InvalidInput, ToolError
from oncue.core.messages import Arguments
from oncue.core.values import parsed
from oncue.tools.catalog import parse_tool
from oncue.tools.listing import Listing, NotSent, Offer

_LIST_SECONDS = 15


class McpServer:
    def __init__(self, address: str | list[str], headers: Mapping[str, str], env: dict[str, str], home: Path) -> None:
        self._address, self._headers, self._env, self._home = address, headers, env, home
        self._client: Client | None = None
        self._keeper: asyncio.Task[None] | None = None
        self._checking = asyncio.Lock()
        self._listed: tuple[dict[str, Any], ...] = ()
        self._calls = 0

    async def list(self) -> Listing:
        listing = Listing()
        for entry in await self._entries():
            try:
                listing.offers.append(Offer(parse_tool(entry), partial(self._invoke, entry)))
            except InvalidInput as error:
                listing.skipped.append((entry["name"], str(error)))
        return listing

    async def close(self) -> None:
        keeper, self._keeper, self._client = self._keeper, None, None
        if keeper:
            keeper.cancel()
            await asyncio.wait([keeper])

    async def _invoke(self, listed: dict[str, Any], arguments: Arguments, key: str) -> str:
        # Listing first finds a dead connection or a changed tool while it is still certain that nothing was sent.
        try:
            current = {entry["name"]: entry["inputSchema"] for entry in await self._entries()}
        except asyncio.CancelledError:
            raise NotSent("The MCP server did not list its tools in time, so the call was not sent.") from None
        if current.get(listed["name"]) != listed["inputSchema"] or not self._client:
            raise ToolError("The tool was changed or removed since this call was approved, so it was not sent.")
        meta: Any = {"oncue/idempotency-key": key}
        self._calls += 1
        try:
            result = await self._client.call_tool(listed["name"], arguments, meta=meta)
        except MCPError as error:
            if error.code in (INVALID_PARAMS, METHOD_NOT_FOUND):
                raise ToolError(error.message) from None
            raise
        finally:
            self._calls -= 1
        if result.is_error:
            raise ToolError(_text(result))
        return _text(result)

    async def _entries(self) -> tuple[dict[str, Any], ...]:
        async with self._checking:
            if self._calls:  # a busy server may not answer, and must not be restarted in the middle of a write
                return self._listed
            if self._client:
                with suppress(Exception):
                    return await self._pages(self._client)
            await self.close()
            connected: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
            self._keeper = asyncio.create_task(self._keep(connected))
            try:
                self._client = await asyncio.wait_for(connected, _LIST_SECONDS)
                return await self._pages(self._client)
            except Exception as error:
                await self.close()
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                hint = " If it refuses the key, check `headers`." if isinstance(error, MCPError) else ""
                raise NotSent(f"The MCP server cannot be reached ({type(error).__name__}: {error}).{hint}") from None

    async def _pages(self, client: Client) -> tuple[dict[str, Any], ...]:
        async with asyncio.timeout(_LIST_SECONDS):
            pages = [await client.list_tools()]
            while cursor := pages[-1].next_cursor:
                pages.append(await client.list_tools(cursor=cursor))
        self._listed = tuple(tool.model_dump(by_alias=True, exclude_none=True) for page in pages for tool in page.tools)
        return self._listed

    async def _keep(self, connected: asyncio.Future[Client]) -> None:
        """A client must be entered and left by one task, and a broken connection cancels that task."""
        try:
            async with AsyncExitStack() as stack:
                server: Any
                if isinstance(self._address, str):
                    http = httpx2.AsyncClient(headers=self._headers, timeout=None, trust_env=False)
                    server = streamable_http_client(self._address, http_client=await stack.enter_async_context(http))
                else:
                    command, *arguments = self._address
                    server = StdioServerParameters(command=command, args=arguments, env=self._env, cwd=self._home)
                connected.set_result(
                    await stack.enter_async_context(Client(server, cache=None, validate_tool_results=False))
                )
                await asyncio.Future()
        except Exception as error:
            if not connected.done():
                connected.set_exception(error)


def _text(result: CallToolResult) -> str:
    """With the structured result too, unless the text only spells that out, as the protocol advises."""
    parts = []
    for part in result.content:
        match part:
            case TextContent(text=text) | EmbeddedResource(resource=TextResourceContents(text=text)):
                parts.append(text)
            case ResourceLink():
                parts.append(f"{part.name}: {part.uri}")
            case _:
                parts.append(f"[{part.type}]")
    text, data = "\n".join(parts), result.structured_content
    if data is None:
        return text
    said = [parsed(part) for part in parts]
    inner = data["result"] if isinstance(data, dict) and data.keys() == {"result"} else data  # as the SDK wraps it
    if text and (inner in (said, parts) or said in ([data], [inner]) or parts == [inner]):
        return text
    return json.dumps({"text": text, "data": data} if text else data, ensure_ascii=False)
