"""Stand-ins for e-mail addresses, phone numbers and card numbers, in what goes to an outside model."""

import re
from typing import Any

from phonenumbers import Leniency, PhoneNumberMatcher

_EMAIL = re.compile(r"(?<![\w.+'-])[\w.+'-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+")
_GAP = r"[\s.\-\u2010-\u2015]{0,3}"
_DIGITS = re.compile(rf"(?<!\d)\d(?:{_GAP}\d){{12,18}}(?!\d)")
_CARD_IN_GROUPS = re.compile(rf"(?<!\d)\d{{4}}(?:(?:{_GAP}\d{{4}}){{3}}|{_GAP}\d{{6}}{_GAP}\d{{4,5}})(?!\d)")
_NATIONAL = re.compile(
    r"(?<![\w-])\(?0\d(?:[ ()./-]{0,2}\d){7,11}(?![\w-])"
)  # with a trunk prefix, as in most of the world
_DATE = re.compile(r"\d\d([./-])\d\d\1\d{4}\b")
_STAND_IN = re.compile(r"<(?:email|phone|card) \d+>")


class StandIns:
    """For one question. A value has one stand-in throughout, however it is punctuated."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str], str] = {}
        self._values: dict[str, Any] = {}

    def hide(self, value: Any) -> Any:
        """In any JSON value, keys and whole numbers included."""
        if isinstance(value, dict):
            return {self.hide(key): self.hide(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self.hide, value))
        if isinstance(value, int) and abs(value) >= 10**9:
            if not _STAND_IN.fullmatch(hidden := self.hide(str(value))):
                return value
            self._values[hidden] = value
            return hidden
        if not isinstance(value, str):
            return value
        text = _EMAIL.sub(lambda match: self._name("email", match[0]), value) if "@" in value else value
        for pattern in (_CARD_IN_GROUPS, _DIGITS):
            text = pattern.sub(lambda match: self._name("card", match[0]) if _is_card(match[0]) else match[0], text)
        for found in reversed(list(PhoneNumberMatcher(text, "US", Leniency.POSSIBLE))):
            if sum(map(str.isdigit, found.raw_string)) >= 9 or re.fullmatch(r"\d{3}[-. ]\d{4}", found.raw_string):
                text = text[: found.start] + self._name("phone", found.raw_string) + text[found.end :]
        return _NATIONAL.sub(lambda match: match[0] if _DATE.match(match[0]) else self._name("phone", match[0]), text)

    def restore(self, value: Any) -> Any:
        """In the model's answer."""
        if isinstance(value, dict):
            return {self.restore(key): self.restore(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.restore, value))
        if not isinstance(value, str):
            return value
        return self._values.get(value) or _STAND_IN.sub(lambda match: str(self._values.get(match[0], match[0])), value)

    def _name(self, kind: str, text: str) -> str:
        digits = "".join(filter(str.isdigit, text))
        same = text.lower() if kind == "email" else digits[-9:] if kind == "phone" else digits
        name = self._names.setdefault((kind, same), f"<{kind} {len(self._names) + 1}>")
        self._values.setdefault(name, text)
        return name


def _is_card(text: str) -> bool:
    """By Luhn's check. Four groups of four are one even if mistyped."""
    digits = [int(digit) for digit in reversed(text) if digit.isdigit()]
    checks = sum(sum(divmod(digit * (1 + place % 2), 10)) for place, digit in enumerate(digits)) % 10 == 0
    return checks or bool(re.fullmatch(r"(\d{4}\D+){3}\d{4}", text))
