"""Secrets come from the environment as `${NAME}`, and are struck from whatever a tool sends back."""

import json
import os
import re
from collections.abc import Mapping
from urllib.parse import quote, quote_plus

from oncue.core.errors import InvalidInput

_SHORTEST = 6  # striking out a value such as "1" or "eu" would ruin results


class Secrets:
    def __init__(self) -> None:
        self._spellings: set[str] = set()

    def expand(self, templates: Mapping[str, str]) -> dict[str, str]:
        return {name: self.value(template) for name, template in templates.items()}

    def value(self, template: str) -> str:
        return re.sub(r"\$\{(\w+)\}", self._look_up, template)

    def strike(self, text: str) -> str:
        for spelling in sorted(self._spellings, key=len, reverse=True):
            text = text.replace(spelling, "[secret]")
        return text

    def _look_up(self, reference: re.Match[str]) -> str:
        value = os.environ.get(reference[1], "").strip()
        if not value:
            raise InvalidInput(f"The settings refer to the environment variable {reference[1]}, which is not set.")
        if len(value) >= _SHORTEST:
            escaped = json.dumps(value)[1:-1]
            self._spellings |= {value, quote(value, safe=""), quote_plus(value), escaped, escaped.replace("/", "\\/")}
        return value
