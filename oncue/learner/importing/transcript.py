"""One past conversation, whatever file it came from."""

import hashlib
import json
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from oncue.core.errors import InvalidInput, explain
from oncue.core.events import Posted
from oncue.core.messages import Message, Moment, Name

Complain = Callable[[str], None]


class Transcript(BaseModel):
    id: Name | None = None
    messages: list[Message] = Field(min_length=1)
    started_at: Moment | None = None
    customer: Name | None = None
    group: Name | None = Field(None, exclude=True)  # the task of which this is one run
    outcome: float | None = Field(None, exclude=True)
    times: list[Moment] = Field([], exclude=True)  # of each message, where the file has them

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "Transcript":
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InvalidInput(explain(error)) from None

    def name(self) -> str:
        """A row without an id is named after its content, so that importing it again finds it."""
        if self.id:
            return self.id
        content = json.dumps(self.model_dump(mode="json", exclude_none=True), sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()[:32]

    def events(self) -> list[Posted]:
        times: list[datetime | None] = [*self.times] or [self.started_at] * len(self.messages)
        return [Posted(kind="posted", at=at, message=one) for at, one in zip(times, self.messages, strict=True)]


class Row(NamedTuple):
    place: str
    transcript: Transcript


def call_message(id: str, tool: Any, arguments: Any) -> dict[str, Any]:
    return {"role": "assistant", "content": None, "tool_calls": [tool_call(id, tool, arguments)]}


def tool_call(id: Any, tool: Any, arguments: Any) -> dict[str, Any]:
    return {"id": id, "type": "function", "function": {"name": tool, "arguments": arguments}}


def result_message(id: Any, content: Any) -> dict[str, Any]:
    return {"role": "tool", "tool_call_id": id, "content": content}
