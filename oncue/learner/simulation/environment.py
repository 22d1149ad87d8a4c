"""The interface of an environment."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from random import Random
from typing import Any, NamedTuple

from oncue.agent.reactions import Kind
from oncue.core.errors import InvalidInput, ToolError
from oncue.core.messages import Arguments


class Utterance(NamedTuple):
    text: str
    strategy: Kind = "neutral"  # private: it may earn credit, and the agent never sees it
    last: bool = False


class User(ABC):
    @abstractmethod
    async def respond(self, said: str | None) -> Utterance:
        """`said` is the agent's reply, or None to open the conversation."""


class World(ABC):
    """The state of one run of one task."""

    goal: str = ""  # what an LLM user is told that they want

    @abstractmethod
    def call(self, tool: str, arguments: Arguments) -> str:
        """One of the agent's tools. Raise `ToolError` to refuse."""

    def perform(self, tool: str, arguments: Arguments) -> str:
        """One of the user's own steps."""
        raise ToolError(f"The user cannot {tool}.")

    @abstractmethod
    def succeeded(self) -> bool:
        """Judged on the final state alone."""


class Environment(ABC):
    tools: Sequence[dict[str, Any]]  # as in a catalog file
    user_tools: Sequence[dict[str, Any]] = ()

    @abstractmethod
    def tasks(self, split: str) -> Sequence[str]:
        """Their names. Learning uses the splits `train` and `test`."""

    @abstractmethod
    def world(self, task: str) -> World: ...

    def user(self, world: World, rng: Random) -> User:
        raise InvalidInput("This environment has no scripted user. Set simulation.user to judge.")

    def examples(self) -> Iterator[dict[str, Any]]:
        """Conversations to import for the cold start."""
        raise InvalidInput("This environment has no examples. Import conversations of your own.")
