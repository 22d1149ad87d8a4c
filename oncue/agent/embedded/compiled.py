"""Serving a Llama model on a CPU, as one ONNX Runtime graph.

A few tokens cost more in dispatch and memory traffic than in arithmetic. One graph cuts the first, and eight-bit
weights the second. Threads gain little by sharing a small model's brief operations, so under load two passes run side
by side. A session's threads are fixed, so a lone conversation has a second session, with its own copy of the weights
and fewer operations.
"""

from collections.abc import Sequence
from copy import deepcopy
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from oncue.agent.embedded.attention import TRUNK, Span, visibility
from oncue.agent.embedded.cache import Sheet
from oncue.agent.embedded.llama_graph import LANE, ZERO, LlamaGraph
from oncue.agent.embedded.network import Network
from oncue.agent.embedded.passes import Row
from oncue.agent.embedded.rounding import Rounded
from oncue.agent.embedded.sample import sample_inputs
from oncue.agent.readout import Floats

_THREADS = torch.get_num_threads()
_MOST_TO_COPY = 400_000_000  # parameters


def can_compile(network: Network) -> bool:
    config = network.model.config
    return network.device.type == "cpu" and config.model_type == "llama" and config.hidden_act == "silu"


class Compiled:
    """A `Passes`. It takes the network's layers away, to free their memory."""

    most_spans, token_step = 8, 1

    def __init__(self, network: Network, labels: Sequence[int], start: int) -> None:
        model, config = network.model, network.model.config
        self._angles = cache(partial(_angles, model.get_decoder().rotary_emb))
        self._sharing = config.num_attention_heads // config.num_key_value_heads
        lanes = range(1, self.most_spans)
        self._unused = {f"{name}{lane}": np.zeros(1, kind) for lane in lanes for name, kind in LANE.items()}
        self.side_by_side = min(2, _THREADS) if model.num_parameters() <= _MOST_TO_COPY else 1
        self._opening = _opening(network, start)
        weights = Rounded(model, network.label_weights(labels), sample_inputs(network, start))
        self._embeddings, others = weights.embeddings, self.side_by_side - 1
        keys, values = self._opening.states.float().unbind(1)
        self._opening.states = torch.stack([keys, values @ weights.value_turn], 1).half()
        # A session's threads count one caller, and the other needs a core too.
        self._shared = LlamaGraph(weights, config, self.most_spans).open(_THREADS - others)
        self._lone = LlamaGraph(weights, config, 1).open(_THREADS) if others else None

    def sheet(self) -> Sheet:
        return deepcopy(self._opening)

    def __call__(self, row: Row, alone: bool) -> tuple[Floats, Tensor]:
        lone, count = self._lone if alone else None, len(row.tokens)
        inputs = {
            "embeddings": self._embeddings.take([row.tokens], 0),
            "zeros": np.full(count, ZERO),
            "sizes": np.array([len(span.bias) for span in row.spans] + [0] * (self.most_spans - len(row.spans))),
            "positions": np.array([row.positions], np.int64),
            "probes": np.array(row.probes, np.int64),
            "choices": np.array(row.choices, np.int64),
            **self._angles(2 ** max(count, *row.positions).bit_length()),  # the operator wants a row a token, too
            **({} if lone else self._unused),
        }
        places, start = [], 0
        for lane, span in enumerate(row.spans):
            assert span.cache is not None
            states, bias = span.cache.numpy(), span.bias.numpy()
            states = states.reshape(-1, *states.shape[2:])
            end, filled = start + len(bias), span.offset + len(bias)
            bias = np.concatenate([bias[:, :filled]] * self._sharing)
            own = {"cache": states, "bias": bias, "past": [len(states), span.offset], "more": [end < count]}
            inputs |= {f"{name}{lane}": np.asarray(value, LANE[name]) for name, value in own.items()}
            places.append((states[:, :, span.offset : filled], slice(start, end)))
            start = end
        labels, logits, pairs = (lone or self._shared).run(None, inputs)
        for slots, new in places:
            slots[:] = pairs[:, :, new]
        return labels[0], torch.from_numpy(logits[0])


@torch.no_grad()
def _opening(network: Network, start: int) -> Sheet:
    """The token that starts every prompt, unrounded. All others attend to it, so its error would be in them all."""
    sheet = Sheet(network)
    slots = sheet.reserve(1)
    network.hidden([start], [0], [Span(visibility([TRUNK] * slots, [0], 0), sheet.states)])
    sheet.tokens = [start]
    return sheet


def _angles(rotary: Any, count: int) -> dict[str, NDArray[np.float32]]:
    # Never the default dtype: transformers changes that, for all threads, while it loads the next model.
    parts = rotary(torch.empty(0, dtype=torch.float32), torch.arange(count)[None])
    return {
        name: part[0].chunk(2, -1)[0].contiguous().numpy() for name, part in zip(("cos", "sin"), parts, strict=True)
    }
