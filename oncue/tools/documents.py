"""Reading a JSON or YAML file that a person wrote."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from oncue.core.errors import InvalidInput


class _Loader(yaml.SafeLoader):
    """Scalars as in YAML 1.2. PyYAML's own rules read the country NO as false, 10:30 as 630, and dates as objects."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        _distinct([(key.value, None) for key, _ in node.value if isinstance(key.value, str) and key.value != "<<"])
        return node


_Loader.yaml_implicit_resolvers = {}
for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?(?=.*[.eE])([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Both parsers would keep only the last of two equal keys, and so could drop a whole section of rules."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} appears twice in one place. Merge the two.")
        found[key] = value
    return found


def read_document(path: Path) -> Any:
    try:
        content = path.read_bytes()
        if path.suffix.lower() == ".json":
            return json.loads(content, object_pairs_hook=_distinct)
        return yaml.load(content, _Loader)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise InvalidInput(f"Cannot parse {path}: {error}") from None
