"""The forward pass, as serving needs it."""

import sys
from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from oncue.agent.embedded.attention import Span
from oncue.agent.embedded.network import Network


class Passes(Protocol):
    side_by_side: int  # how many may run at once
    most_spans: int
    token_step: int  # each span is padded to a multiple of it
    cache_dtype: torch.dtype

    def __call__(
        self, tokens: Sequence[int], positions: Sequence[int], spans: Sequence[Span], rows: Sequence[int], alone: bool
    ) -> tuple[Tensor, Tensor]:
        """The hidden state of each token, and the logits that follow those in `rows`. It fills the spans' caches.

        If it is `alone`, it has one span, and no other pass needs the cores.
        """


class Eager:
    """The model's own layers, in PyTorch."""

    side_by_side, most_spans = 1, sys.maxsize
    token_step = 4  # the matrix library compiles a kernel for each new length, which costs more than padding

    def __init__(self, network: Network) -> None:
        self._network, self.cache_dtype = network, network.dtype

    def __call__(
        self, tokens: Sequence[int], positions: Sequence[int], spans: Sequence[Span], rows: Sequence[int], alone: bool
    ) -> tuple[Tensor, Tensor]:
        hidden = self._network.hidden(tokens, positions, spans)
        chosen = hidden[self._network.tensor(rows)]
        return hidden, self._network.model.get_output_embeddings()(chosen) if rows else chosen
