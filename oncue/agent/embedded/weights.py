"""Preparing a network's weights for serving."""

from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from oncue.agent.embedded.network import Network
from oncue.core.errors import Unavailable


def merge_adapter(network: Network, folder: Path) -> None:
    """Add an adapter into the base weights, where it costs nothing at each pass."""
    try:
        weights = load_file(folder / "adapter_model.safetensors")
        adapted = get_peft_model(network.model, LoraConfig.from_pretrained(str(folder)))
        if weights.keys() != get_peft_model_state_dict(adapted, save_embedding_layers=False).keys():
            raise ValueError("its weights do not match the model's layers")
        set_peft_model_state_dict(adapted, weights)
        network.model = adapted.merge_and_unload(safe_merge=True).eval()
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise Unavailable(f"Cannot load the adapter in {folder}: {error}") from error


class _PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._packed, self._bias = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 16), linear.bias

    def forward(self, states: Tensor) -> Tensor:
        output: Tensor = torch.ops.mkldnn._linear_pointwise.default(states, self._packed, self._bias, "none", [], "")
        return output


def pack(network: Network) -> None:
    """On an x86 CPU, lay each matrix out for oneDNN once. Otherwise every pass does it again, at half its cost."""
    on_x86 = network.device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if on_x86 and (network.dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        for parent in list(network.model.modules()):
            for name, child in list(parent.named_children()):
                if type(child) is nn.Linear:
                    setattr(parent, name, _PackedLinear(child))
