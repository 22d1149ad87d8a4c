"""A Llama model's weights in eight bits.

Layers pass their states on in a randomly turned basis (as in QuaRot, arXiv 2404.00456). That changes no result, since
it keeps lengths, but it spreads the few huge coordinates over all the others, and only then do eight bits suffice.
Each head's values are turned too. A gate's outputs exist only during a pass, so they are turned then, in small blocks.
"""

from math import gcd
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from oncue.agent.readout import Floats

_BLOCK = 16  # larger ones cost more time, and leave as much error


class Matrix(NamedTuple):
    whole: NDArray[np.int8 | np.uint8]  # inputs x outputs
    zero: np.int8 | np.uint8
    steps: Floats  # by output
    bias: Floats | None


class Layer(NamedTuple):
    attention: Matrix  # queries, keys and values
    mixing: Matrix
    gate: Matrix
    up: Matrix
    down: Matrix


class Rounded:
    """It takes the model's layers away, to free their memory. Each norm's gains go into the matrices after it."""

    def __init__(self, model: Any, label_weights: Tensor) -> None:
        decoder, config = model.get_decoder(), model.config
        self._turn, self.value_turn = _random_turn(config.hidden_size), _random_turn(config.head_dim)
        self.gate_turn = _hadamard(gcd(_BLOCK, config.intermediate_size))
        self.embeddings = (decoder.embed_tokens.weight.float() @ self._turn).half().numpy()
        self.labels = ((label_weights * decoder.norm.weight.float()) @ self._turn).T.numpy()
        self.layers = [self._layer(decoder.layers.pop(0)) for _ in range(len(decoder.layers))]
        vocabulary = model.get_output_embeddings().weight.float()
        vocabulary = vocabulary - vocabulary.mean(0)  # which favours no token, and would only take up bits
        self.vocabulary = _rounded((vocabulary * decoder.norm.weight.float()) @ self._turn, None)

    def _layer(self, layer: Any) -> Layer:
        attention, mlp, norm = layer.self_attn, layer.mlp, layer.post_attention_layernorm
        values = attention.v_proj.float()
        values.weight.data = _in_blocks(values.weight.T, self.value_turn).T
        if values.bias is not None:
            values.bias.data = _in_blocks(values.bias, self.value_turn)
        return Layer(
            self._reading(layer.input_layernorm, attention.q_proj, attention.k_proj, values),
            self._writing(attention.o_proj, self.value_turn),
            self._reading(norm, mlp.gate_proj),
            self._reading(norm, mlp.up_proj),
            self._writing(mlp.down_proj, self.gate_turn),
        )

    def _reading(self, norm: Any, *parts: nn.Linear) -> Matrix:
        bias = None if parts[0].bias is None else torch.cat([part.bias for part in parts]).float()
        return _rounded((torch.cat([part.weight for part in parts]).float() * norm.weight.float()) @ self._turn, bias)

    def _writing(self, part: nn.Linear, inputs_turn: Tensor) -> Matrix:
        bias = None if part.bias is None else part.bias.float() @ self._turn
        return _rounded(self._turn.T @ _in_blocks(part.weight.float(), inputs_turn), bias)


def _random_turn(size: int) -> Tensor:
    noise = torch.randn(size, size, dtype=torch.float32, generator=torch.Generator().manual_seed(0))
    turn: Tensor = torch.linalg.qr(noise).Q
    return turn


def _hadamard(size: int) -> Tensor:
    """The turn that spreads each coordinate evenly."""
    signs = [[(-1) ** (row & column).bit_count() for column in range(size)] for row in range(size)]
    return torch.tensor(signs, dtype=torch.float32).div(size**0.5)


def _in_blocks(rows: Tensor, turn: Tensor) -> Tensor:
    return (rows.reshape(-1, len(turn)) @ turn).view(rows.shape)


def _rounded(weight: Tensor, bias: Tensor | None) -> Matrix:
    steps, zero = weight.abs().amax(1).clamp(min=1e-12) / 127, np.int8(0) if _sums_safely() else np.uint8(128)
    whole = ((weight.T / steps).round_().numpy() + zero).astype(zero.dtype, order="C")
    return Matrix(whole, zero, steps.numpy(), None if bias is None else bias.numpy())


def _sums_safely() -> bool:
    """Without VNNI, an x86 processor's sums of products with signed weights overflow."""
    return any(torch.cpu.get_capabilities().get(feature) for feature in ("avx512_vnni", "avx_vnni"))
