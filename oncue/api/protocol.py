"""Two savings on uvicorn's HTTP, for requests and answers that fit in one packet, and one repair."""

import asyncio
import sys
from typing import Any, cast

from httptools import HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

ARRIVED = "oncue.arrived"  # in a scope, once the whole body is in hand


class Protocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _Pairing(transport, self.loop)))

    def data_received(self, data: bytes) -> None:
        self._unread = data
        while self._unread:
            self._latest, self._unread = self._unread, b""
            super().data_received(self._latest)

    def _should_upgrade(self) -> bool:
        return self._get_upgrade() is not None

    def handle_websocket_upgrade(self) -> None:
        """Read the request again without its offer of HTTP/2, as from Java's client: uvicorn would lose the body."""
        (end_of_head,) = cast(HttpParserUpgrade, sys.exception()).args
        headers = (b"%b: %b\r\n" % pair for pair in self.headers if pair[0] != b"upgrade")
        line = b"%b %b HTTP/%b\r\n" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        self.parser = HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn has it
        self._unread = b"".join([line, *headers, b"\r\n", self._latest[end_of_head:]])

    def on_message_complete(self) -> None:
        super().on_message_complete()
        cast(dict[str, Any], self.scope)[ARRIVED] = True


class _Pairing:
    """A transport that sends an answer's head with its body. Apart, each costs a system call and wakes the client."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop, self._held = transport, loop, b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._held:
            self._transport.write(self._held + data)
            self._held = b""
        else:
            self._held = data
            self._loop.call_soon(self._flush)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._held and not self.is_closing():
            self._transport.write(self._held)
        self._held = b""
