"""Times of day in English. A bare number is one only beside a word such as "at", so "a table for 2" names none."""

import re
from collections.abc import Iterator

from oncue.agent.numbers import UP_TO_99, count

CLOCK = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)(:[0-5]\d)?")
"""As an argument holds it."""

_NAMED = {"noon": 12, "midday": 12, "midnight": 0}
_PARTS = {"half": 30, "quarter": 15}
_FLAGS = re.IGNORECASE | re.ASCII
_HOUR = rf"(?P<hour>\d\d?|noon|midday|midnight|{UP_TO_99})"
_MERIDIEM = r"(?: ?(?P<meridiem>[ap])\.?m\b)?"
_DIGITAL = re.compile(rf"(?<!\d)(?<!\d[.:])(?P<hour>\d\d?)[:.h](?P<minute>[0-5]\d)(?::\d\d)?(?!\d){_MERIDIEM}", _FLAGS)
_RELATIVE = re.compile(
    rf"\b(?P<part>half|quarter|\d\d?|{UP_TO_99}) (?:(?:minutes )?(?P<way>past|after|to) |(?<=half ))"
    rf"{_HOUR}(?!\d){_MERIDIEM}",
    _FLAGS,
)
_LOOSE = re.compile(rf"\b(?<!\d[.:]){_HOUR}(?:[ -]?(?P<minute>[0-5]\d|{UP_TO_99}))?(?![:.h]?\d){_MERIDIEM}", _FLAGS)
_CUE = re.compile(
    r"(?:\A|[@~*]|\b(?:at|around|about|by|after|before|until|till|from|between|and|or|to|it|do|say|maybe"
    r"|morning|afternoon|evening|night))\W{0,3}\Z",
    _FLAGS,
)
_SIGN = re.compile(
    r"(?:h|ish| ?o\W?clock| (?:in the|tonight|sharp|works|instead|is (?:fine|good|ok))"
    r"| ?(?:-|to|or|and) ?[\d:]+ ?[ap]\.?m)\b",
    _FLAGS,
)


def times(text: str) -> Iterator[tuple[int, int]]:
    """Each hour and minute that the text may mean. Without am or pm, "7:30" is both."""
    for found in _DIGITAL.finditer(text):
        yield from _readings(found, int(found["minute"]))
    for found in _RELATIVE.finditer(text):
        minutes = _PARTS.get(part := found["part"].lower(), _number(part))
        yield from _readings(found, -minutes if (found["way"] or "").lower() == "to" else minutes)
    for found in _LOOSE.finditer(text):
        start, end = found.span()
        cued = _CUE.search(text, max(0, start - 16), start) or _SIGN.match(text, end)
        if cued or found["meridiem"] or found["hour"].lower() in _NAMED or (found["minute"] or "0")[0].isalpha():
            yield from _readings(found, _number(found["minute"] or "0"))


def _readings(found: re.Match[str], minutes: int) -> Iterator[tuple[int, int]]:
    name, meridiem = found["hour"].lower(), (found["meridiem"] or "").lower()
    hours = [hour := _NAMED.get(name, _number(name))]
    if 1 <= hour <= 12 and name not in _NAMED:
        hours = [hour % 12 + later for half, later in (("a", 0), ("p", 12)) if meridiem in (half, "")]
    return (divmod((60 * one + minutes) % (24 * 60), 60) for one in hours if one <= 24)


def _number(text: str) -> int:
    return int(text) if text.isdigit() else count(text)
