"""Sending one HTTP request, and telling a failure that changed nothing from one that may have."""

import ssl
from functools import cache

import httpx2

from oncue.core.errors import ToolError
from oncue.tools.listing import NoAnswer, NotSent

_MOST_BYTES = 4 * 2**20
_CONNECT_SECONDS = 5


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


async def send(request: httpx2.Request) -> str:
    """A bare transport follows no redirect, keeps no cookie and retries nothing.

    The connection is new: one that was kept alive can break just as a write is sent, and leave its outcome unknown.
    """
    request.extensions["timeout"] = {"connect": _CONNECT_SECONDS}
    request.headers.setdefault("User-Agent", "oncue")
    body = bytearray()
    try:
        async with httpx2.AsyncHTTPTransport(verify=_tls()) as transport:
            response = await transport.handle_async_request(request)
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > _MOST_BYTES:
                    break
    except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.LocalProtocolError) as error:
        cause = f": {error}" if isinstance(error, httpx2.ConnectError) else ""  # the others may quote a header
        raise NotSent(f"The request was not sent ({type(error).__name__}{cause}).") from None
    text = body.decode(response.encoding or "utf-8", errors="replace")
    if response.is_success:
        return text
    # After a 5xx, or a 303 that points at a result, the work may well have been done.
    kind = ToolError if response.is_client_error else NoAnswer
    raise kind(f"HTTP {response.status_code}: {text}")
