"""The forward pass, as serving needs it."""

import sys
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from torch import Tensor

from oncue.agent.embedded.attention import Span
from oncue.agent.embedded.cache import Sheet
from oncue.agent.embedded.network import Network
from oncue.agent.readout import Floats


class Row(NamedTuple):
    """The new tokens of one pass."""

    tokens: Sequence[int]
    positions: Sequence[int]
    spans: Sequence[Span]
    probes: Sequence[int]  # indexes of tokens
    choices: Sequence[int]


class Passes(Protocol):
    side_by_side: int  # how many may run at once
    most_spans: int
    token_step: int  # each span is padded to a multiple of it

    def sheet(self) -> Sheet:
        """The cache of a new conversation."""

    def __call__(self, row: Row, alone: bool) -> tuple[Floats, Tensor]:
        """The labels' logits after each probe, and all tokens' logits after each choice. It fills the spans' caches.

        If it is `alone`, it has one span, and no other pass needs the cores.
        """


class Eager:
    """The model's own layers, in PyTorch."""

    side_by_side, most_spans = 1, sys.maxsize
    token_step = 4  # the matrix library compiles a kernel for each new length, which costs more than padding

    def __init__(self, network: Network, labels: Sequence[int]) -> None:
        self._network, self._label_weights = network, network.label_weights(labels)

    def sheet(self) -> Sheet:
        return Sheet(self._network)

    def __call__(self, row: Row, alone: bool) -> tuple[Floats, Tensor]:
        network = self._network
        hidden = network.hidden(row.tokens, row.positions, row.spans)
        probed, chosen = hidden[network.tensor(row.probes)], hidden[network.tensor(row.choices)]
        labels = (probed.float() @ self._label_weights.T).cpu().numpy()
        return labels, network.model.get_output_embeddings()(chosen) if row.choices else chosen
