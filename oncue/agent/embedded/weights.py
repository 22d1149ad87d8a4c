"""Loading an adapter's weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from safetensors import SafetensorError
from safetensors.torch import load_file

from oncue.agent.embedded.network import Network
from oncue.core.errors import Damaged


def load_weights(adapted: Any, folder: Path) -> None:
    """Into a model that has an adapter of the same shape. Only safetensors is read, never a pickle."""
    with _blaming(folder):
        weights = load_file(folder / "adapter_model.safetensors")
        if weights.keys() != get_peft_model_state_dict(adapted, save_embedding_layers=False).keys():
            raise ValueError("its weights do not match the model's layers")
        set_peft_model_state_dict(adapted, weights)


def merge_adapter(network: Network, folder: Path) -> None:
    """Add an adapter into the base weights, where it costs nothing at each pass."""
    with _blaming(folder):
        load_weights(adapted := get_peft_model(network.model, LoraConfig.from_pretrained(str(folder))), folder)
        network.model = adapted.merge_and_unload(safe_merge=True).eval()


@contextmanager
def _blaming(folder: Path) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise Damaged(f"Cannot load the adapter in {folder}: {error}") from error
