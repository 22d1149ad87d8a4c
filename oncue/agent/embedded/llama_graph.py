"""A Llama model as an ONNX graph with eight-bit products, over several conversations packed into one row.

Each token is rounded by itself, so its result does not depend on the others in its pass. Attention is written as plain
products, with the heads that share a key stacked, since the runtime's own operator takes more processor time.
"""

from typing import Any

import numpy as np
from onnxruntime import InferenceSession

from oncue.agent.blueprint import Blueprint, Value
from oncue.agent.embedded.rounding import Matrix, Reader, Rounded
from oncue.agent.readout import Floats

ZERO = np.uint8(128)
LANE: dict[str, Any] = {
    "cache": np.float16,  # each layer's keys and then its values x head x slot x width
    "bias": np.float32,  # as in `Span`, once for each of the heads that share a key
    "past": np.int64,  # the sizes of the cache's first and third axes, less the slots that are not filled
    "more": np.bool_,  # the next lane is in use
}
"""The inputs of each conversation. Their names end in the lane's number."""

_SHARED = {
    "embeddings": np.float16,  # 1 x token x width
    "zeros": np.uint8,  # `ZERO` for each token
    "sizes": np.int64,  # the number of tokens in each lane
    "positions": np.int64,
    "cos": np.float32,
    "sin": np.float32,
    "probes": np.int64,  # see `Passes`
    "choices": np.int64,
}
_REACH = 3.8  # of eight bits, either side of the centre: about three deviations for a token unlike the sample


class LlamaGraph:
    def __init__(self, weights: Rounded, config: Any, lanes: int) -> None:
        self._weights, self._config, self._lanes, self._op = weights, config, lanes, Blueprint()
        self._pairs: list[str] = []

    def open(self, threads: int) -> InferenceSession:
        """Its outputs are those of `Passes`, and the new keys and values."""
        op, weights = self._op, self._weights
        states, zeros = op("Cast", "embeddings", to=Blueprint.kind(np.float32)), "zeros"
        for layer in weights.layers:
            mixed = self._attend(*self._read(self._normal(states), layer.attention))
            if layer is weights.layers[-1]:  # only these tokens' last states are read
                rows = op("Concat", "probes", "choices", axis=0)
                states, mixed = (op("Gather", part, rows, axis=1) for part in (states, mixed))
                zeros = op("Gather", zeros, rows)
            states = self._write(states, mixed, zeros, layer.mixing)
            gate, up = self._read(self._normal(states), layer.gate)
            blocks = op("Reshape", op("Mul", op("QuickGelu", gate, alpha=1.0), up), [-1, len(weights.gate_turn)])
            turned = op("Reshape", op("MatMul", blocks, weights.gate_turn.numpy()), [1, -1, len(layer.down.whole)])
            states = self._write(states, turned, zeros, layer.down)
        sizes = op("Concat", op("Shape", "probes"), op("Shape", "choices"), axis=0)
        probes, choices = op.several(2, "Split", self._normal(states), sizes, axis=1)
        outputs = [op("MatMul", probes, weights.labels), *self._read(choices, weights.vocabulary)]
        inputs = _SHARED | {f"{name}{lane}": kind for lane in range(self._lanes) for name, kind in LANE.items()}
        return op.open(inputs, [*outputs, op("Concat", *self._pairs, axis=0)], threads)

    def _attend(self, merged: str) -> str:
        op, width, first = self._op, self._config.head_dim, len(self._pairs)
        heads, groups = self._config.num_attention_heads, self._config.num_key_value_heads
        by_head = op("Transpose", op("Reshape", merged, [1, 0, -1, width]), perm=[0, 2, 1, 3])
        queries, keys, values = op.several(3, "Split", by_head, [heads, groups, groups], axis=1)
        queries, keys = (op("RotaryEmbedding", part, "positions", "cos", "sin") for part in (queries, keys))
        self._pairs += (pair := [op("Cast", part, to=Blueprint.kind(np.float16)) for part in (keys, values)])
        by_lane = [
            op.several(self._lanes, "Split", part, "sizes", axis=2) if self._lanes > 1 else [part]
            for part in (queries, *pair)
        ]

        def with_past(row: int, new: str, lane: int) -> str:
            one_row = [2 * len(self._weights.layers), 1]  # a step that leaves the axis
            past = op("Slice", f"cache{lane}", [row, 0], f"past{lane}", [0, 2], one_row)
            return op("Cast", op("Concat", past, new, axis=2), to=Blueprint.kind(np.float32))

        def lanes_from(lane: int) -> str:
            keys, values = (with_past(row, new[lane], lane) for row, new in enumerate(by_lane[1:], first))
            stacked = op("Reshape", by_lane[0][lane], [1, groups, -1, width])
            scores = op("FusedMatMul", stacked, keys, transB=1, alpha=width**-0.5)
            mixed = op("MatMul", op("Softmax", op("Add", scores, f"bias{lane}")), values)
            mixed = op("Reshape", mixed, [1, heads, -1, width])
            if lane + 1 == self._lanes:
                return mixed
            return op.either(
                f"more{lane}", lambda: op("Concat", mixed, lanes_from(lane + 1), axis=2), lambda: op("Identity", mixed)
            )

        return op("Reshape", op("Transpose", lanes_from(0), perm=[0, 2, 1, 3]), [1, 0, -1])

    def _normal(self, states: str) -> str:
        gains = np.ones(self._config.hidden_size, np.float32)
        return self._op("SimplifiedLayerNormalization", states, gains, epsilon=self._config.rms_norm_eps)

    def _read(self, normal: str, reader: Reader) -> list[str]:
        """Normalised states are about normally distributed, so their reach is known beforehand."""
        op, step = self._op, np.float32(_REACH / 127)
        rounded = op("QuantizeLinear", op("Sub", normal, reader.centre), step, ZERO)
        return [self._product(rounded, step, matrix, matrix.bias) for matrix in reader.matrices]

    def _write(self, states: str, inputs: str, zeros: str, matrix: Matrix) -> str:
        op = self._op
        # If a step is 0, so is the result, however 0 ÷ 0 rounds.
        steps = op("Mul", op("ReduceMax", op("Abs", inputs), axes=[-1]), np.float32(1 / 127))
        rounded = op("QuantizeLinear", inputs, op("Reshape", steps, [-1]), zeros, axis=1)
        states = op("Add", states, self._product(rounded, steps, matrix))
        return states if matrix.bias is None else op("Add", states, matrix.bias)

    def _product(self, rounded: str, step: Value, matrix: Matrix, bias: Floats | None = None) -> str:
        """The operator's own `bias` is right only if all tokens share one step."""
        inputs = rounded, matrix.whole, step, matrix.steps, ZERO, np.int8(0), "" if bias is None else bias
        return self._op("MatMulIntegerToFloat", *inputs)
