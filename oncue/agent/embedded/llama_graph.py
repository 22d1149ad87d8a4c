"""A Llama model as an ONNX graph with eight-bit products, over several conversations packed into one row.

Layers pass their states on in a randomly turned basis (as in QuaRot, arXiv 2404.00456). That changes no result, since
it keeps lengths, but it spreads the few huge coordinates over all the others, and only then do eight bits suffice.
Each token is rounded by itself, so its result does not depend on the others in its pass.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from onnxruntime import InferenceSession
from torch import Tensor, nn

from oncue.agent.embedded.blueprint import Blueprint

LANES = 8
LANE: dict[str, Any] = {
    "cache": np.float16,  # each layer's keys and then its values x head x slot x width
    "bias": np.float32,  # as in `Span`, with a row for each of the heads that share a key
    "start": np.int64,  # of its tokens in the row
    "end": np.int64,
    "past": np.int64,  # the slots that are filled
    "more": np.bool_,  # the next lane is in use
}
"""The inputs of each conversation. Their names end in the lane's number."""

_SHARED = {"states": np.float32, "cos": np.float32, "sin": np.float32, "order": np.int64, "rows": np.int64}
_DEVIATIONS = 4.5  # that eight bits span on either side of 0
_ZERO = np.uint8(128)


class LlamaGraph:
    def __init__(self, model: Any) -> None:
        self._model, self._config, self._op = model, model.config, Blueprint()
        self._turn = _random_turn(self._config.hidden_size)
        self._pairs: list[str] = []

    def open(self, threads: Sequence[int]) -> list[InferenceSession]:
        """Each gives the last hidden states, the logits after `rows`, and the new keys and values."""
        op, decoder = self._op, self._model.get_decoder()
        states = op("MatMul", "states", self._turn.numpy())
        while decoder.layers:
            states = self._layer(states, decoder.layers.pop(0))
        hidden = op("MatMul", self._norm(states), (self._turn.T * decoder.norm.weight.float()).numpy())
        vocabulary = self._model.get_output_embeddings().weight.float()
        vocabulary = vocabulary - vocabulary.mean(0)  # which favours no token, and would only take up bits
        logits = self._read(op("Gather", states, "rows", axis=1), decoder.norm, vocabulary, None)
        inputs = _SHARED | {f"{name}{lane}": kind for lane in range(LANES) for name, kind in LANE.items()}
        outputs = [hidden, logits, op("Concat", *self._pairs, axis=0)]
        return [op.open(inputs, outputs, number) for number in threads]

    def _layer(self, states: str, layer: Any) -> str:
        op, attention, mlp = self._op, layer.self_attn, layer.mlp
        parts = attention.q_proj, attention.k_proj, attention.v_proj
        merged = self._read(states, layer.input_layernorm, *_stacked(*parts))
        queries, keys, values = op.several(3, "Split", merged, [part.out_features for part in parts], axis=2)
        states = op("Add", states, self._write(self._attend(attention, queries, keys, values), attention.o_proj))
        merged = self._read(states, layer.post_attention_layernorm, *_stacked(mlp.gate_proj, mlp.up_proj))
        gate, up = op.several(2, "Split", merged, axis=2)
        return op("Add", states, self._write(op("Mul", op("QuickGelu", gate, alpha=1.0), up), mlp.down_proj))

    def _attend(self, attention: Any, queries: str, keys: str, values: str) -> str:
        op, width, groups = self._op, attention.head_dim, self._config.num_key_value_heads
        shared = width * attention.num_key_value_groups

        def by_group(part: str) -> str:
            return op("Transpose", op("Reshape", part, [1, 0, groups, -1]), perm=[0, 2, 1, 3])

        queries, keys = (op("RotaryEmbedding", part, "order", "cos", "sin") for part in (queries, keys))
        queries = by_group(queries)
        self._pairs += (pair := [op("Cast", by_group(part), to=Blueprint.kind(np.float16)) for part in (keys, values)])

        def own(part: str, lane: int) -> str:
            return op("Slice", part, f"start{lane}", f"end{lane}", [2])

        def with_past(row: int, new: str, lane: int) -> str:
            past = op("Slice", f"cache{lane}", [row, 0], op("Concat", [row + 1], f"past{lane}", axis=0), [0, 2])
            return op("Cast", op("Concat", past, own(new, lane), axis=2), to=Blueprint.kind(np.float32))

        def lanes_from(lane: int) -> str:
            keys, values = (with_past(row, new, lane) for row, new in enumerate(pair, 2 * attention.layer_idx))
            stacked = op("Reshape", own(queries, lane), [1, groups, -1, width])
            scores = op("FusedMatMul", stacked, keys, transB=1, alpha=attention.scaling)
            mixed = op("MatMul", op("Softmax", op("Add", scores, f"bias{lane}")), values)
            if lane + 1 == LANES:
                return mixed
            return op.either(
                f"more{lane}", lambda: op("Concat", mixed, lanes_from(lane + 1), axis=2), lambda: op("Identity", mixed)
            )

        by_token = op("Transpose", op("Reshape", lanes_from(0), [1, groups, -1, shared]), perm=[0, 2, 1, 3])
        return op("Reshape", by_token, [1, -1, groups * shared])

    def _norm(self, states: str) -> str:
        gains = np.ones(self._config.hidden_size, np.float32)
        return self._op("SimplifiedLayerNormalization", states, gains, axis=-1, epsilon=self._config.rms_norm_eps)

    def _read(self, states: str, norm: Any, weight: Tensor, bias: Tensor | None) -> str:
        """Normalised states are about normally distributed, so their reach is known beforehand."""
        product = self._product(self._norm(states), _DEVIATIONS, (weight * norm.weight.float()) @ self._turn)
        return product if bias is None else self._op("Add", product, bias.numpy())

    def _write(self, inputs: str, linear: nn.Linear) -> str:
        op, (weight, bias) = self._op, _stacked(linear)
        reach = op("Add", op("ReduceMax", op("Abs", inputs), axes=[-1]), np.float32(1e-12))
        product = op("Mul", self._product(op("Div", inputs, reach), 1, self._turn.T @ weight), reach)
        return product if bias is None else op("Add", product, (bias @ self._turn).numpy())

    def _product(self, inputs: str, reach: float, weight: Tensor) -> str:
        op, step, steps = self._op, np.float32(reach / 127), weight.abs().amax(1).clamp(min=1e-12) / 127
        whole, zero = (weight.T / steps).round_().numpy(), np.int8(0) if _sums_safely() else _ZERO
        rounded = op("QuantizeLinear", inputs, step, _ZERO)
        return op("MatMulIntegerToFloat", rounded, (whole + zero).astype(zero.dtype), step, steps.numpy(), _ZERO, zero)


def _sums_safely() -> bool:
    """Without VNNI, an x86 processor's sums of products with signed weights overflow."""
    return any(torch.cpu.get_capabilities().get(feature) for feature in ("avx512_vnni", "avx_vnni"))


def _random_turn(size: int) -> Tensor:
    noise = torch.randn(size, size, dtype=torch.float32, generator=torch.Generator().manual_seed(0))
    turn: Tensor = torch.linalg.qr(noise).Q
    return turn


def _stacked(*parts: nn.Linear) -> tuple[Tensor, Tensor | None]:
    """The weights and biases of layers that have the same input."""
    bias = None if parts[0].bias is None else torch.cat([part.bias for part in parts]).float()
    return torch.cat([part.weight for part in parts]).float(), bias
