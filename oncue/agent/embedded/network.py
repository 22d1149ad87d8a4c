"""Loading the base model, and the one forward pass that training and serving share."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.utils.hub import cached_file

from oncue.agent.embedded import attention
from oncue.agent.tokenizer import load_tokenizer
from oncue.core.errors import Damaged, Unavailable
from oncue.core.settings import ModelSettings

transformers.AttentionInterface.register(attention.NAME, attention.attend)
# While it loads, transformers patches its own classes. Two loads at once would leave them patched for good.
LOADING = Lock()


@dataclass
class Network:
    model: Any
    tokenizer: Any
    revision: str
    mixed: bool = False  # it has an adapter in float32, where small updates are not rounded away

    @property
    def device(self) -> torch.device:
        device: torch.device = self.model.device
        return device

    @property
    def dtype(self) -> torch.dtype:
        dtype: torch.dtype = self.model.get_input_embeddings().weight.dtype
        return dtype

    def tensor(self, values: Sequence[Any]) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.device)

    def hidden(self, tokens: Sequence[int], positions: Sequence[int], spans: Sequence[attention.Span]) -> Tensor:
        spans = [replace(span, bias=span.bias.to(self.device, self.dtype)) for span in spans]
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.mixed):
            output = self.model.get_decoder()(
                input_ids=self.tensor([tokens]), position_ids=self.tensor([positions]), use_cache=False, spans=spans
            )
        states: Tensor = output.last_hidden_state[0]
        return states

    def label_weights(self, labels: Sequence[int]) -> Tensor:
        """The output rows of the label tokens. A decision needs these few, not the whole vocabulary."""
        weights: Tensor = self.model.get_output_embeddings().weight[self.tensor(labels)].detach().float()
        return weights

    def words(self) -> dict[str, int]:
        """The tokens that are plain words, by their text."""
        tokens = range(len(self.tokenizer))
        texts = self.tokenizer.backend_tokenizer.decode_batch([[token] for token in tokens])
        return {text: token for text, token in zip(texts, tokens, strict=True) if re.fullmatch(" ?[A-Za-z]{2,}", text)}


def load_network(settings: ModelSettings, revision: str | None = None, *, four_bit: bool = False) -> Network:
    """Load a model from the Hugging Face Hub or a folder, at the given revision or else the latest."""
    transformers.logging.disable_progress_bar()
    automatic = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(automatic if settings.device == "auto" else settings.device)
    if device.type == "cuda" and not torch.cuda.is_available():
        raise Unavailable("model.device asks for CUDA, but PyTorch finds no GPU.")
    dtype = fastest_dtype(device) if settings.dtype == "auto" else getattr(torch, settings.dtype)
    try:
        found = _revision(settings.name, revision)
        if revision not in (None, found):
            raise Damaged(f"The weights in {settings.name} are not those that the adapter was trained on.")
        # The model's own file, as an engine without transformers reads it. Its class could rebuild it otherwise.
        named = transformers.AutoTokenizer.from_pretrained(settings.name, revision=found)
        tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_object=load_tokenizer(settings.name, found), bos_token=named.bos_token, eos_token=named.eos_token
        )
        with LOADING:
            model: Any = transformers.AutoModelForCausalLM.from_pretrained(
                settings.name,
                revision=found,
                dtype=dtype,
                attn_implementation=attention.NAME,
                use_safetensors=True,
                use_kernels=False,  # or, on a GPU, it would fetch code from the Hub and run it
                device_map={"": torch.empty(0, device=device).device},
                **({"quantization_config": _four_bits(dtype)} if four_bit else {}),
            )
    except (OSError, ValueError, ImportError) as error:
        raise Unavailable(f"Cannot load the model {settings.name}: {error}") from error
    for layer in model.modules():
        if hasattr(layer, "support_avx512bf16_for_cpu"):  # its repacked weights would pass no gradient, and not say so
            layer.support_avx512bf16_for_cpu = False
    return Network(model.requires_grad_(False), tokenizer, found)


def _four_bits(dtype: torch.dtype) -> Any:
    return transformers.BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True, bnb_4bit_compute_dtype=dtype
    )


def _revision(name: str, wanted: str | None) -> str:
    """A Hub model's commit, or a hash of the weights in a folder."""
    if not Path(name).is_dir():
        return wanted or Path(str(cached_file(name, "config.json"))).parent.name
    digest = hashlib.sha256()
    for path in sorted(Path(name).glob("*.safetensors")):
        with path.open("rb") as weights:
            digest.update(hashlib.file_digest(weights, "sha256").digest())
    return digest.hexdigest()[:40]


def fastest_dtype(device: torch.device) -> torch.dtype:
    """Without hardware support, bfloat16 is emulated and far slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = any(torch.cpu.get_capabilities().get(feature) for feature in ("avx512_bf16", "amx_bf16"))
    return torch.bfloat16 if native else torch.float32
