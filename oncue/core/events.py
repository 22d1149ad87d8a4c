"""What the event log holds. These are stored: a field may be added with a default, never changed or removed."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from oncue.core.messages import Arguments, Message

Cause = Literal["too_early", "wrong_tool", "wrong_arguments"]
CALLED_OFF = 0.5
"""From this `withdraw` on, the user is taken to have called the standing action off."""


class Source(BaseModel):
    """An edge of the graph: where an argument's value came from."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["message", "model", "edit", "context", "default"]
    message: int | None = Field(None, description="Index in the conversation's `messages`.")
    words: str | None = Field(None, description="As they were written there.")
    derived: bool = Field(False, description="Worked out rather than copied, as a date is from 'next Friday'.")


class _Event(BaseModel):
    model_config = ConfigDict(frozen=True)

    at: datetime | None = None


class Opened(_Event):
    kind: Literal["opened"] = "opened"
    by: str


class Posted(_Event):
    kind: Literal["posted"] = "posted"
    message: Message
    trusted: bool = True  # if not, a call that it reports satisfies no precondition


class ContextSet(_Event):
    kind: Literal["context_set"] = "context_set"
    values: dict[str, Any]


class Proposed(_Event):
    """Opens an action, or updates an open one."""

    kind: Literal["proposed"] = "proposed"
    action: str
    tool: str
    ready: bool
    arguments: Arguments
    missing: list[str] = Field(default_factory=list)
    invalid: list[str] = Field(default_factory=list)
    sources: dict[str, Source] = Field(default_factory=dict)
    requires: list[str] = Field(default_factory=list)  # tools that must be done first, and are not
    note: str | None = None
    expires_at: datetime | None = None
    hidden: bool = False  # its tool is in shadow mode


class Dismissed(_Event):
    kind: Literal["dismissed"] = "dismissed"
    action: str
    reason: Literal["withdrawn", "stale", "replaced", "expired"]


class Decided(_Event):
    """The policy has considered everything before this event."""

    kind: Literal["decided"] = "decided"
    policy: str
    # Now, soon and coming. Negligible tools are left out.
    probabilities: dict[str, tuple[float, float, float]] = Field(default_factory=dict)
    withdraw: float = 0.0
    propensity: float = 1.0  # of what was then shown; a thresholded decision is certain
    explored: dict[str, float] = Field(default_factory=dict)  # tools that were shown by chance, each with that chance
    shadow: bool = False
    canary: bool = False


class Undecided(_Event):
    kind: Literal["undecided"] = "undecided"
    reason: str


class Approved(_Event):
    kind: Literal["approved"] = "approved"
    action: str
    revision: int
    arguments: Arguments | None = None  # set when the person edited them
    by: str = ""
    automatic: bool = False
    queued: bool = False  # Oncue makes the call; otherwise the caller does


class Dispatched(_Event):
    """Committed before the call is sent, so that it is never sent twice."""

    kind: Literal["dispatched"] = "dispatched"
    action: str
    key: str  # the idempotency key that the tool is given


class Finished(_Event):
    kind: Literal["finished"] = "finished"
    action: str
    status: Literal["done", "failed", "unknown"]
    result: str
    by: str | None = None  # the person who settled an unknown outcome


class Rejected(_Event):
    kind: Literal["rejected"] = "rejected"
    action: str
    reason: str | None = None
    cause: Cause | None = None
    relayed: bool = False  # a chat model says that the user does not want it
    by: str = ""


class Seen(_Event):
    """A person had the action's card in front of them."""

    kind: Literal["seen"] = "seen"
    action: str
    by: str = ""


class Undone(_Event):
    """A person reversed a call, by means of their own."""

    kind: Literal["undone"] = "undone"
    action: str
    by: str = ""


class Withheld(_Event):
    """From here on, the conversation is not learned from, and meets no experiment."""

    kind: Literal["withheld"] = "withheld"


class Question(BaseModel):
    action: str
    revision: int


class Replied(_Event):
    """What the message just before this, which Oncue wrote, told the user and asked them."""

    kind: Literal["replied"] = "replied"
    told: dict[str, str] = Field(default_factory=dict)  # each action, with its status then
    asked: Question | None = None


class Rewound(_Event):
    """The client took back all messages after the first `keep`, to edit or regenerate a turn."""

    kind: Literal["rewound"] = "rewound"
    keep: int = Field(ge=0)


class Idled(_Event):
    kind: Literal["idled"] = "idled"


class Scored(_Event):
    kind: Literal["scored"] = "scored"
    score: float


Event = (
    Opened
    | Posted
    | ContextSet
    | Proposed
    | Dismissed
    | Decided
    | Undecided
    | Approved
    | Rejected
    | Seen
    | Undone
    | Withheld
    | Dispatched
    | Finished
    | Replied
    | Rewound
    | Idled
    | Scored
)
EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="kind")])
