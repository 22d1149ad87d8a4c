"""The policy of one training rollout: it samples where a server takes the likeliest, and remembers what it drew."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from oncue.agent.engine import Engine, Form, Reading
from oncue.agent.policy import Policy
from oncue.agent.prompt import Prompt, Renderer
from oncue.agent.readout import Readout
from oncue.agent.timing import Calibration, Chances, Open
from oncue.core.graph import Graph


class Choice(NamedTuple):
    end: int  # the fact after which it was made
    tool: str | None  # that it called


class Writing(NamedTuple):
    end: int
    form: Form
    values: list[list[int] | None]


class Actor(Policy):
    def __init__(self, renderer: Renderer, readout: Readout, engine: Engine, rng: Random) -> None:
        super().__init__("student", renderer, readout, Calibration(), engine)
        self._rng = rng
        self.choices: list[Choice] = []
        self.writings: list[Writing] = []

    def _statuses(self, graph: Graph, chances: dict[str, Chances], withdraw: float) -> dict[str, Open]:
        """One call or none, by their odds. Were each tool drawn alone, it would learn to try them all."""
        odds = [one.now / max(1 - one.now, 1e-9) for one in chances.values()]
        (tool,) = self._rng.choices([None, *chances], [1, *odds])
        self.choices.append(Choice(len(graph.facts) - 1, tool))
        return {tool: "ready"} if tool else {}

    async def _ask(self, graph: Graph, prompt: Prompt, forms: Sequence[Form]) -> Reading:
        reading = await self.engine.read(graph.id, prompt.tokens, forms, self._rng.getrandbits(62))
        self.writings += (Writing(len(prompt) - 1, *pair) for pair in zip(forms, reading.values, strict=True))
        return reading
