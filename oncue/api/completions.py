"""`POST /v1/chat/completions`: agent mode, for any OpenAI client."""

import hashlib
import json
import re
import secrets
import time
from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.sse import format_sse_event
from pydantic import AfterValidator, ConfigDict, Field

from oncue.core.errors import OncueError
from oncue.core.messages import ID_PATTERN, JsonObject, Message, storable
from oncue.runtime.agent_mode import AgentMode, Reply
from oncue.runtime.turns import MOST_MESSAGES, Turn

_REFERENCE = re.compile(r"\(ref ([0-9a-f]{16})\)\s*$")


class Completion(Turn):
    model_config = ConfigDict(extra="ignore")  # sampling options and the like

    messages: list[Message] = Field(min_length=1, max_length=MOST_MESSAGES, description="The whole history.")
    model: Annotated[str, AfterValidator(storable)] = "oncue"
    stream: bool | None = False
    tools: list[JsonObject] | None = Field(None, description="Those that the client runs itself.")
    user: str | None = None
    n: Literal[1] | None = 1


def routes(agent: AgentMode) -> APIRouter:
    router = APIRouter(prefix="/v1")

    @router.post("/chat/completions")
    async def complete(
        body: Completion, request: Request, x_conversation_id: Annotated[str | None, Header(pattern=ID_PATTERN)] = None
    ) -> Response:
        """Follow the conversation, act, and reply."""
        conversation, suffix = (x_conversation_id, "") if x_conversation_id else _identify(request.user.name, body)
        functions = [tool.get("function") for tool in body.tools or []]
        names = {str(function.get("name")) for function in functions if isinstance(function, dict)}
        body.messages = list(map(_without_reference, body.messages))
        reply = await agent.listen(request.user, conversation, body, names)
        pieces = _signed(agent.speak(reply), reply, suffix)
        head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": body.model}
        headers = {"X-Conversation-Id": conversation}
        if body.stream:
            return StreamingResponse(_chunks(head, reply, pieces), 200, headers, "text/event-stream")
        message = {"role": "assistant", "content": "".join([piece async for piece in pieces]) or None, **_calls(reply)}
        choice = {"index": 0, "message": message, "finish_reason": _finish(reply)}
        return JSONResponse(head | {"object": "chat.completion", "choices": [choice]}, headers=headers)

    @router.get("/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": [{"id": "oncue", "object": "model", "created": 0, "owned_by": "oncue"}]}

    return router


def _identify(key: str, body: Completion) -> tuple[str, str]:
    """The conversation, and what to add to the reply so that it is found again.

    Two users can send the very same history, so each reply ends in a random reference.
    """
    found = (_REFERENCE.search(message.text) for message in body.messages if message.role == "assistant")
    known = next((match[1] for match in found if match), None)
    reference = known or secrets.token_hex(8)
    owner = hashlib.sha256(json.dumps([key, body.user]).encode()).hexdigest()[:16]
    return f"{reference}-{owner}", f"(ref {reference})"


def _without_reference(message: Message) -> Message:
    """The reference is no part of the conversation. A model would read its digits as an amount or an id."""
    if message.role == "assistant" and (found := _REFERENCE.search(message.text)):
        return message.model_copy(update={"content": message.text[: found.start()].rstrip()})
    return message


async def _signed(pieces: AsyncIterator[str], reply: Reply, suffix: str) -> AsyncIterator[str]:
    async for piece in pieces:
        yield piece
    if suffix:
        yield f" {suffix}" if reply.text else suffix


def _calls(reply: Reply) -> dict[str, Any]:
    return {"tool_calls": [call.model_dump() for call in reply.calls]} if reply.calls else {}


def _finish(reply: Reply) -> str:
    return "tool_calls" if reply.calls else "stop"


async def _chunks(head: dict[str, Any], reply: Reply, pieces: AsyncIterator[str]) -> AsyncIterator[bytes]:
    def chunk(delta: dict[str, Any], finish: str | None = None) -> bytes:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        return format_sse_event(data_str=json.dumps(head | {"object": "chat.completion.chunk", "choices": choices}))

    yield chunk({"role": "assistant"})
    try:
        async for piece in pieces:
            yield chunk({"content": piece})
    except OncueError as error:
        yield format_sse_event(data_str=json.dumps({"error": {"message": str(error)}}))
        return
    for index, call in enumerate(reply.calls):
        yield chunk({"tool_calls": [{"index": index, **call.model_dump()}]})
    yield chunk({}, _finish(reply))
    yield format_sse_event(data_str="[DONE]")
