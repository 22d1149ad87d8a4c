"""Keys and values for each conversation, under a memory cap."""

from collections import OrderedDict
from collections.abc import Sequence
from math import prod

import torch
from torch import Tensor

from oncue.agent.embedded.network import Network
from oncue.agent.readout import Floats

_BLOCK = 128  # growing copies a cache, and few distinct shapes keep the matrix library's compiled kernels in use


class Sheet:
    """One conversation's cache. The first slots hold the prompt; branches use those after it as scratch space."""

    def __init__(self, network: Network) -> None:
        config = network.model.config
        width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        self._shape = (config.num_hidden_layers, 2, config.num_key_value_heads, width)
        self.states: Tensor = torch.zeros((*self._shape[:3], 0, width), dtype=network.dtype, device=network.device)
        self.tokens: list[int] = []
        self.logits: Floats | None = None  # of the labels, after the last token

    def bytes_for(self, slots: int) -> int:
        return max(self.states.nbytes, prod(self._shape) * _round_up(slots, _BLOCK) * self.states.element_size())

    def keep_prefix(self, tokens: Sequence[int]) -> None:
        """Trust only what matches token for token, so that no caller can be served another prompt's states."""
        if tokens != self.tokens or self.logits is None:
            del self.tokens[shared_length(self.tokens, tokens[:-1]) :]
            self.logits = None

    def reserve(self, slots: int) -> int:
        """Make room, and say how many slots there are. A pass uses all: a slice would have to be copied."""
        if (lacking := _round_up(slots, _BLOCK) - self.states.shape[3]) > 0:
            self.states = torch.nn.functional.pad(self.states, (0, 0, 0, lacking))
        return self.states.shape[3]


class Shelf:
    """The sheets that are not in use, least recently used first."""

    def __init__(self) -> None:
        self._sheets: OrderedDict[str, Sheet] = OrderedDict()
        self.bytes = 0

    def take(self, conversation: str) -> Sheet | None:
        sheet = self._sheets.pop(conversation, None)
        self.bytes -= sheet.states.nbytes if sheet else 0
        return sheet

    def put(self, conversation: str, sheet: Sheet) -> None:
        self.take(conversation)
        self._sheets[conversation] = sheet
        self.bytes += sheet.states.nbytes

    def shrink(self, limit: int) -> None:
        while self._sheets and self.bytes > limit:
            self.take(next(iter(self._sheets)))


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
