"""A model's tokenizer. Training and every engine read the same file, and reading it needs no torch."""

from pathlib import Path

from tokenizers import Tokenizer

from oncue.core.errors import Unavailable


def load_tokenizer(model: str, revision: str) -> Tokenizer:
    try:
        if Path(model).is_dir():
            return Tokenizer.from_file(str(Path(model, "tokenizer.json")))
        return Tokenizer.from_pretrained(model, revision)
    except Exception as error:  # the library raises nothing narrower
        raise Unavailable(f"Cannot load tokenizer.json of {model}: {error}") from error
