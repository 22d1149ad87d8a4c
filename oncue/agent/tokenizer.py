"""A model's tokenizer. Training and every engine read the same file, and reading it needs no torch."""

import json
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from oncue.core.errors import Unavailable


def load_tokenizer(model: str, revision: str) -> Tokenizer:
    try:
        local = Path(model).is_dir()
        stock = (
            Tokenizer.from_file(str(Path(model, "tokenizer.json")))
            if local
            else Tokenizer.from_pretrained(model, revision)
        )
    except Exception as error:  # the library raises nothing narrower
        raise Unavailable(f"Cannot load tokenizer.json of {model}: {error}") from error
    spec = json.loads(stock.to_str())
    parts = {name: _literal(spec[name]) for name in ("normalizer", "pre_tokenizer", "decoder")}
    return stock if spec == spec | parts else Tokenizer.from_str(json.dumps(spec | parts))


def _literal(step: Any) -> Any:
    """Prompts are put together from pieces, so none may gain a space as it is encoded or lose one as it is decoded."""
    if isinstance(step, list):
        return [kept for part in step if (kept := _literal(part))]
    if not isinstance(step, dict):
        return step
    if step.get("type") in ("Prepend", "Strip"):
        return None
    changed = {key: _literal(value) for key, value in step.items()}
    return changed | ({"prepend_scheme": "never"} if step.get("type") == "Metaspace" else {})
