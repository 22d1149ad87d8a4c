"""A small typed client for the HTTP API. It raises the errors in `oncue.core.errors`."""

import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from math import inf
from typing import Any, Literal, Self
from urllib.parse import quote

import httpx2

from oncue.core import errors
from oncue.core.actions import Action
from oncue.core.events import Cause
from oncue.core.messages import Arguments
from oncue.runtime.state import FullState, State

_ERRORS = {status: kind for kind, status in errors.STATUSES.items()} | {401: errors.Forbidden}
_ERRORS |= dict.fromkeys([429, 502, 504], errors.Unavailable)  # the last two are a proxy's
_PAUSE_SECONDS = 0.5


class Client:
    def __init__(self, url: str, key: str, *, timeout: float = 60) -> None:
        self._http = httpx2.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=timeout)
        self._timeout = timeout

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def post(
        self,
        conversation: str,
        messages: Sequence[Mapping[str, Any]],
        *,
        at: datetime | None = None,
        context: Mapping[str, Any] | None = None,
        learn: bool = True,
        customer: str | None = None,
        idempotency_key: str | None = None,
    ) -> State:
        body = {"messages": messages, "at": at and at.isoformat(), "context": context, "learn": learn}
        body |= {"customer": customer}
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else None
        return self._change(_path(conversation, "messages"), body, headers)

    def get(self, conversation: str) -> FullState:
        return FullState.model_validate(_checked(self._http.get(_path(conversation))).json())

    def approve(self, conversation: str, action: Action, arguments: Arguments | None = None) -> State:
        """Approves the revision in `action`, so pass the one that the person saw."""
        body = {"revision": action.revision, "arguments": arguments}
        return self._change(_path(conversation, "actions", action.id, "approve"), body)

    def reject(
        self, conversation: str, action: Action, reason: str | None = None, *, cause: Cause | None = None
    ) -> State:
        """Like `approve`, it raises `Conflict` if the action has changed since."""
        body = {"revision": action.revision, "reason": reason, "cause": cause}
        return self._change(_path(conversation, "actions", action.id, "reject"), body)

    def seen(self, conversation: str, action: Action) -> State:
        return self._change(_path(conversation, "actions", action.id, "seen"), {})

    def undo(self, conversation: str, action: Action) -> State:
        return self._change(_path(conversation, "actions", action.id, "undo"), {})

    def settle(self, conversation: str, action: Action, status: Literal["done", "failed"], result: str = "") -> State:
        return self._change(_path(conversation, "actions", action.id, "settle"), {"status": status, "result": result})

    def outcome(self, conversation: str, score: float) -> State:
        return self._change(_path(conversation, "outcome"), {"score": score})

    def erase(self, conversation: str) -> None:
        _checked(self._http.delete(_path(conversation)))

    def follow(self, conversation: str) -> Iterator[Action]:
        """Each action every time it changes, from the start of the conversation until it is erased.

        A broken stream is resumed, unless the server stays away for longer than `timeout`.
        """
        after, give_up = "0", 0.0  # which stays 0 until a stream has opened
        while True:
            try:
                with self._http.sse(_path(conversation, "events"), params={"after": after}) as events:
                    _checked(events.response)
                    give_up = inf
                    for event in events:
                        after = event.id or after
                        if event.event == "erased":
                            return
                        if event.event == "action":
                            yield Action.model_validate_json(event.data)
            except errors.NotFound:
                if give_up:
                    return
                raise
            except (httpx2.NetworkError, httpx2.TimeoutException, httpx2.RemoteProtocolError, errors.Unavailable):
                if not give_up or time.monotonic() > give_up:
                    raise
            give_up = min(give_up, time.monotonic() + self._timeout)
            time.sleep(_PAUSE_SECONDS)

    def _change(self, path: str, body: Mapping[str, Any], headers: Mapping[str, str] | None = None) -> State:
        return State.model_validate(_checked(self._http.post(path, json=body, headers=headers)).json())


def _path(*parts: str) -> str:
    if any("/" in part or part in ("", ".", "..") for part in parts):
        raise errors.InvalidInput("An id cannot be empty, '.' or '..', or hold a slash.")
    return "/v1/conversations/" + "/".join(quote(part, safe="") for part in parts)


def _checked(response: httpx2.Response) -> httpx2.Response:
    if response.is_success:
        return response
    response.read()
    detail = response.json()["detail"] if "problem" in response.headers.get("content-type", "") else response.text
    raise _ERRORS.get(response.status_code, errors.OncueError)(detail)
