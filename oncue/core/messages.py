"""OpenAI chat messages, as callers send them and as the event log keeps them."""

import json
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, model_validator

MAX_NESTING = 64
ID_PATTERN = r"^[^/\x00]{1,200}$"  # a conversation's id is one segment of a URL

Arguments = dict[str, Any]


def storable(value: Any, depth: int = 0) -> Any:
    """Refuse what Python's JSON parser admits but no database or client could read back."""
    if depth > MAX_NESTING:
        raise ValueError(f"nested more than {MAX_NESTING} levels deep")
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            if not (type(item) is str and item.isascii()):  # most are, and the call would cost more than this
                storable(item, depth + 1)
    elif isinstance(value, str | float):
        try:
            json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        except ValueError:
            raise ValueError("holds NaN, infinity or half of a Unicode surrogate pair") from None
    return value


def _zoned(moment: datetime) -> datetime:
    if not 1900 <= moment.year <= 9000:
        raise ValueError("the year must be between 1900 and 9000")
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int) and not isinstance(value, bool) else value


Moment = Annotated[datetime, AfterValidator(_zoned)]
Name = Annotated[str, Field(min_length=1, max_length=200), BeforeValidator(_as_text)]
CallId = Annotated[Name | None, BeforeValidator(lambda id: None if id == "" else id)]
JsonObject = Annotated[dict[str, JsonValue], BeforeValidator(storable)]


class Function(BaseModel):
    name: Name
    arguments: str = "{}"

    @model_validator(mode="before")
    @classmethod
    def _arguments_as_text(cls, data: Any) -> Any:
        if isinstance(data, dict) and not isinstance(data.get("arguments", ""), str):
            return {**data, "arguments": json.dumps(data["arguments"] or {}, ensure_ascii=False)}
        return data

    @model_validator(mode="after")
    def _arguments_are_an_object(self) -> Self:
        try:
            parsed = self.parsed()
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError(f"the arguments of {self.name} are not JSON: {error}") from None
        if not isinstance(storable(parsed), dict):
            raise ValueError(f"the arguments of {self.name} must be a JSON object")
        return self

    def parsed(self) -> Arguments:
        arguments: Arguments = json.loads(self.arguments.strip() or "{}")
        return arguments


class ToolCall(BaseModel):
    id: CallId = None
    type: Literal["function"] = "function"
    function: Function


class Message(BaseModel):
    """A chat message. Fields that Oncue does not read are kept as they came."""

    model_config = ConfigDict(extra="allow")

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[dict[str, JsonValue]] | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: CallId = None
    is_error: bool | None = Field(None, description="On a `tool` message: the call failed.")

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        data = dict(storable(data))
        if isinstance(data.get("role"), str):
            data["role"] = data["role"].strip().lower()
        content = data.get("content")
        if data.get("role") == "tool" and content is not None and not isinstance(content, str) and not _parts(content):
            data["content"] = json.dumps(content, ensure_ascii=False)
        elif isinstance(content, int | float):
            data["content"] = str(content)
        return data

    def model_post_init(self, _: Any) -> None:
        """Unlike a validator, this does not run again for each event that holds the message."""
        # A call in a form that is not read would be learned as "nobody acted here".
        if (self.model_extra or {}).get("function_call"):
            raise ValueError("function_call is not supported; report calls as tool_calls")
        if isinstance(self.content, list) and any(p.get("type") in ("tool_use", "tool_result") for p in self.content):
            raise ValueError("tool_use and tool_result parts are not supported; use tool_calls and tool messages")
        if self.tool_calls and self.role != "assistant":
            raise ValueError("only an assistant message can carry tool_calls")
        if self.role in ("user", "tool") and "content" not in self.model_fields_set:
            raise ValueError(f"a {self.role} message needs content")

    @property
    def size(self) -> int:
        """In characters, with images, calls and fields that Oncue does not read."""
        plain = isinstance(self.content, str) and not (self.tool_calls or self.model_extra)
        return len(self.text if plain else self.model_dump_json())

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(str(part.get("text", f"[{part.get('type')}]")) for part in self.content)
        return self.content or ""


def _parts(content: Any) -> bool:
    return (
        isinstance(content, list)
        and bool(content)
        and all(isinstance(part, dict) and part.get("type") == "text" and "text" in part for part in content)
    )
