"""The values inside tools' arguments and results."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic_core import from_json


def parsed(result: str) -> Any:
    """A tool's result as JSON, or as the text it is."""
    with suppress(ValueError):
        return from_json(result, allow_inf_nan=False)
    return result


def is_identifier(key: str) -> bool:
    """Whether a key in a result is data, as in {"ORD-1182": …}, and not the name of a field."""
    return bool(re.search(r"\d\d|@", key))


def leaves(value: Any, *, keys: bool = False) -> Iterator[Any]:
    """The strings, numbers and booleans inside a JSON value and, if asked, the keys that are identifiers."""
    if isinstance(value, dict) and keys:
        yield from filter(is_identifier, value)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item, keys=keys)
    elif value is not None:
        yield value
