"""A conversation as callers see it."""

from typing import Any, Self

from pydantic import BaseModel, Field

from oncue.core.actions import Action
from oncue.core.graph import Graph


class State(BaseModel):
    id: str
    policy: str | None = Field(description="The adapter version that made the latest decision.")
    no_decision: str | None = Field(description="Why no decision followed the latest messages, if none did.")
    shadow: bool = Field(description="The server is in shadow mode: do not show these actions to anyone.")
    actions: list[Action]
    outcome: float | None

    @classmethod
    def of(cls, graph: Graph, *, shadow: bool, **more: Any) -> Self:
        return cls(
            id=graph.id,
            policy=graph.policy,
            no_decision=graph.no_decision,
            shadow=shadow,
            actions=shown_actions(graph),
            outcome=graph.outcome,
            **more,
        )


class FullState(State):
    context: dict[str, Any] | None = Field(description="Null unless the key has the backend role.")
    messages: list[dict[str, Any]]


def shown_actions(graph: Graph) -> list[Action]:
    """Copies, since the graph changes its actions in place."""
    return [action.model_copy() for action in graph.actions.values() if action.id not in graph.hidden]


def changed_actions(before: list[Action], graph: Graph) -> list[Action]:
    """Those that are new or different, apart from their confidence, which moves at every step."""
    old = {action.id: action.model_dump(exclude={"confidence"}) for action in before}
    return [new for new in shown_actions(graph) if new.model_dump(exclude={"confidence"}) != old.get(new.id)]
