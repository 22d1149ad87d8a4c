"""Faster passes on an x86 CPU, where a few tokens cost more in re-packing and dispatch than in arithmetic.

The results are those of the stock layers, which a test checks.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from oncue.agent.embedded.attention import Span, attend
from oncue.agent.embedded.network import Network


class _Linear(nn.Module):
    """One or more linear layers of the same input, laid out for oneDNN once and not at every pass."""

    def __init__(self, *parts: nn.Linear, inputs: Tensor | float = 1, outputs: Tensor | float = 1) -> None:
        """`inputs` and `outputs` are factors, which are folded into the weights."""
        super().__init__()
        weight = torch.cat([part.weight for part in parts])
        scaled = ((weight.float() * inputs).T * outputs).T.contiguous().to(weight.dtype)
        self._weight = torch.ops.mkldnn._reorder_linear_weight(scaled, 16)
        self._bias = None if parts[0].bias is None else (torch.cat([p.bias for p in parts]) * outputs).to(weight.dtype)
        self._unary, self._binary = (
            torch.ops.mkldnn._linear_pointwise.default,
            torch.ops.mkldnn._linear_pointwise.binary,
        )

    def forward(self, states: Tensor, activation: str = "none") -> Tensor:
        output: Tensor = self._unary(states, self._weight, self._bias, activation, [], "")
        return output

    def combine(self, states: Tensor, operation: str, other: Tensor) -> Tensor:
        output: Tensor = self._binary(states, other, self._weight, self._bias, operation)
        return output


class _LlamaLayer(nn.Module):
    """A Llama decoder layer in far fewer operations. The norms' gains and the queries' scale are in the weights."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        attention, mlp, config = layer.self_attn, layer.mlp, layer.mlp.config
        self.layer_idx, self._width, size = attention.layer_idx, attention.head_dim, config.hidden_size
        self._heads, self._groups = config.num_attention_heads, config.num_key_value_heads
        first, second = (
            norm.weight.float() * size**0.5 for norm in (layer.input_layernorm, layer.post_attention_layernorm)
        )
        self._floor = layer.input_layernorm.weight.new_tensor((size * config.rms_norm_eps) ** 0.5)
        self._signs = self._floor.new_tensor([-1, 1]).repeat_interleave(self._width // 2)
        scales = torch.tensor([attention.scaling] * self._heads + [1] * 2 * self._groups).repeat_interleave(self._width)
        merged = _Linear(attention.q_proj, attention.k_proj, attention.v_proj, inputs=first, outputs=scales)
        gate, up = (_Linear(part, inputs=second) for part in (mlp.gate_proj, mlp.up_proj))
        self._linears = merged, _Linear(attention.o_proj), gate, up, _Linear(mlp.down_proj)

    def forward(
        self, states: Tensor, *, position_embeddings: tuple[Tensor, Tensor], spans: Sequence[Span], **_: Any
    ) -> Tensor:
        (qkv, out, gate, up, down), (cos, sin) = self._linears, position_embeddings
        heads = qkv.forward(self._unit(states)).view(1, states.shape[1], -1, self._width).transpose(1, 2)
        turned, value = heads.split_with_sizes([self._heads + self._groups, self._groups], 1)
        turned = torch.addcmul(turned * cos, turned.roll(self._width // 2, -1), sin * self._signs)
        query, key = turned.split_with_sizes([self._heads, self._groups], 1)
        mixed = attend(self, query, key, value, None, scaling=1, spans=spans)[0]
        states = out.combine(mixed.flatten(2), "add", states)
        normed = self._unit(states)
        return down.combine(up.combine(normed, "mul", gate.forward(normed, "swish")), "add", states)

    def _unit(self, states: Tensor) -> Tensor:
        return states / torch.hypot(torch.linalg.vector_norm(states, dim=-1, keepdim=True), self._floor)


def speed_up(network: Network) -> None:
    on_x86 = network.device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not on_x86 or not (network.dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        return
    config, layers = network.model.config, network.model.get_decoder().layers
    if config.model_type == "llama" and config.hidden_act == "silu":
        for index, layer in enumerate(layers):
            layers[index] = _LlamaLayer(layer)
    for parent in list(network.model.modules()):
        for name, child in list(parent.named_children()):
            if type(child) is nn.Linear:
                setattr(parent, name, _Linear(child))
