"""Serving a Llama model on a CPU, as one ONNX Runtime graph.

A few tokens cost more in dispatch and memory traffic than in arithmetic. One graph cuts the first, and eight-bit
weights the second. Threads gain little by sharing a small model's brief operations, so under load two passes run side
by side. A session's threads are fixed, so that takes a second session, with its own copy of the weights.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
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
        self._embed, self._rotary = decoder.embed_tokens, decoder.rotary_emb
        self._sharing = config.num_attention_heads // config.num_key_value_heads
        self._unused = {f"{name}{lane}": np.zeros(1, kind) for lane in range(LANES) for name, kind in LANE.items()}
        self.side_by_side = min(2, _THREADS) if network.model.num_parameters() <= _MOST_TO_COPY else 1
        # The threads of a session are its caller and a pool, so two callers need a pool that is smaller by one.
        self._sessions = LlamaGraph(network.model).open([_THREADS - others for others in range(self.side_by_side)])

    def __call__(
        self, tokens: Sequence[int], positions: Sequence[int], spans: Sequence[Span], rows: Sequence[int], alone: bool
    ) -> tuple[Tensor, Tensor]:
        # Never the default dtype: transformers changes that, for all threads, while it loads the next model.
        angles = self._rotary(torch.empty(0, dtype=torch.float32), torch.tensor([positions]))
        cos, sin = (part[0].chunk(2, -1)[0].numpy() for part in angles)
        inputs = self._unused | {
            "states": self._embed(torch.tensor([tokens])).float().numpy(),
            "cos": cos,
            "sin": sin,
            "order": np.arange(len(tokens))[None],
            "rows": np.array(rows, np.int64),
        }
        counts, caches = [len(span.bias) for span in spans], [span.cache for span in spans if span.cache is not None]
        for lane, (span, cache, count, end) in enumerate(zip(spans, caches, counts, accumulate(counts), strict=True)):
            own = {
                "cache": cache.flatten(0, 1).numpy(),
                "bias": span.bias[:, : span.offset + count].float().numpy().repeat(self._sharing, 0),
                "start": [end - count],
                "end": [end],
                "past": [span.offset],
                "more": [lane + 1 < len(spans)],
            }
            inputs |= {f"{name}{lane}": np.asarray(own[name], kind) for name, kind in LANE.items()}
        hidden, logits, pairs = map(torch.from_numpy, self._sessions[0 if alone else -1].run(None, inputs))
        for span, cache, new in zip(spans, caches, pairs.split_with_sizes(counts, 2), strict=True):
            cache.flatten(0, 1).narrow(2, span.offset, new.shape[2]).copy_(new)
        return hidden[0], logits[0]
