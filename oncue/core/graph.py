"""The action state graph: a pure fold over one conversation's events.

The fold is total. An event that the rules forbid changes nothing, so no order of events can break them.
"""

from collections import Counter
from collections.abc import Iterable, Set
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, NamedTuple

from oncue.core import events
from oncue.core.actions import Action, Status
from oncue.core.errors import Conflict, NotFound, OncueError
from oncue.core.events import Event, Source
from oncue.core.facts import Call, CallKey, Fact, Rejection, Result, Speech, call_key
from oncue.core.messages import Message, ToolCall
from oncue.core.trail import Trail

_VERDICTS = events.Approved, events.Rejected, events.Undone
_QUIET = "The user has gone quiet."


@dataclass
class Run:
    """An approved call, until it has ended. It is dispatched when Oncue sends it, or hands it to a client."""

    approved: events.Approved
    dispatched: events.Dispatched | None = None
    overtaken: bool = False  # since the approval, the user has written or someone has called this tool
    called_off: bool = False

    @property
    def handed_out(self) -> bool:
        return self.dispatched is not None and not self.approved.queued


class _Awaited(NamedTuple):
    """A call that someone else makes, whose result may yet be reported."""

    tool: str
    key: CallKey
    action: Action | None
    trusted: bool
    settled: Status | None = None  # what a person has said of it meanwhile


