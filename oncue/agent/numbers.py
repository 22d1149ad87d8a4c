"""Numbers as people write them: in English words, and in digits with any common marks."""

import re
from collections.abc import Iterator
from decimal import Decimal

_UNITS = "one|two|three|four|five|six|seven|eight|nine"
_SMALL = f"zero|{_UNITS}|ten|eleven|twelve|thirteen|fourteen|fifteen|sixteen|seventeen|eighteen|nineteen"
_TENS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
_VALUES = {w: n for n, w in enumerate(_SMALL.split("|"))} | {w: 10 * n for n, w in enumerate(_TENS.split("|"), 2)}
UP_TO_99 = rf"(?:(?:{_TENS})(?:[ -](?:{_UNITS}))?|{_SMALL})\b"
_HUNDREDS = rf"(?:(?:{UP_TO_99} )?hundred(?:(?: and)? {UP_TO_99})?|{UP_TO_99})"
_IN_WORDS = re.compile(rf"\b(?:(?:{_HUNDREDS} )?thousand(?:,?(?: and)? {_HUNDREDS})?|{_HUNDREDS})", re.I | re.ASCII)
_WITH_POINT = r"(?:\d{1,3}(?:,\d\d){0,4}(?:,\d{3}(?!\d))+|\d+)(?:\.\d+)?"  # 1,200.50 and 1,25,000
_WITH_COMMA = r"(?<![\d.,])\d{1,3}(?:[. \xa0\u202f]\d{3}){1,4},\d\d(?![\d,]?\d)"  # 1.200,50
ONE_NUMBER = rf"{_WITH_COMMA}|(?<!\d\.){_WITH_POINT}(?!\.?\d)"
"""It has no parts that are numbers of their own, as 555.123.4567 has."""
_IN_DIGITS = re.compile(rf"(?P<comma>{_WITH_COMMA})|(?<![\d.]){_WITH_POINT}|(?<![^\s$€£])\.\d+")
_DECIMAL_COMMA = re.compile(r"(?<![\d.,])\d+,\d\d?(?![\d,])")  # 12,50, which may also be a list


def is_number_word(word: str) -> bool:
    return bool(_IN_WORDS.fullmatch(word))


def numbers(text: str) -> Iterator[tuple[Decimal, re.Match[str]]]:
    yield from ((Decimal(count(found[0])), found) for found in _IN_WORDS.finditer(text))
    yield from ((Decimal(found[0].replace(",", ".")), found) for found in _DECIMAL_COMMA.finditer(text))
    for found in _IN_DIGITS.finditer(text):
        plain = re.sub(r"[^\d,]", "", found[0]).replace(",", ".") if found["comma"] else found[0].replace(",", "")
        yield Decimal(plain), found


def count(phrase: str) -> int:
    thousands = rest = 0
    for word in re.findall("[a-z]+", phrase.lower()):
        if word == "thousand":
            thousands, rest = (rest or 1) * 1000, 0
        else:
            rest = (rest or 1) * 100 if word == "hundred" else rest + _VALUES.get(word, 0)
    return thousands + rest
