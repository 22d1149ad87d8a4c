"""The column mapping: which columns of two CSV exports hold what. Usual headings need no entry."""

from pathlib import Path
from typing import Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationError

from oncue.core.errors import InvalidInput, explain
from oncue.core.messages import Name
from oncue.core.settings import Section
from oncue.learner.importing.cells import DateOrder
from oncue.learner.importing.sheets import Sheet, plain
from oncue.tools.documents import read_document

_THREADS = ("conversation", "ticket", "chat", "session", "thread", "case", "dialog", "dialogue", "conv")
_USUAL = {
    "conversation": [f"{name} id" for name in _THREADS] + list(_THREADS),
    "time": ["timestamp", "datetime", "sent at", "performed at", "time", "created at", "created", "sent", "at", "when"],
    "role": ["role", "speaker", "sender type", "author type", "author role", "sender", "author", "from", "who"],
    "text": ["text", "content", "message", "body", "utterance", "message text", "comment"],
    "customer": ["customer id"],
    "tool": ["tool", "action", "tool name", "action name", "action type", "function", "operation", "event"],
    "arguments": ["arguments", "args", "parameters", "params"],
    "result": ["result", "output", "response"],
}
_ROLES = {
    "user": ["user", "customer", "client", "visitor", "end user", "caller", "requester", "human", "inbound"],
    "assistant": ["assistant", "agent", "operator", "support", "staff", "rep", "bot", "outbound"],
    "system": ["system"],
}


class _Columns(Section):
    encoding: str | None = None
    conversation: Name | None = None
    time: Name | None = None


class MessageColumns(_Columns):
    role: Name | None = None
    text: Name | None = None
    customer: Name | None = None


class ActionColumns(_Columns):
    tool: Name | None = None
    arguments: Name | dict[str, Name] | None = None  # a column of JSON objects, or each parameter's column
    result: Name | None = None


class Mapping(Section):
    messages: MessageColumns = MessageColumns()
    actions: ActionColumns = ActionColumns()
    roles: dict[Name, Literal["user", "assistant", "system", "skip"]] = Field({})
    tools: dict[Name, Name] = Field({})  # the export's name of an action, to the tool's
    dates: DateOrder | None = None
    decimal: Literal[".", ","] | None = None
    timezone: ZoneInfo | None = None
    within_minutes: float = Field(60, ge=0)  # how long after the last message an action still belongs to it

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.model_validate(read_document(path))
        except ValidationError as error:
            raise InvalidInput(f"{path}: {explain(error)}") from None

    def speakers(self) -> dict[str, str]:
        usual = {plain(name): role for role, names in _ROLES.items() for name in names}
        return usual | {plain(name): role for name, role in self.roles.items()}

    def sheet(self, path: Path, columns: _Columns) -> Sheet:
        """A parameter's own column is the field `arguments.NAME`."""
        given = columns.model_dump(exclude_none=True, exclude={"encoding"})
        wanted = {field: _USUAL[field] for field in type(columns).model_fields if field in _USUAL}
        wanted["time"] = [*wanted["time"], "date"]
        if isinstance(given.get("arguments"), dict):
            given |= {f"arguments.{name}": column for name, column in given.pop("arguments").items()}
            del wanted["arguments"]
        required = [field for field in wanted if field not in ("customer", "arguments", "result")]
        try:
            return Sheet(
                path, wanted | {f: [column] for f, column in given.items()}, [*required, *given], columns.encoding
            )
        except InvalidInput as error:
            hint = " A CSV of actions goes after --actions." if isinstance(columns, MessageColumns) else ""
            raise InvalidInput(f"{error} A --mapping file can name the columns and the encoding.{hint}") from None
