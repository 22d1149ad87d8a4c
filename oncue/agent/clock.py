"""Times of day in English. A bare number may be an hour, unless it counts something, as in "a table for 2"."""

import re
from collections.abc import Iterator

from oncue.agent.dates import MONTH
from oncue.agent.numbers import UP_TO_99, count

CLOCK = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)(:[0-5]\d)?")
"""As an argument holds it."""

_NAMED = {"noon": 12, "midday": 12, "midnight": 0}
_PARTS = {"half": 30, "quarter": 15}
_FLAGS = re.IGNORECASE | re.ASCII
_HOUR = rf"(?P<hour>\d\d?|noon|midday|midnight|{UP_TO_99})"
_MERIDIEM = r"(?: ?(?P<meridiem>[ap])(?:\. ?)?m\b)?"
_DIGITAL = re.compile(rf"(?<!\d)(?<!\d[.:])(?P<hour>\d\d?)[:.h](?P<minute>[0-5]\d)(?::\d\d)?(?!\d){_MERIDIEM}", _FLAGS)
_RELATIVE = re.compile(
    rf"\b(?P<part>half|quarter|\d\d?|{UP_TO_99})[ -](?:(?:min\w* )?(?:past|after|(?P<back>to|till|before)) |(?<=half ))"
    rf"{_HOUR}(?!\d){_MERIDIEM}",
    _FLAGS,
)
_LOOSE = re.compile(
    rf"\b(?<!\d[.:]){_HOUR}(?:(?: oh | )?(?P<minute>[0-5]\d|{UP_TO_99}))?(?![:.h]?\d){_MERIDIEM}", _FLAGS
)
_NO_TIME_BEFORE = re.compile(rf"(?:\b(?:for|of|{MONTH})|[#$€£]) ?\Z", _FLAGS)
_NO_TIME_AFTER = re.compile(
    rf"(?:st|nd|rd|th| (?:people|persons?|guests|adults|tickets?|items?|nights?|days?|weeks?|dollars|{MONTH}))\b",
    _FLAGS,
)
_SURELY_A_TIME = re.compile(r" ?(?:o\W?clock|in the|tonight|(?:-|to|or|and) ?[\d:]+ ?[ap]\.?m)\b", _FLAGS)


def times(text: str) -> Iterator[tuple[int, int]]:
    """Each hour and minute that the text may mean. Without am or pm, "7:30" is both."""
    text = re.sub("[\u2010-\u2015]", "-", " ".join(text.split()))
    for found in _DIGITAL.finditer(text):
        yield from _readings(found, int(found["minute"]))
    for found in _RELATIVE.finditer(text):
        minutes = _PARTS.get(part := found["part"].lower(), _number(part))
        yield from _readings(found, -minutes if found["back"] else minutes)
    for found in _LOOSE.finditer(text):
        if found["meridiem"] or _may_be_a_time(found):
            yield from _readings(found, _number(found["minute"] or "0"))


def _may_be_a_time(found: re.Match[str]) -> bool:
    text, (start, end) = found.string, found.span()
    before = text[max(0, start - 12) : start]
    if found["hour"].lower() in _NAMED or _SURELY_A_TIME.match(text, end):
        return True
    if found[0].lower() == "one":  # "the blue one"
        return not before or before.endswith(("at ", "around ", "by "))
    return not (_NO_TIME_BEFORE.search(before) or _NO_TIME_AFTER.match(text, end))


def _readings(found: re.Match[str], minutes: int) -> Iterator[tuple[int, int]]:
    name, meridiem = found["hour"].lower(), (found["meridiem"] or "").lower()
    hours = [hour := _NAMED.get(name, _number(name))]
    if 1 <= hour <= 12 and name not in _NAMED:
        hours = [hour % 12 + later for half, later in (("a", 0), ("p", 12)) if meridiem in (half, "")]
    return (divmod((60 * one + minutes) % (24 * 60), 60) for one in hours if one <= 24)


def _number(text: str) -> int:
    return int(text) if text.isdigit() else count(text)
