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

    def __init__(self, *parts: nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(torch.cat([part.weight for part in parts]), 16)
        self._bias = None if parts[0].bias is None else torch.cat([part.bias for part in parts])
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
    """A Llama decoder layer in a third as many operations."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        attention, mlp, config = layer.self_attn, layer.mlp, layer.mlp.config
        self.layer_idx, self._scaling, self._epsilon = attention.layer_idx, attention.scaling, config.rms_norm_eps
        self._heads, self._groups, self._width = (
            config.num_attention_heads,
            config.num_key_value_heads,
            attention.head_dim,
        )
        self._norms = layer.input_layernorm.weight, layer.post_attention_layernorm.weight
        self._signs = self._norms[0].new_tensor([-1, 1]).repeat_interleave(self._width // 2)
        merged = _Linear(attention.q_proj, attention.k_proj, attention.v_proj)
        self._linears = merged, *map(_Linear, (attention.o_proj, mlp.gate_proj, mlp.up_proj, mlp.down_proj))

    def forward(
        self, states: Tensor, *, position_embeddings: tuple[Tensor, Tensor], spans: Sequence[Span], **_: Any
    ) -> Tensor:
        (qkv, out, gate, up, down), (cos, sin), size = self._linears, position_embeddings, states.shape[-1:]
        normed = torch.rms_norm(states, size, self._norms[0], self._epsilon)
        heads = qkv.forward(normed).view(1, states.shape[1], -1, self._width).transpose(1, 2)
        turned, value = heads.split_with_sizes([self._heads + self._groups, self._groups], 1)
        turned = torch.addcmul(turned * cos, turned.roll(self._width // 2, -1), sin * self._signs)
        query, key = turned.split_with_sizes([self._heads, self._groups], 1)
        mixed = attend(self, query, key, value, None, scaling=self._scaling, spans=spans)[0]
        states = out.combine(mixed.flatten(2), "add", states)
        normed = torch.rms_norm(states, size, self._norms[1], self._epsilon)
        return down.combine(up.combine(normed, "mul", gate.forward(normed, "swish")), "add", states)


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
