"""Secrets come from the environment as `${NAME}`, and are struck from whatever a tool sends back."""

import os
import re
from collections.abc import Mapping

from oncue.core.errors import InvalidInput

_SHORTEST = 6  # striking out a value such as "1" or "eu" would ruin results


class Secrets:
    def __init__(self) -> None:
        self._patterns: dict[str, re.Pattern[str]] = {}  # by secret

    def expand(self, templates: Mapping[str, str]) -> dict[str, str]:
        return {name: self.value(template) for name, template in templates.items()}

    def value(self, template: str) -> str:
        return re.sub(r"\$\{(\w+)\}", self._look_up, template)

    def strike(self, text: str) -> str:
        for secret in sorted(self._patterns, key=len, reverse=True):
            text = self._patterns[secret].sub("[secret]", text)
        return text

    def _look_up(self, reference: re.Match[str]) -> str:
        value = os.environ.get(reference[1], "").strip()
        if not value:
            raise InvalidInput(f"The settings refer to the environment variable {reference[1]}, which is not set.")
        if len(value) >= _SHORTEST:
            self._patterns[value] = re.compile("".join(map(_spellings, value)))
        return value


def _spellings(character: str) -> str:
    """A pattern. Each library has its own idea of which characters to escape in JSON or in a URL."""
    if character.isascii() and character.isalnum():
        return character
    in_json = "".join(rf"\\{{1,4}}u{unit}" for unit in character.encode("utf-16-be").hex(" ", 2).split())
    in_url = "".join(f"%{byte:02x}" for byte in character.encode())
    other = {" ": r"|\+", "\n": r"|\\+n", "\r": r"|\\+r", "\t": r"|\\+t"}.get(character, "")
    return rf"(?:\\{{0,3}}{re.escape(character)}|(?i:{in_json}|{in_url}){other})"
