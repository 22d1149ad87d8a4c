"""A Llama model's weights in eight bits.

Layers pass their states on in a randomly turned basis (as in QuaRot, arXiv 2404.00456). That changes no result, since
it keeps lengths, but it spreads the few huge coordinates over all the others, and only then do eight bits suffice.
Each head's values are turned too. A gate's outputs exist only during a pass, so they are turned then, in small blocks.

Half of a normalised state is the same for all tokens. That part goes unrounded into a bias. Each of a gate's outputs is
scaled to share its size evenly with the weights that read it (as in SmoothQuant, arXiv 2211.10438).
"""

from math import gcd
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from oncue.agent.readout import Floats

_BLOCK = 16  # larger ones cost more time, and leave as much error
_CENTRING = 0.7  # the share of the mean that is taken away: with all, a token unlike the sample would be clipped
_PAIR = 144  # times an input of up to 227, which nearly all are, it fits in sixteen bits


class Matrix(NamedTuple):
    whole: NDArray[np.int8]  # inputs x outputs
    steps: Floats  # by output
    bias: Floats | None


class Reader(NamedTuple):
    """Matrices that read one normalised state."""

    centre: Floats
    matrices: list[Matrix]


class Layer(NamedTuple):
    attention: Reader  # one matrix for queries, keys and values
    mixing: Matrix
    gate: Reader  # the gate, and what it lets through
    down: Matrix


class Rounded:
    """It takes the model's layers away, to free their memory. Each norm's gains go into the matrices after it."""

    def __init__(self, model: Any, label_weights: Tensor, sample: dict[nn.Module, Tensor]) -> None:
        """`sample` is from `sample_inputs`, and is used up too."""
        decoder, config, self._sample = model.get_decoder(), model.config, sample
        self._turn, self.value_turn = _random_turn(config.hidden_size), _random_turn(config.head_dim)
        self.gate_turn = _hadamard(gcd(_BLOCK, config.intermediate_size))
        self.embeddings = (decoder.embed_tokens.weight.float() @ self._turn).half().numpy()
        self.labels = ((label_weights * decoder.norm.weight.float()) @ self._turn).T.numpy()
        self.layers = [self._layer(decoder.layers.pop(0)) for _ in range(len(decoder.layers))]
        vocabulary = model.get_output_embeddings().weight.float()
        vocabulary = vocabulary - vocabulary.mean(0)  # which favours no token, and would only take up bits
        self.vocabulary = self._reading(decoder.norm, (vocabulary, None))

    def _layer(self, layer: Any) -> Layer:
        attention, mlp = layer.self_attn.float(), layer.mlp.float()
        for part in attention.v_proj.parameters():
            part.data = _in_blocks(part.t(), self.value_turn).t()
        sizes = _balance(self._sample.pop(mlp.down_proj), mlp.down_proj.weight)
        mlp.down_proj.weight.data *= sizes
        for part in mlp.up_proj.parameters():
            part.data = (part.t() / sizes).t()
        return Layer(
            self._reading(layer.input_layernorm, _stacked(attention.q_proj, attention.k_proj, attention.v_proj)),
            self._writing(attention.o_proj, self.value_turn),
            self._reading(layer.post_attention_layernorm, _stacked(mlp.gate_proj), _stacked(mlp.up_proj)),
            self._writing(mlp.down_proj, self.gate_turn),
        )

    def _reading(self, norm: Any, *parts: tuple[Tensor, Tensor | None]) -> Reader:
        states = self._sample.pop(norm) @ self._turn
        mean = nn.functional.rms_norm(states, states.shape[1:], eps=norm.variance_epsilon).mean(0)
        centre, matrices = _CENTRING * mean, []
        for weight, bias in parts:  # each gets the bias with which the mean state comes out exactly
            matrix = _rounded(turned := (weight * norm.weight.float()) @ self._turn, None)
            found = ((mean - centre) @ torch.from_numpy(matrix.whole).float()).numpy() * matrix.steps
            matrices.append(matrix._replace(bias=nn.functional.linear(mean, turned, bias).numpy() - found))
        return Reader(centre.numpy(), matrices)

    def _writing(self, part: nn.Linear, inputs_turn: Tensor) -> Matrix:
        bias = None if part.bias is None else part.bias @ self._turn
        return _rounded(self._turn.T @ _in_blocks(part.weight, inputs_turn), bias)


def _stacked(*parts: nn.Linear) -> tuple[Tensor, Tensor | None]:
    bias = None if parts[0].bias is None else torch.cat([part.bias for part in parts])
    return torch.cat([part.weight for part in parts]), bias


def _balance(inputs: Tensor, weight: Tensor) -> Tensor:
    """What to divide each input by. The floors allow for one that the sample never stirs, or that nothing reads."""
    said, read = (one + one.median() / 10 + 1e-12 for one in (inputs.square().mean(0), weight.square().mean(0)))
    sizes = (said / read) ** 0.25
    return sizes / sizes.median()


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
    steps = weight.abs().amax(1).clamp(min=1e-12) / 127
    if not _sums_safely():
        steps = steps.maximum((weight[:, :-1:2] + weight[:, 1::2]).abs_().amax(1) / _PAIR)
    whole = (weight.T / steps).round_().numpy().astype(np.int8, order="C")
    return Matrix(whole, steps.numpy(), None if bias is None else bias.numpy())


def _sums_safely() -> bool:
    """Without VNNI, an x86 processor adds each two neighbouring products in sixteen bits, and clips what is more."""
    return any(torch.cpu.get_capabilities().get(feature) for feature in ("avx512_vnni", "avx_vnni"))
