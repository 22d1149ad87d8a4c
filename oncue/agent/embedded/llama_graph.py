"""A Llama model as an ONNX graph with eight-bit products, over several conversations packed into one row.

Layers pass their states on in a randomly turned basis (as in QuaRot, arXiv 2404.00456). That changes no result, since
it keeps lengths, but it spreads the few huge coordinates over all the others, and only then do eight bits suffice.
Each token is rounded by itself, so its result does not depend on the others in its pass.
"""

from typing import Any

import numpy as np
import torch
from onnxruntime import InferenceSession
from torch import Tensor, nn

from oncue.agent.embedded.blueprint import Blueprint

LANES = 8
LANE: dict[str, Any] = {
    "cache": np.float16,  # each layer's keys and then its values x head x slot x width
    "bias": np.float32,  # as in `Span`, once for each of the heads that share a key
    "start": np.int64,  # of its tokens in the row
    "end": np.int64,
    "past": np.int64,  # the slots that are filled
    "more": np.bool_,  # the next lane is in use
}
"""The inputs of each conversation. Their names end in the lane's number."""
ONE_LANE = {"start0": [0], "end0": [np.iinfo(np.int64).max], "more0": [False]}
"""The inputs that a session for one conversation does not take."""

_SHARED = {"states": np.float32, "cos": np.float32, "sin": np.float32, "positions": np.int64, "rows": np.int64}
_DEVIATIONS = 4.5  # that eight bits span on either side of 0
_ZERO = np.uint8(128)


class LlamaGraph:
    def __init__(self, model: Any) -> None:
        self._model, self._config, self._op = model, model.config, Blueprint()
        self._turn = _random_turn(self._config.hidden_size)
        self._pairs: list[str] = []
        self._outputs = self._whole()

    def open(self, threads: int, *, one_lane: bool = False) -> InferenceSession:
        """Its outputs are the last hidden states, the logits after `rows`, and the new keys and values."""
        inputs = _SHARED | {f"{name}{lane}": kind for lane in range(LANES) for name, kind in LANE.items()}
        return self._op.open(inputs, self._outputs, threads, ONE_LANE if one_lane else {})

    def _whole(self) -> list[str]:
        op, decoder = self._op, self._model.get_decoder()
        turned = op("MatMul", "states", self._turn.numpy())
        states, normal = self._add(turned, op("Mul", turned, np.float32(0)))
        while decoder.layers:
            states, normal = self._layer(states, normal, decoder.layers.pop(0))
        hidden = op("MatMul", normal, (self._turn.T * decoder.norm.weight.float()).numpy())
        vocabulary = self._model.get_output_embeddings().weight.float()
        vocabulary = vocabulary - vocabulary.mean(0)  # which favours no token, and would only take up bits
        logits = self._read(op("Gather", normal, "rows", axis=1), decoder.norm, vocabulary, None)
        return [hidden, logits, op("Concat", *self._pairs, axis=0)]

    def _layer(self, states: str, normal: str, layer: Any) -> tuple[str, str]:
        op, attention, mlp = self._op, layer.self_attn, layer.mlp
        merged = self._read(
            normal, layer.input_layernorm, *_stacked(attention.q_proj, attention.k_proj, attention.v_proj)
        )
        states, normal = self._add(states, self._write(self._attend(attention, merged), attention.o_proj))
        merged = self._read(normal, layer.post_attention_layernorm, *_stacked(mlp.gate_proj, mlp.up_proj))
        gate, up = op.several(2, "Split", merged, axis=2)
        return self._add(states, self._write(op("Mul", op("QuickGelu", gate, alpha=1.0), up), mlp.down_proj))

    def _attend(self, attention: Any, merged: str) -> str:
        op, width = self._op, attention.head_dim
        heads, groups = self._config.num_attention_heads, self._config.num_key_value_heads
        by_head = op("Transpose", op("Reshape", merged, [1, 0, -1, width]), perm=[0, 2, 1, 3])
        queries, keys, values = op.several(3, "Split", by_head, [heads, groups, groups], axis=1)
        queries, keys = (op("RotaryEmbedding", part, "positions", "cos", "sin") for part in (queries, keys))
        self._pairs += (pair := [op("Cast", part, to=Blueprint.kind(np.float16)) for part in (keys, values)])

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
            mixed = op("Reshape", mixed, [1, heads, -1, width])
            if lane + 1 == LANES:
                return mixed
            return op.either(
                f"more{lane}", lambda: op("Concat", mixed, lanes_from(lane + 1), axis=2), lambda: op("Identity", mixed)
            )

        return op("Reshape", op("Transpose", lanes_from(0), perm=[0, 2, 1, 3]), [1, 0, -1])

    def _add(self, states: str, change: str) -> tuple[str, str]:
        """The sum, and the sum normalised."""
        gains, epsilon = np.ones(self._config.hidden_size, np.float32), self._config.rms_norm_eps
        normal, *_, total = self._op.several(
            4, "SkipSimplifiedLayerNormalization", states, change, gains, epsilon=epsilon
        )
        return total, normal

    def _read(self, normal: str, norm: Any, weight: Tensor, bias: Tensor | None) -> str:
        """Normalised states are about normally distributed, so their reach is known beforehand."""
        product = self._product(normal, _DEVIATIONS, (weight * norm.weight.float()) @ self._turn)
        return product if bias is None else self._op("Add", product, bias.numpy())

    def _write(self, inputs: str, linear: nn.Linear) -> str:
        op, (weight, bias) = self._op, _stacked(linear)
        reach = op("ReduceMax", op("Abs", inputs), axes=[-1])  # if it is 0, so is the result, however 0 ÷ 0 rounds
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
