"""What every request passes before its body is read: the limits on load and size, the key check, and the metrics."""

import asyncio
import hmac
import time
from functools import cache

from prometheus_client import Gauge, Histogram
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oncue.api.problems import problem, translate
from oncue.api.protocol import ARRIVED
from oncue.core.access import ADMIN, Caller
from oncue.core.errors import Unavailable
from oncue.core.settings import ServeSettings
from oncue.runtime.batching import Batcher
from oncue.storage.keys import Keys

MAX_BODY_BYTES = 4 * 2**20
_BODIES_BYTES = 64 * 2**20  # of all requests in hand
_BODY_SECONDS = 30
_STREAMS = 2000
_OPEN_PATHS = {"/", "/healthz", "/readyz", "/docs", "/openapi.json"}
_PROBES = {"/healthz", "/readyz", "/metrics"}  # an overloaded server must still be seen to be alive
_OVERLOADED = "The server is overloaded. Try again."
_TOO_LARGE = f"The body is over {MAX_BODY_BYTES >> 20} MiB. Send fewer messages at a time."
_TOO_SLOW = f"The body did not arrive within {_BODY_SECONDS} seconds."
_SOON = {"Retry-After": "1"}

_SECONDS = cache(Histogram("oncue_request_seconds", "Time to answer a request.", ["route", "status"]).labels)
_IN_HAND = Gauge("oncue_requests_in_hand", "Requests that have not been answered yet.")


class Keyring:
    def __init__(self, keys: Keys, admin_key: str) -> None:
        self._find, self._admin_key = Batcher(keys.find), admin_key.encode()

    async def identify(self, headers: Headers) -> Caller | None:
        """Stored keys are looked up each time, so that revoking one takes effect at once."""
        scheme, _, key = (part.strip() for part in headers.get("authorization", "").partition(" "))
        if scheme.lower() != "bearer" or not key:
            return None
        if hmac.compare_digest(key.encode("latin-1"), self._admin_key):
            return ADMIN
        return await self._find(key)


class Door:
    """A path needs a key unless it is listed as open, so a new route is closed by default."""

    def __init__(self, app: ASGIApp, keyring: Keyring, settings: ServeSettings) -> None:
        self._app, self._keyring, self._settings = app, keyring, settings
        self._requests = self._bytes = self._streams = 0
        self._paid_until: dict[str, float] = {}  # by key: each request moves it on, and it may run a little ahead
        _IN_HAND.set_function(lambda: self._requests)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, request, path, headers = time.perf_counter(), Request(scope), scope["path"], dict(scope["headers"])
        size, chunked, came = int(headers.get(b"content-length", 0)), b"transfer-encoding" in headers, 0
        awaited = chunked or (size > 0 and ARRIVED not in scope)
        stream = scope["method"] == "GET" and path.endswith(("/events", "/mcp", "/mcp/"))

        async def timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                _SECONDS(getattr(scope.get("route"), "name", "none"), message["status"]).observe(
                    time.perf_counter() - started
                )
            await send(message)

        async def counted() -> Message:
            nonlocal came, awaited
            if not awaited:
                return await receive()
            try:
                async with asyncio.timeout(started + _BODY_SECONDS - time.perf_counter()):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, _TOO_SLOW, {"Connection": "close"}) from None
            awaited, more = message.get("more_body", False), len(message.get("body", b"")) if chunked else 0
            came, self._bytes = came + more, self._bytes + more
            if came > MAX_BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            if more and self._bytes > _BODIES_BYTES:
                raise HTTPException(503, _OVERLOADED, _SOON)
            return message

        full = self._streams >= _STREAMS if stream else self._requests >= self._settings.concurrent_requests
        if size > MAX_BODY_BYTES:
            return await problem(request, 413, _TOO_LARGE)(scope, receive, timed)
        if (full or self._bytes + size > _BODIES_BYTES) and (size or path not in _PROBES):
            return await problem(request, 503, _OVERLOADED, _SOON)(scope, receive, timed)
        self._count(1, size, stream)
        try:
            await (await self._admit(request, chunked or size > 1000))(scope, counted if awaited else receive, timed)
        finally:
            self._count(-1, size + came, stream)

    def _count(self, sign: int, size: int, stream: bool) -> None:
        self._requests, self._streams = self._requests + sign * (not stream), self._streams + sign * stream
        self._bytes += sign * size

    async def _admit(self, request: Request, large: bool) -> ASGIApp:
        path = request.scope["path"]
        try:
            caller = request.scope["user"] = await self._keyring.identify(request.headers)
        except Unavailable as error:
            return await translate(request, error)
        if caller is None and not ((path in _OPEN_PATHS or path.startswith("/console/")) and not large):
            return problem(
                request, 401, "Send a valid key as `Authorization: Bearer KEY`.", {"WWW-Authenticate": "Bearer"}
            )
        if caller and path not in _PROBES:
            rate, moment = self._settings.requests_per_second, time.monotonic()
            if (ahead := (paid := max(moment, self._paid_until.get(caller.name, 0))) - moment) > 1:
                return problem(
                    request, 429, f"This key is over {rate:g} requests a second.", {"Retry-After": f"{ahead:.0f}"}
                )
            self._paid_until[caller.name] = paid + 1 / rate
        return self._app
