"""The meaning of one message as a vector, from a pretrained BERT sentence encoder that is copied into the adapter."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession
from safetensors.numpy import save_file
from tokenizers import Tokenizer

from oncue.agent.arrays import reading
from oncue.agent.blueprint import Blueprint
from oncue.agent.readout import Floats

_FILE = "encoder.safetensors"
_TOKENS = 64
_WORDS = "embeddings.word_embeddings"


class Encoder:
    def __init__(self, arrays: dict[str, NDArray[Any]]) -> None:
        """They have the names of the model's own. Beside each rounded `.weight` are its rows' `.steps`."""
        self._arrays, self.width = arrays, arrays[f"{_WORDS}.weight"].shape[1]
        self._tokenizer = Tokenizer.from_buffer(arrays["tokenizer"].tobytes())
        self._tokenizer.enable_truncation(_TOKENS)
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True
        self._session = _open(arrays)

    @classmethod
    def rounded(cls, weights: Mapping[str, Floats], config: Any, tokenizer: Tokenizer) -> Self:
        """To seven bits, whose sums overflow on no processor."""
        positions, kinds = (weights[f"embeddings.{name}_embeddings.weight"] for name in ("position", "token_type"))
        arrays: dict[str, NDArray[Any]] = {
            "positions": positions[:_TOKENS] + kinds[0],
            "tokenizer": np.frombuffer(tokenizer.to_str().encode(), np.uint8),
            "sizes": np.array([config.num_hidden_layers, config.num_attention_heads]),
            "epsilon": np.array([config.layer_norm_eps]),
        }
        for name, weight in weights.items():
            if weight.ndim == 1:
                arrays[name] = weight
            elif name.startswith((_WORDS, "encoder")):
                arrays[name.replace(".weight", ".steps")] = steps = abs(weight).max(1).clip(min=1e-12) / 63
                arrays[name] = (weight / steps[:, None]).round().astype(np.int8)
        return cls(arrays)

    @classmethod
    def load(cls, folder: Path) -> Self:
        with reading(folder / _FILE) as arrays:
            return cls(arrays)

    def save(self, folder: Path) -> None:
        save_file(self._arrays, folder / _FILE)

    def __call__(self, text: str) -> Floats:
        """One at a time: states are rounded too, and in a batch each vector would depend on the others."""
        arrays, tokens = self._arrays, self._tokenizer.encode(text).ids
        words = arrays[f"{_WORDS}.weight"][tokens] * arrays[f"{_WORDS}.steps"][tokens, None]
        ((vector,),) = self._session.run(None, {"states": (words + arrays["positions"][: len(tokens)])[None]})
        meaning: Floats = vector
        return meaning


def _open(arrays: Mapping[str, NDArray[Any]]) -> InferenceSession:
    op, (layers, heads) = Blueprint(), arrays["sizes"].tolist()

    def product(states: str, *names: str) -> str:
        whole, steps, bias = (
            np.concatenate([arrays[f"{name}.{part}"] for name in names]) for part in ("weight", "steps", "bias")
        )
        return op("DynamicQuantizeMatMul", states, whole.T, steps, np.int8(0), bias)

    def normal(states: str, name: str) -> str:
        gains, shifts = (arrays[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return op("LayerNormalization", states, gains, shifts, epsilon=arrays["epsilon"].item())

    def added(states: str, found: str, name: str) -> str:
        return normal(op("Add", states, product(found, f"{name}.dense")), name)

    states = normal("states", "embeddings")
    for layer in map("encoder.layer.{}".format, range(layers)):
        merged = product(states, *(f"{layer}.attention.self.{part}" for part in ("query", "key", "value")))
        mixed = op("MultiHeadAttention", *op.several(3, "Split", merged, axis=2), num_heads=heads)
        states = added(states, mixed, f"{layer}.attention.output")
        states = added(states, op("Gelu", product(states, f"{layer}.intermediate.dense")), f"{layer}.output")
    mean = op("ReduceMean", states, axes=[1], keepdims=0)
    return op.open({"states": np.float32}, [op("LpNormalization", mean)], 1)
