"""A conversation as callers see it."""

from itertools import islice
from typing import Any, Self

from pydantic import BaseModel, Field

from oncue.core.access import Caller
from oncue.core.actions import Action
from oncue.core.errors import NotFound
from oncue.core.graph import Graph

_RECENT = 50


class State(BaseModel):
    id: str
    policy: str | None = Field(description="The adapter version that made the latest decision.")
    no_decision: str | None = Field(description="Why no decision followed the latest messages, if none did.")
    shadow: bool = Field(description="The server is in shadow mode: do not show these actions to anyone.")
    actions: list[Action] = Field(
        description="Oldest first. After a change: the latest 50, and any that has not ended."
    )
    outcome: float | None

    @classmethod
    def of(cls, graph: Graph, actions: list[Action], *, shadow: bool, **more: Any) -> Self:
        return cls(
            id=graph.id,
            policy=graph.policy,
            no_decision=graph.no_decision,
            outcome=graph.outcome,
            shadow=shadow,
            actions=actions,
            **more,
        )


class FullState(State):
    context: dict[str, Any] | None = Field(description="Null unless the key has the backend role.")
    messages: list[dict[str, Any]]


def recent_actions(graph: Graph) -> list[Action]:
    """Those that have not ended, and the latest of the rest, so that a turn's cost does not grow with their number.

    They are copies, since the graph changes its actions in place until they are dismissed.
    """
    latest = list(islice(reversed(graph.actions), _RECENT))[::-1]
    live = [*graph.runs, *(action.id for action in graph.open.values())]
    ids = [id for id in live if id not in latest] + latest
    shown = [graph.actions[id] for id in ids if id not in graph.hidden]
    return [action if action.status == "dismissed" else action.model_copy() for action in shown]


def as_seen_by(caller: Caller, actions: list[Action]) -> list[Action]:
    return actions if caller.is_staff else [action.public() for action in actions]


def changed_actions(before: list[Action], graph: Graph) -> list[Action]:
    """Those that are new or different, apart from their confidence, which moves at every step."""
    old = {action.id: action for action in before}
    now = {id: graph.actions[id] for id in old if id not in graph.hidden} | {a.id: a for a in recent_actions(graph)}
    return [new for id, new in now.items() if id not in old or _gist(new) != _gist(old[id])]


def _gist(action: Action) -> dict[str, Any]:
    return vars(action) | {"confidence": None}


def no_such(conversation: str) -> NotFound:
    return NotFound(f"There is no conversation {conversation!r}.")


def seen_by(caller: Caller, graph: Graph) -> Graph:
    if not graph.length or not caller.sees(graph.owner):
        raise no_such(graph.id)
    return graph
