"""What became of each suggestion: who saw it, and what they did. It is part of the graph's fold."""

from datetime import datetime
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, Field

from oncue.core import events
from oncue.core.actions import Action, Status
from oncue.core.facts import Call, Fact
from oncue.core.messages import Arguments

if TYPE_CHECKING:
    from oncue.core.graph import Graph

Fate = Literal[
    "standing",
    "approved",
    "edited",
    "by_hand",  # a person made this very call elsewhere
    "by_hand_edited",  # or one of the same tool, with other arguments
    "automatic",
    "unverified",  # a chat client says that it made the call
    "rejected",
    "undone",
    "withdrawn",  # the user called it off
    "ignored",  # it was seen, and lapsed
    "unseen",
    "missed",  # a person made a call that no suggestion stood for
]
ACCEPTED: tuple[Fate, ...] = ("approved", "edited", "by_hand", "by_hand_edited")
CALLED: tuple[Fate, ...] = (*ACCEPTED, "missed", "automatic")
REFUSED: tuple[Fate, ...] = ("rejected", "undone")
_EXCERPT = 200
_COPIED = "tool", "arguments", "bound", "revision", "status", "confidence", "expires_at"


class Suggestion(BaseModel):
    """From when an action becomes ready until it is no longer; or a call that was missed."""

    number: int
    action: str | None
    tool: str
    arguments: Arguments
    bound: list[str] = Field(default_factory=list, description="Arguments that came from the context.")
    revision: int = 1
    status: Status
    step: int = Field(description="The step after which it was decided.")
    spoken: int
    said: str = Field("", description="The start of the user's latest message.")
    policy: str
    confidence: float = 0
    propensity: float = Field(1, description="The chance that it was shown. Below 1 only for exploration.")
    shadow: bool = False
    seen_by: str | None = None
    audience: Literal["operator", "user"] | None = Field(None, description="Null if nobody is known to have seen it.")
    told_at: int | None = Field(None, description="The step at which agent mode first told the user of it.")
    fate: Fate = "standing"
    cause: events.Cause | None = None
    by: str | None = Field(None, description="Who approved, rejected or undid it.")
    lead: int | None = Field(None, description="Spoken messages from the suggestion to its call.")
    seconds: float | None = Field(None, description="How long the call took, if Oncue made it.")
    expires_at: datetime | None = None

    @property
    def refuses_tool(self) -> bool:
        """And not only its moment or its arguments."""
        return self.fate in REFUSED and self.cause in (None, "wrong_tool")


class Trail:
    def __init__(self) -> None:
        self.suggestions: list[Suggestion] = []
        self.latest: dict[str, Suggestion] = {}  # by action
        self.changed: set[int] = set()  # since whoever stores them last cleared this
        self._live: dict[str, Suggestion] = {}  # by action, until it has ended
        self._decided = events.Decided(policy="")
        self._sent: dict[str, datetime] = {}
        self._said = ""

    def observe(self, graph: "Graph", event: events.Event, facts: list[Fact]) -> None:
        """After an event that took effect, and added these facts."""
        match event.kind:
            case "posted" if event.message.role == "user":
                self._said = event.message.text[:_EXCERPT]
            case "posted" if graph.policy:
                for fact in facts:
                    if isinstance(fact, Call):
                        self._reported(graph, fact)
            case "decided":
                self._decided = event
                for action in graph.open.values():
                    if action.status == "ready" and action.id not in self._live:
                        self._open(graph, action)
            case "seen" if event.action in self._live:
                self._see(self._live[event.action], event.by, "operator")
            case "replied":
                for id in [*event.told, *([event.asked.action] if event.asked else [])]:
                    if id in self.latest:
                        self.latest[id].told_at = self.latest[id].told_at or graph.step
                        self._see(self.latest[id], graph.owner, "user")
            case "rewound":  # what the user now says is no reaction to a reply that was taken back
                kept = max((fact.step for fact in graph.facts if fact.message is not None), default=0)
                for told in (one for one in self.suggestions if (one.told_at or 0) > kept):
                    told.told_at, told.audience = None, "operator" if told.by else None
                    self.changed.add(told.number)
            case "approved" | "rejected":
                self._judge(graph, event)
            case "dispatched" if event.at:
                self._sent[event.action] = event.at
            case "finished" if event.at and not event.by and event.action in self._live.keys() & self._sent:
                self._live[event.action].seconds = (event.at - self._sent.pop(event.action)).total_seconds()
            case "undone" if one := self.latest.get(event.action):
                one.fate, one.by = "undone", event.by
                self._see(one, event.by, "operator")
        for id, one in list(self._live.items()):
            self._follow(graph.actions[id], one)

    def look_again(self, action: Action) -> None:
        """At an action that had ended, and whose result has come since."""
        if action.id in self.latest:
            self._live[action.id] = self.latest[action.id]

    def _add(self, graph: "Graph", **fields: object) -> Suggestion:
        place = {"number": len(self.suggestions), "step": graph.step, "spoken": graph.spoken, "said": self._said}
        decided = {"policy": self._decided.policy, "shadow": self._decided.shadow}
        self.suggestions.append(one := Suggestion.model_validate(place | decided | fields))
        self.changed.add(one.number)
        return one

    def _open(self, graph: "Graph", action: Action) -> Suggestion:
        self._live[action.id] = self.latest[action.id] = self._add(
            graph,
            **{name: getattr(action, name) for name in _COPIED},
            action=action.id,
            propensity=self._decided.explored.get(action.tool, 1),
            shadow=self._decided.shadow or action.id in graph.hidden,
        )
        return self._live[action.id]

    def _see(self, one: Suggestion, by: str | None, audience: Literal["operator", "user"]) -> None:
        if one.audience != "user":
            one.seen_by, one.audience = one.seen_by or by, audience
        self.changed.add(one.number)

    def _judge(self, graph: "Graph", event: events.Approved | events.Rejected) -> None:
        action = graph.actions[event.action]
        one = self._live.get(action.id) or self._open(graph, action)
        if isinstance(event, events.Rejected):
            one.fate, one.cause = "withdrawn" if event.relayed else "rejected", event.cause
        else:
            one.fate = "automatic" if event.automatic else "approved" if action.revision == event.revision else "edited"
            one.lead = graph.spoken - one.spoken
        if one.fate not in ("automatic", "withdrawn"):
            one.by = event.by
            self._see(one, event.by, "operator")

    def _reported(self, graph: "Graph", call: Call) -> None:
        standing = (one for one in self._live.values() if one.tool == call.tool and one.fate == "standing")
        if one := next(standing, None):
            same = graph.actions[str(one.action)].status == "done"
            one.fate = "unverified" if call.origin == "unverified" else "by_hand" if same else "by_hand_edited"
            one.lead = graph.spoken - one.spoken
        elif call.origin == "by_hand":
            self._add(graph, action=None, tool=call.tool, arguments=call.arguments, status="done", fate="missed")

    def _follow(self, action: Action, one: Suggestion) -> None:
        if (one.status, one.revision) != (action.status, action.revision):
            one.status, one.revision, one.arguments = action.status, action.revision, action.arguments
            one.bound, one.expires_at, one.said = action.bound, action.expires_at, self._said
            self.changed.add(one.number)
        if one.fate == "standing" and action.status != "ready":
            one.fate = "withdrawn" if action.reason == "withdrawn" else "ignored" if one.audience else "unseen"
        if action.status not in ("ready", "running", "unknown"):
            del self._live[action.id]
