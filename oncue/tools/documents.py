"""Reading a JSON or YAML file that a person wrote."""

import json
from pathlib import Path
from typing import Any

import yaml

from oncue.core.errors import InvalidInput


def read_document(path: Path) -> Any:
    try:
        content = path.read_bytes()
        return json.loads(content) if path.suffix.lower() == ".json" else yaml.safe_load(content)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise InvalidInput(f"Cannot parse {path}: {error}") from None
