"""Serving a Llama model on a CPU, as one ONNX Runtime graph.

A few tokens cost more in dispatch and memory traffic than in arithmetic. One graph cuts the first, and eight-bit
weights the second. Threads gain little by sharing a small model's brief operations, so under load two passes run side
by side. A session's threads are fixed, so a lone conversation has a second session, with its own copy of the weights
and fewer operations.
"""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from oncue.agent.embedded.attention import Span
from oncue.agent.embedded.llama_graph import LANE, LANES, LlamaGraph
from oncue.agent.embedded.network import Network

_THREADS = torch.get_num_threads()
_MOST_TO_COPY = 400_000_000  # parameters


def can_compile(network: Network) -> bool:
    config = network.model.config
    return network.device.type == "cpu" and config.model_type == "llama" and config.hidden_act == "silu"


class Compiled:
    """A `Passes`. It takes the network's layers away, to free their memory."""

    most_spans, token_step, cache_dtype = LANES, 1, torch.float16

    def __init__(self, network: Network) -> None:
        decoder, config = network.model.get_decoder(), network.model.config
        self._embeddings, self._angles = decoder.embed_tokens.weight, cache(partial(_angles, decoder.rotary_emb))
        self._sharing = config.num_attention_heads // config.num_key_value_heads
        self._unused = {f"{name}{lane}": np.zeros(1, kind) for lane in range(1, LANES) for name, kind in LANE.items()}
        self.side_by_side = min(2, _THREADS) if network.model.num_parameters() <= _MOST_TO_COPY else 1
        graph, others = LlamaGraph(network.model), self.side_by_side - 1
        self._shared = graph.open(_THREADS - others)  # that counts one caller, and the other needs a core too
        self._lone = graph.open(_THREADS, one_lane=True) if others else None

    def __call__(
        self, tokens: Sequence[int], positions: Sequence[int], spans: Sequence[Span], rows: Sequence[int], alone: bool
    ) -> tuple[Tensor, Tensor]:
        lone = self._lone if alone else None
        inputs = self._unused | {
            "states": self._embeddings[np.array([tokens])].float().numpy(),
            "positions": np.array([positions], np.int64),
            "rows": np.array(rows, np.int64),
            **self._angles(2 ** max(len(tokens), *positions).bit_length()),  # the operator wants a row a token, too
        }
        places, start = [], 0
        for lane, span in enumerate(spans):
            assert span.cache is not None
            states, bias = span.cache.flatten(0, 1).numpy(), span.bias.numpy()
            end, filled = start + len(bias), span.offset + len(bias)
            own = {"cache": states, "bias": np.tile(bias[:, :filled], (self._sharing, 1)), "past": [span.offset]}
            own |= {} if lone else {"start": [start], "end": [end], "more": [lane + 1 < len(spans)]}
            inputs |= {f"{name}{lane}": np.asarray(value, LANE[name]) for name, value in own.items()}
            places.append((states[:, :, span.offset : filled], slice(start, end)))
            start = end
        hidden, logits, pairs = (lone or self._shared).run(None, inputs)
        for slots, new in places:
            slots[:] = pairs[:, :, new]
        return torch.from_numpy(hidden[0]), torch.from_numpy(logits[0])


def _angles(rotary: Any, count: int) -> dict[str, NDArray[np.float32]]:
    # Never the default dtype: transformers changes that, for all threads, while it loads the next model.
    parts = rotary(torch.empty(0, dtype=torch.float32), torch.arange(count)[None])
    return {
        name: part[0].chunk(2, -1)[0].contiguous().numpy() for name, part in zip(("cos", "sin"), parts, strict=True)
    }
