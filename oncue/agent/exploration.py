"""Now and then showing a suggestion that just missed its threshold, so that the log holds answers about those too."""

from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

from oncue.core.graph import Graph


class Exploration(NamedTuple):
    share: float
    allows: Callable[[str], bool]  # by tool

    def draw(self, graph: Graph, close: Sequence[str]) -> tuple[dict[str, float], float]:
        """The tools to show, each with its chance, and the chance of this whole draw. A retry draws the same."""
        tools = [tool for tool in close if self.allows(tool) and tool not in graph.called_off]
        shown = [tool for tool in tools if Random(repr((graph.id, graph.step, tool))).random() < self.share]
        return dict.fromkeys(shown, self.share), self.share ** len(shown) * (1 - self.share) ** (
            len(tools) - len(shown)
        )
