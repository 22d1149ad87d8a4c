"""Faster linear layers on an x86 CPU, for a model that is not compiled. The results are the same."""

import torch
from torch import Tensor, nn

from oncue.agent.embedded.network import Network


class _Linear(nn.Module):
    """Laid out for oneDNN once, and not at every pass."""

    def __init__(self, stock: nn.Linear) -> None:
        super().__init__()
        self._weight, self._bias = torch.ops.mkldnn._reorder_linear_weight(stock.weight, 16), stock.bias

    def forward(self, states: Tensor) -> Tensor:
        output: Tensor = torch.ops.mkldnn._linear_pointwise(states, self._weight, self._bias, "none", [], "")
        return output


def pack_weights(network: Network) -> None:
    on_x86 = network.device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not on_x86 or not (network.dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        return
    vocabulary = network.model.get_output_embeddings().weight
    for parent in list(network.model.modules()):
        for name, child in list(parent.named_children()):
            if type(child) is nn.Linear:
                setattr(parent, name, _Linear(child))
    network.model.get_output_embeddings().weight = vocabulary  # the labels' rows are read from it
