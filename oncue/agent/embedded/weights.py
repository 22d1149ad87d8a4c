"""Loading an adapter's weights for serving."""

from pathlib import Path

from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from safetensors import SafetensorError
from safetensors.torch import load_file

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
