"""A node of the action state graph."""

from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, Field

from oncue.core.events import Source
from oncue.core.messages import Arguments

Status = Literal["pending", "ready", "running", "done", "failed", "unknown", "dismissed"]


class Action(BaseModel):
    id: str
    tool: str
    status: Status
    arguments: Arguments
    missing: list[str] = Field(description="Arguments that it lacks, then tools that must be done first.")
    invalid: list[str] = Field(default_factory=list, description="Of those, ones whose value broke a schema or limit.")
    waits_for: Literal["arguments", "tools", "cue"] | None = Field(
        None,
        description="Why it is pending: for arguments, for other tools, or for its moment, such as a confirmation.",
    )
    confidence: float = Field(description="The chance that the call is made: in time if ready, else a little later.")
    revision: int = Field(1, description="Rises with every change of arguments.")
    sources: dict[str, Source] = Field(default_factory=dict, description="Where each argument came from.")
    replaces: str | None = Field(None, description="The dismissed action for the same tool that came just before.")
    reason: Literal["rejected", "withdrawn", "stale", "replaced", "expired"] | None = Field(
        None, description="Of dismissal."
    )
    note: str | None = Field(None, description="Why a guard holds it back, or what the person who rejected it wrote.")
    result: str | None = None
    expires_at: datetime | None = None
    approved_by: str | None = Field(None, description="A key's name, or `auto`.")
    left_to_caller: bool = Field(False, description="It is approved, and the caller makes the call and reports it.")
    undone: bool = Field(False, description="A person has since reversed the call.")

    @property
    def bound(self) -> list[str]:
        """The arguments that came from the conversation's context."""
        return [name for name, source in self.sources.items() if source.kind == "context"]

    def public(self) -> Self:
        """Without what only staff may see: bound arguments, and what one of them wrote in rejecting it."""
        if not (bound := self.bound) and self.reason != "rejected":
            return self
        given = {name: value for name, value in self.arguments.items() if name not in bound}
        return self.model_copy(update={"arguments": given, "note": None if self.reason == "rejected" else self.note})
