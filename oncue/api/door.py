"""What every request passes before its body is read: the key check, the size limit and the request metrics."""

import hmac
import time

from prometheus_client import Histogram
from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oncue.api.problems import problem, translate
from oncue.core.access import ADMIN, Caller
from oncue.core.errors import Unavailable
from oncue.runtime.batching import Batcher
from oncue.storage.keys import Keys

MAX_BODY_BYTES = 4 * 2**20
_OPEN_PATHS = {"/healthz", "/readyz", "/docs", "/openapi.json"}

REQUEST_SECONDS = Histogram("oncue_request_seconds", "Time to answer a request.", ["route", "status"])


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

    def __init__(self, app: ASGIApp, keyring: Keyring) -> None:
        self._app, self._keyring = RequestBodyLimitMiddleware(app, MAX_BODY_BYTES), keyring

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, request = time.perf_counter(), Request(scope)

        async def timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "name", "none")
                REQUEST_SECONDS.labels(route, message["status"]).observe(time.perf_counter() - started)
            await send(message)

        try:
            scope["user"] = await self._keyring.identify(request.headers)
        except Unavailable as error:
            return await (await translate(request, error))(scope, receive, timed)
        answer: ASGIApp = self._app
        if scope["user"] is None and scope["path"] not in _OPEN_PATHS:
            answer = problem(
                request, 401, "Send a valid key as `Authorization: Bearer KEY`.", {"WWW-Authenticate": "Bearer"}
            )
        elif int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            answer = problem(
                request, 413, f"The body is over {MAX_BODY_BYTES // 2**20} MiB. Send fewer messages at a time."
            )
        await answer(scope, receive, timed)
