"""Fetching the second opinion's sentence encoder. Only the learner does, since each adapter gets a copy."""

import logging

import transformers

from oncue.agent.embedded.network import LOADING
from oncue.agent.encoder import Encoder
from oncue.core.errors import InvalidInput, Unavailable
from oncue.core.settings import SecondOpinionSettings

logger = logging.getLogger("oncue")


def fetch_encoder(settings: SecondOpinionSettings) -> Encoder | None:
    """A machine that is cut off from the Hub learns without the default one. One that the user chose must load."""
    try:
        return load_encoder(settings.encoder) if settings.uses_encoder else None
    except Unavailable as error:
        if settings.encoder != SecondOpinionSettings().encoder:
            raise
        logger.warning("Learning without the encoder, and so less well. %s", error)
        return None


def load_encoder(name: str) -> Encoder:
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(name)
        if config.model_type != "bert" or config.hidden_act != "gelu":
            raise InvalidInput(f"learn.second_opinion.encoder must be a BERT model with GELU, and {name} is not.")
        tokenizer = transformers.AutoTokenizer.from_pretrained(name).backend_tokenizer
        with LOADING:
            model = transformers.AutoModel.from_pretrained(
                name, dtype="float32", use_safetensors=True, use_kernels=False
            )
    except (OSError, ValueError) as error:
        raise Unavailable(f"Cannot load learn.second_opinion.encoder, {name}: {error}") from error
    return Encoder.rounded({key: weight.numpy() for key, weight in model.state_dict().items()}, config, tokenizer)
