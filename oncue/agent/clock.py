"""Times of day in English. A bare number is one only beside a word such as "at", so "a table for 2" names none."""

import re
from collections.abc import Iterator

from oncue.agent.numbers import UP_TO_99, count

CLOCK = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)(:[0-5]\d)?")
"""As an argument holds it."""

_NAMED = {"noon": 12, "midday": 12, "midnight": 0}
_PARTS = {"half": 30, "quarter": 15}
_TIME = re.compile(
    r"(?:(?P<cue>^|\b(?:at|around|about|by|after|before|until|till|from|between|it|do|say|maybe|morning|afternoon"
    r"|evening|night|noon)\b|[@~*])\W*)?"
    rf"(?:\b(?P<part>half|quarter|\d\d?|{UP_TO_99}) (?:minutes )?(?P<way>past|after|to(?= \D)|(?<=er )to) )?"
    rf"(?:(?<![\w.:])|(?<=\dT))(?P<hour>\d\d?|noon|midday|midnight|{UP_TO_99})"
    rf"(?:[:.h ]?(?P<minute>[0-5]\d)|[ -](?P<spelt>{UP_TO_99}))?(?::\d\d)?(?!\d)"
    r"(?: ?(?P<meridiem>[ap])\.?m\b|(?P<sign>h\b| ?o\W?clock| (?:in the|tonight|sharp|works|instead)\b"
    r"|(?= ?(?:-|to|or|and) ?[\d:]+ ?[ap]\.?m\b)))?",
    re.IGNORECASE | re.ASCII,
)


def times(text: str) -> Iterator[tuple[int, int]]:
    """Each hour and minute that the text may mean. Without am or pm, "7:30" is both."""
    for found in _TIME.finditer(text):
        name, meridiem = found["hour"].lower(), (found["meridiem"] or "").lower()
        marked = any(found[group] is not None for group in ("cue", "part", "meridiem", "sign", "spelt"))
        if not (marked or name in _NAMED or re.search(r"\d[:.h]\d", found[0])):
            continue
        hour = _NAMED.get(name, _number(name))
        minutes = _number(found["minute"] or found["spelt"] or "0")
        if found["part"]:
            minutes += _PARTS.get(part := found["part"].lower(), _number(part)) * (
                -1 if found["way"].lower() == "to" else 1
            )
        hours = [hour]
        if 1 <= hour <= 12 and name not in _NAMED:
            hours = [hour % 12 + later for half, later in (("a", 0), ("p", 12)) if meridiem in (half, "")]
        yield from (divmod((60 * one + minutes) % (24 * 60), 60) for one in hours if one <= 24)


def _number(text: str) -> int:
    return int(text) if text.isdigit() else count(text)