@dataclass(eq=False)
class Graph:
    id: str
    length: int = 0  # events applied
    messages: list[Message] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    context: dict[str, Any] = field(default_factory=dict)
    actions: dict[str, Action] = field(default_factory=dict)
    open: dict[str, Action] = field(default_factory=dict)  # by tool: a tool has one open action at most
    since: dict[str, int] = field(default_factory=dict)  # by action: `spoken` when its status or arguments last changed
    refused: set[CallKey] = field(default_factory=set)  # keys of calls that a person rejected or edited away
    made: Counter[CallKey] = field(default_factory=Counter)  # calls that were approved or made, and did not fail
    doubted: dict[str | None, CallKey] = field(default_factory=dict)  # of those, ones that a chat client says failed
    failed: set[CallKey] = field(default_factory=set)  # keys of calls that are said to have failed
    hidden: set[str] = field(default_factory=set)  # actions that nobody is shown
    runs: dict[str, Run] = field(default_factory=dict)  # by action, while it is running or unknown
    automatic: int = 0  # calls approved automatically since the user last spoke
    told: dict[str, tuple[int, str]] = field(default_factory=dict)  # by action: after which message, of what status
    asked: events.Question | None = None  # what the latest message put to the user
    trail: Trail = field(default_factory=Trail)
    learn: bool = True
    canary: bool = False  # the latest decision was a canary's
    characters: int = 0  # of its messages, results and context
    owner: str | None = None
    policy: str | None = None
    no_decision: str | None = None
    outcome: float | None = None
    step: int = 0
    spoken: int = 0
    undecided: list[int] = field(default_factory=list)  # indexes of the user's facts that no decision has followed
    called_off: set[str] = field(default_factory=set)  # tools withdrawn, or too early, since the user last spoke
    last_call_off: int | None = None  # the spoken messages up to it
    _awaited: dict[str | None, _Awaited] = field(default_factory=dict)  # by tool call id
    _day: date | None = None
    _latest: dict[str, Action] = field(default_factory=dict)  # by tool
    _successes: Counter[str] = field(default_factory=Counter)

    @property
    def completed(self) -> Set[str]:
        """Tools with a call that Oncue, or a trusted caller, has seen succeed, and that was not undone."""
        return self._successes.keys()

    def apply(self, event: Event) -> None:
        self.length += 1
        if isinstance(event, _VERDICTS) and self.objection(event):
            return
        known = len(self.facts)
        self._apply(event)
        self.trail.observe(self, event, self.facts[known:])

    def _apply(self, event: Event) -> None:
        match event.kind:
            case "opened":
                self.owner = self.owner or event.by
            case "posted":
                self._day = event.at.date() if event.at else None  # other events are in UTC, not the user's zone
                self._post(event.message, event.trusted)
            case "context_set":
                self.context.update(event.values)
                self.characters += len(str(event.values))
            case "proposed":
                self._propose(event)
            case "dismissed" if (action := self.actions.get(event.action)) and self._is_open(action):
                self._close(action, "dismissed").reason = event.reason
                self.called_off |= {action.tool} if event.reason == "withdrawn" else set()
            case "decided":
                self.policy, self.canary, self.no_decision, self.undecided = event.policy, event.canary, None, []
                if event.withdraw >= events.CALLED_OFF:
                    self.last_call_off = self.spoken
                    for approved in self.runs.values():
                        approved.called_off = True
                for action in self.open.values():
                    now, soon, coming = event.probabilities.get(action.tool, (0, 0, 0))
                    action.confidence = round(min(1.0, now + soon + coming * (action.status == "pending")), 4)
            case "undecided":
                self.no_decision = event.reason
            case "approved":
                self._approve(event)
            case "rejected":
                self._reject(event)
            case "undone":
                (action := self.actions[event.action]).undone = True
                self._successes -= Counter([action.tool])
                self.refused.add(call_key(action.tool, action.arguments))
            case "withheld":
                self.learn = False
            case "dispatched" if (run := self.runs.get(event.action)) and not run.dispatched:
                run.dispatched = event
            case "finished" if event.action in self.runs:
                self._finish(event)
            case "replied":
                self.asked = event.asked if event.asked and event.asked.action in self.actions else None
                self.told |= {action: (len(self.messages), status) for action, status in event.told.items()}
            case "rewound":
                self._rewind(event.keep)
            case "idled":
                self.step += 1
                self.facts.append(Speech(role="system", text=_QUIET, **self._place(reported=False)))
            case "scored":
                self.outcome = event.score

    def shown(self, action: str) -> Action:
        if action not in self.actions or action in self.hidden:
            raise NotFound(f"This conversation has no action {action!r}.")
        return self.actions[action]

    def objection(self, event: events.Approved | events.Rejected | events.Undone) -> OncueError | None:
        """Why a person may not approve, reject or undo this action now."""
        try:
            action = self.shown(event.action)
        except NotFound as error:
            return error
        if isinstance(event, events.Undone):
            state = "undone" if action.undone else action.status
            return None if state == "done" else Conflict(f"Only a call that is done can be undone; this is {state}.")
        if not self._is_open(action):
            return Conflict(f"The action is already {action.status}.")
        if isinstance(event, events.Rejected):
            return None
        if event.revision != action.revision:
            return Conflict(f"Revision {event.revision} is stale: the action is now at revision {action.revision}.")
        if self.undecided:
            return Conflict("The user has written since this action was proposed, and no decision has followed yet.")
        if action.status == "pending":
            return Conflict(f"The action is pending: it waits for {', '.join(action.missing) or 'its cue'}.")
        return None

    def _is_open(self, action: Action) -> bool:
        return self.open.get(action.tool) is action

    def _close(self, action: Action, status: Status) -> Action:
        del self.open[action.tool], self.since[action.id]
        action.status, action.waits_for = status, None
        return action

    def _place(self, *, reported: bool) -> dict[str, Any]:
        message = len(self.messages) - 1 if reported else None
        return {"step": self.step, "spoken": self.spoken, "message": message, "day": self._day}

    def _post(self, message: Message, trusted: bool) -> None:
        self.messages.append(message)
        self.characters += message.size
        self.asked = None
        if message.role == "tool":
            self._settle(message, trusted)
            self.facts.append(Result(text=message.text, failed=bool(message.is_error), **self._place(reported=True)))
            return
        self.step += 1
        self.spoken += not message.tool_calls
        if message.role == "user":
            self.undecided.append(len(self.facts))
            self.called_off, self.automatic = set(), 0
        for id, run in self.runs.items():
            by_hand = any(call.function.name == self.actions[id].tool for call in message.tool_calls or [])
            run.overtaken |= by_hand or message.role == "user"
        place = self._place(reported=True)
        if (text := message.text) or not message.tool_calls:
            role: Any = "system" if message.role == "developer" else message.role
            self.facts.append(Speech(role=role, text=text, **place))
        for call in message.tool_calls or []:
            self._report(call, place, trusted)
        for call in message.tool_calls or []:  # after all of them, since any one may be the standing call
            if action := self.open.get(call.function.name):
                self._close(action, "dismissed").reason = "replaced"

    def _rewind(self, keep: int) -> None:
        """Words can be taken back, and calls cannot: they stay among the facts, and are not made again."""
        if any(message.role != "assistant" for message in self.messages[keep:]):
            for action in list(self.open.values()):
                self._close(action, "dismissed").reason = "replaced"
        if any(message.role == "user" for message in self.messages[keep:]):
            for run in self.runs.values():
                run.overtaken = run.called_off = True
        for call in (call for message in self.messages[keep:] for call in message.tool_calls or []):
            if call.id in self.runs and self.runs[call.id].handed_out:
                self.actions[call.id].status = "unknown"  # the client may or may not have run it
        del self.messages[keep:]
        unanswered = [self.facts[index] for index in self.undecided]
        self.facts = [
            fact if (fact.message or 0) < keep else replace(fact, message=None)
            for fact in self.facts
            if fact.message is None or fact.message < keep or not isinstance(fact, Speech)
        ]
        self.told = {action: told for action, told in self.told.items() if told[0] <= keep}
        self.asked = None
        self.undecided = [index for index, fact in enumerate(self.facts) if any(fact is one for one in unanswered)]

    def _report(self, call: ToolCall, place: dict[str, Any], trusted: bool) -> None:
        tool, arguments = call.function.name, call.function.parsed()
        key = call_key(tool, arguments)
        approved = [one for one in self._awaited.values() if one.action and one.action.approved_by is not None]
        same = [one for one in approved if one.action and one.action.id == call.id] + [
            one
            for one in reversed(approved)
            if one.key == key and not one.settled and one.action and (trusted or one.action.status == "running")
        ]
        if same and (action := same[0].action):  # its approval already put the call among the facts
            if (run := self.runs.get(action.id)) and not run.dispatched:  # one that Oncue handed out awaits its result
                action.status = "done"
                del self.runs[action.id]
            self._awaited[call.id] = same[0]
            return
        self.made[key] += 1
        self.facts.append(Call(tool=tool, arguments=arguments, origin="by_hand" if trusted else "unverified", **place))
        action = self.open.get(tool)
        matches = action and not action.missing and call_key(tool, action.arguments) == key
        self._awaited[call.id] = _Awaited(
            tool, key, self._close(action, "done") if action and matches else None, trusted
        )

    def _settle(self, message: Message, trusted: bool) -> None:
        """An untrusted result is shown, but proves nothing. A trusted one replaces it, or a person's settlement."""
        awaited = self._awaited.get(message.tool_call_id)
        if awaited and awaited.settled:
            if not trusted:
                return
            if awaited.settled == "done":
                self._successes -= Counter([awaited.tool])
            else:
                self.made[awaited.key] += 1
        handed_out = bool(awaited and awaited.action and (run := self.runs.get(awaited.action.id)) and run.handed_out)
        if awaited and awaited.action:
            awaited.action.status, awaited.action.result = "failed" if message.is_error else "done", message.text
            self.runs.pop(awaited.action.id, None)
            self.trail.look_again(awaited.action)
        if awaited:
            call = awaited.action.id if awaited.action else message.tool_call_id
            self.doubted.pop(call, None)
            if message.is_error:
                self.failed.add(awaited.key)
            if message.is_error and not trusted and (handed_out or not awaited.trusted):
                self.doubted[call] = awaited.key
        if awaited and trusted:
            self._awaited = {id: other for id, other in self._awaited.items() if other is not awaited}
            if message.is_error:
                self.made -= Counter([awaited.key])
            elif awaited.trusted:
                self._successes[awaited.tool] += 1

    def _finish(self, event: events.Finished) -> None:
        action = self.actions[event.action]
        action.status, action.result = event.status, event.result
        self.characters += len(event.result)
        if event.status == "unknown":
            return
        del self.runs[action.id]
        awaited, self._awaited = self._awaited, {}
        for id, one in awaited.items():
            if one.action is not action:
                self._awaited[id] = one
            elif event.by:
                self._awaited[id] = one._replace(settled=event.status)
        if event.status == "done":
            self._successes[action.tool] += 1
        else:
            self.made -= Counter([call_key(action.tool, action.arguments)])
            self.failed.add(call_key(action.tool, action.arguments))
        self.facts.append(Result(text=event.result, failed=event.status == "failed", **self._place(reported=False)))

    def _propose(self, event: events.Proposed) -> None:
        action = self.actions.get(event.action)
        if action is not self.open.get(event.tool):
            return
        status: Status = "ready" if event.ready and not event.missing and not event.requires else "pending"
        if action is None:
            before = self._latest.get(event.tool)
            action = Action(
                id=event.action,
                tool=event.tool,
                status=status,
                arguments=event.arguments,
                missing=[],
                confidence=0,
                replaces=before.id if before and before.status == "dismissed" else None,
            )
            self.actions[action.id] = self.open[action.tool] = self._latest[action.tool] = action
        revised = event.arguments != action.arguments
        if action.id not in self.since or status != action.status or revised:
            self.since[action.id] = self.spoken
        action.revision += revised
        action.status, action.arguments, action.missing = status, event.arguments, event.missing + event.requires
        action.sources, action.expires_at = event.sources, event.expires_at
        action.note, action.invalid = event.note, event.invalid
        (self.hidden.add if event.hidden else self.hidden.discard)(action.id)
        action.waits_for = None
        if status == "pending":
            action.waits_for = "arguments" if event.missing else "tools" if event.requires else "cue"

    def _approve(self, event: events.Approved) -> None:
        action = self._close(self.actions[event.action], "running")
        if event.arguments is not None and event.arguments != action.arguments:
            self.refused.add(call_key(action.tool, action.arguments))
            action.sources = {
                name: action.sources[name]
                if name in action.sources and action.arguments.get(name) == value
                else Source(kind="edit")
                for name, value in event.arguments.items()
            }
            action.arguments = event.arguments
            action.revision += 1
        key = call_key(action.tool, action.arguments)
        self.made[key] += 1
        action.approved_by, action.left_to_caller = event.by, not event.queued
        self.automatic += event.automatic
        self.runs[action.id] = Run(event)
        if not event.queued:
            self._awaited[action.id] = _Awaited(action.tool, key, action, trusted=True)
        self.step += 1
        origin: Any = "automatic" if event.automatic else "approved"
        self.facts.append(
            Call(tool=action.tool, arguments=action.arguments, origin=origin, **self._place(reported=False))
        )

    def _reject(self, event: events.Rejected) -> None:
        action = self._close(self.actions[event.action], "dismissed")
        action.reason, action.note = "rejected", event.reason
        if event.cause == "too_early":  # it may come back, once the user has said more
            self.called_off.add(action.tool)
            return
        self.refused.add(call_key(action.tool, action.arguments))
        self.step += 1
        self.facts.append(Rejection(tool=action.tool, **self._place(reported=False)))


def fold(conversation: str, log: Iterable[Event]) -> Graph:
    graph = Graph(conversation)
    for event in log:
        graph.apply(event)
    return graph
