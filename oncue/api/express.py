"""A short way for the one request that comes at every turn. FastAPI's own costs as much as all the rest of a turn.

It takes only a request that is plainly right. Any other goes on to the ordinary route, which says what is wrong.
"""

import re
from contextlib import suppress
from types import SimpleNamespace

from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oncue.api.problems import translate
from oncue.core.errors import OncueError
from oncue.core.messages import ID_PATTERN
from oncue.runtime.turns import Conversations, Turn

_PATH = re.compile(f"/v1/conversations/({ID_PATTERN[1:-1]})/messages")
_ROUTE = SimpleNamespace(name="post_messages", path="/v1/conversations/{id}/messages")


class Express:
    def __init__(self, app: ASGIApp, conversations: Conversations) -> None:
        self._app, self._conversations = app, conversations

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or not (path := _PATH.fullmatch(scope["path"])):
            return await self._app(scope, receive, send)
        headers, request, turn = dict(scope["headers"]), Request(scope, receive), None
        key = headers.get(b"idempotency-key", b"").decode("latin-1")
        if headers.get(b"content-type") != b"application/json" or b"transfer-encoding" in headers or len(key) > 255:
            return await self._app(scope, receive, send)
        try:
            body = await request.body()
        except ClientDisconnect:
            return None
        except HTTPException as refusal:
            return await (await translate(request, refusal))(scope, receive, send)
        with suppress(ValidationError):
            turn = Turn.model_validate_json(body)
        if turn is None:
            unread: list[Message] = [{"type": "http.request", "body": body}]

            async def again() -> Message:
                return unread.pop() if unread else await receive()

            return await self._app(scope, again, send)
        scope["route"] = _ROUTE
        try:
            state = await self._conversations.post(scope["user"], path[1], turn, key)
            answer = Response(state.model_dump_json(), media_type="application/json")
        except OncueError as error:
            answer = await translate(request, error)
        await answer(scope, receive, send)
