"""A conversation as callers see it."""

from typing import Any, Self

from pydantic import BaseModel, Field

from oncue.core.graph import Action, Graph


class State(BaseModel):
    id: str
    policy: str | None = Field(description="The adapter version that made the latest decision.")
    no_decision: str | None = Field(description="Why no decision followed the latest messages, if none did.")
    shadow: bool = Field(description="The server is in shadow mode: do not show these actions to anyone.")
    actions: list[Action]
    outcome: float | None

    @classmethod
    def of(cls, graph: Graph, *, shadow: bool, **more: Any) -> Self:
        actions = [action.model_copy() for action in graph.actions.values()]  # the graph changes them in place
        return cls(
            id=graph.id,
            policy=graph.policy,
            no_decision=graph.no_decision,
            shadow=shadow,
            actions=actions,
            outcome=graph.outcome,
            **more,
        )


class FullState(State):
    context: dict[str, Any]
    messages: list[dict[str, Any]]
