"""Stand-ins for e-mail addresses, phone numbers and card numbers, in what goes to an outside model."""

import re
from typing import Any
from urllib.parse import unquote

from phonenumbers import Leniency, PhoneNumberMatcher

_ESCAPE = re.compile(r"(?<!\\)\\+u((?!d[89a-f])[0-9a-f]{4})", re.IGNORECASE)  # of JSON in a result
_ENCODED = re.compile(r'(?<![^\s"])(?=[^\s"]*?(?:%[0-9A-Fa-f]{2}|\d\+\d))[^\s"]+')  # as in a URL
_ENCODED_SPACE = re.compile(  # and not the plus of a time zone or an address
    r"(?P<time>\d(?::|%3[Aa])\d\d(?:\.\d+)?\+)|(?<=\d)\+(?=\d)(?![\w.+'-]{0,64}(?:@|%40))"
)
_ESCAPED_SPACE = re.compile(r"(\\[nrt])")
_EMAIL = re.compile(r"(?<!\w)\w[\w.+'-]{0,63}@[\w-]{1,63}(?:\.[\w-]{1,63})+")
_GAP = r"[\s.\-\u2010-\u2015]{0,3}"
_WIDE_GAP = r"[\s.,/_\-\u2010-\u2015]{0,3}"
_CARDS = [
    re.compile(rf"(?<!\d){shape}(?!\d)")
    for shape in (
        r"\d{13,19}",
        *(
            gap.join(rf"\d{{{size}}}" for size in sizes)
            for gap in (_GAP, _WIDE_GAP)
            for sizes in ((4, 4, 4, 4), (4, 6, "4,5"), (4, 4, 4, "1,3"))
        ),
    )
]
_CARD_IN_ODD_GROUPS = re.compile(rf"(?<!\d)\d(?:{_GAP}\d){{12,18}}(?!\d)")
_MISTYPED_CARD = re.compile(r"(\d{4}[^\d,/]+){3}\d{4}")
# The library's matcher gives up on a number that other digits follow. These shapes do not.
_BREAK = r"(?:[^\S\r\n]|[\-\u2010-\u2015()./]){0,2}"
_INTERNATIONAL = re.compile(rf"\+\d(?:{_BREAK}\d){{6,14}}(?!\d)")
_AMERICAN = re.compile(rf"(?<!\d)(?:\+?1{_BREAK})?(?:\([2-9]\d\d\)|[2-9]\d\d){_BREAK}\d{{3}}{_BREAK}\d{{4}}(?!\d)")
_NATIONAL = re.compile(  # with a trunk prefix, as most have, or with 00 for the +
    rf"(?<!\d)(?<!\d[./-])\(?0(?:(?:0\d\d|\d)(?:{_BREAK}\d){{7,11}}"
    rf"|\d{{2,4}} [/\-\u2010-\u2015] \d(?:{_BREAK}\d){{5,8}})(?!\d)"  # only the area code stands so far apart
)
_DATES = re.compile(
    r"\d\d([./-])\d\d(?:\1\d{4}\b|(?:\1\d\d|\.)? ?(?!\1)[\-\u2010-\u2015] ?\d\d?\1\d)"
)  # one, or a range
_STAND_IN = re.compile(r"<(?:email|phone|card) \d+>")


class StandIns:
    """For one question. A value has one stand-in throughout, however it is punctuated."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str], str] = {}
        self._values: dict[str, Any] = {}
        self._phones: dict[str, list[str]] = {}  # by their last nine digits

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
        text = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), value)
        text = _ENCODED.sub(self._decoded, text)
        return "".join(map(self._hide_in, _ESCAPED_SPACE.split(text)))

    def restore(self, value: Any) -> Any:
        """In the model's answer."""
        if isinstance(value, dict):
            return {self.restore(key): self.restore(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.restore, value))
        if not isinstance(value, str):
            return value
        return self._values.get(value) or _STAND_IN.sub(lambda match: str(self._values.get(match[0], match[0])), value)

    def _decoded(self, word: re.Match[str]) -> str:
        """It stays encoded unless there is something to hide in it."""
        plain = unquote(_ENCODED_SPACE.sub(lambda found: found["time"] or " ", word[0]))
        return hidden if (hidden := self._hide_in(plain)) != plain else word[0]

    def _hide_in(self, text: str) -> str:
        text = _EMAIL.sub(lambda match: self._name("email", match[0]), text) if "@" in text else text
        if not re.search(r"\d", text):
            return text
        text = _INTERNATIONAL.sub(lambda match: self._international(match[0]), text)
        for cards in _CARDS:
            text = self._without(cards, text)
        text = _AMERICAN.sub(lambda match: self._name("phone", match[0]), text)
        text = self._without(_CARD_IN_ODD_GROUPS, text)
        for found in reversed(list(PhoneNumberMatcher(text, "US", Leniency.POSSIBLE))):
            if sum(map(str.isdigit, found.raw_string)) >= 9 or re.fullmatch(r"\d{3}[-. ]\d{4}", found.raw_string):
                text = text[: found.start] + self._name("phone", found.raw_string) + text[found.end :]
        while (hidden := _NATIONAL.sub(self._national, text)) != text:  # the digits of one can mask the next
            text = hidden
        return text

    def _national(self, found: re.Match[str]) -> str:
        return found[0] if _DATES.match(found[0]) else self._name("phone", found[0])

    def _without(self, cards: re.Pattern[str], text: str) -> str:
        """A match that is no card may hold the start of one."""
        start = 0
        while found := cards.search(text, start):
            if _is_card(found[0]):
                text = text[: found.start()] + self._name("card", found[0]) + text[found.end() :]
            start = found.start() + 1
        return text

    def _international(self, text: str) -> str:
        """The groups of digits up to which it is a real number, or else all of them if they are many."""
        ends = (group.end() for group in reversed(list(re.finditer(r"\d+", text))))
        end = next((end for end in ends if PhoneNumberMatcher(text[:end], None).has_next()), 0)
        end = end or len(text) * (sum(map(str.isdigit, text)) >= 9)
        return self._name("phone", text[:end]) + text[end:] if end else text

    def _as_first_written(self, digits: str) -> str:
        """A phone number is the same with and without its country's code."""
        alike = self._phones.setdefault(digits[-9:], [])
        if not (same := next((one for one in alike if one.endswith(digits) or digits.endswith(one)), None)):
            alike.append(digits)
        return same or digits

    def _name(self, kind: str, text: str) -> str:
        digits = "".join(filter(str.isdigit, text.replace("(0)", "")))
        same = text.lower() if kind == "email" else digits
        same = self._as_first_written(digits.lstrip("0")) if kind == "phone" else same
        name = self._names.setdefault((kind, same), f"<{kind} {len(self._names) + 1}>")
        self._values.setdefault(name, text)
        return name


def _is_card(text: str) -> bool:
    """By Luhn's check. Four groups of four are one even if mistyped."""
    digits = [int(digit) for digit in reversed(text) if digit.isdigit()]
    checks = sum(sum(divmod(digit * (1 + place % 2), 10)) for place, digit in enumerate(digits)) % 10 == 0
    return checks or bool(_MISTYPED_CARD.fullmatch(text))
