"""Calendar phrases in English. The model copies "next Friday"; this module does the arithmetic."""

import re
from collections.abc import Iterator
from datetime import date, timedelta

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_OFFSETS = {
    "day after tomorrow": 2,
    "day before yesterday": -2,
    "tomorrow": 1,
    "tmrw": 1,
    "yesterday": -1,
    "today": 0,
    "tonight": 0,
}
_LAST_YEAR = 2068  # that two digits can mean, as POSIX has it
_SHIFTS = {"this": 0, "next": 1, "last": -1}

MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_WEEKDAY = "(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tues?|weds?|thu(?:rs?)?|fri|sat|sun)"
_DAY = "[0-9]{1,2}"
_TH = "(?:st|nd|rd|th)"
_YEAR = "(?:,? (?:19|20)[0-9]{2})?"
_SHIFT = "(?:this|next|last)"

PHRASE = "|".join(
    (
        "[0-9]{4}-[0-9]{2}-[0-9]{2}",
        rf"{MONTH}\.? (?:the )?{_DAY}{_TH}?{_YEAR}",
        f"{_DAY}{_TH}? (?:of )?{MONTH}{_YEAR}",
        f"{_DAY}{_TH}(?: of {_SHIFT} month)?",
        f"{_WEEKDAY} (?:of )?{_SHIFT} week",
        f"(?:{_SHIFT} )?{_WEEKDAY}",
        "in [0-9]{1,3} (?:days?|weeks?)",
        "[0-9]{1,3} (?:days?|weeks?) ago",
        *_OFFSETS,
    )
)
"""A regular expression, without case, that both Python and the decoding grammar can read."""

_FLAGS = re.IGNORECASE | re.ASCII
_IN_TEXT = re.compile(rf"(?!(?<=\d:)\d\d\b)\b(?:{PHRASE})(?:\b|(?=T\d))", _FLAGS)
_NUMERIC = re.compile(r"\b(\d{1,2})[/.-](\d{1,2})[/.-](\d{4})\b|(?<![\w/])(\d{1,2})/(\d{1,2})(?:/(\d\d))?(?![\w/])")
_FRACTION = r"[1-7]/[2-8](?= ?(?:inch|cup|lb|pound))|(?:1/[234]|2/3|3/4)(?= (?:off|price)\b)"
_NO_DATE = re.compile(rf"(?<![\w/])(?:24/7(?![\w/])|{_FRACTION})", _FLAGS)
_JOINED = re.compile(rf"\b({_DAY})[-/]({MONTH})[-/](\d{{4}})\b", _FLAGS)
_COUNTS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_COUNTED = re.compile(rf"(?<!ty[ -])\b(in )?(a|{'|'.join(_COUNTS)}) (days?|weeks?)( ago)?\b", _FLAGS)
_SHIFTED = re.compile(rf"\b({_SHIFT} (?:week|month)),?(?: on)? (?:the )?\Z", _FLAGS)
_LEADS_IN = re.compile(r"(?:^|[.,;:!?\n]|\b(?:but|so|to|for|until|about|some ?time|yes|why not))\s*\Z", _FLAGS)
_ENDS = re.compile(r"\s*(?:$|[.,;!?]|please\b|at\b)", _FLAGS)
_LINK = re.compile(r" ?(?:(until|till|through|thru|[-\u2013])|to|and|or) ?(?:the )?", _FLAGS)
_ORDINAL = re.compile(f"({_DAY}){_TH}", _FLAGS)


def mentions(text: str, today: date | None, *, past: bool) -> Iterator[tuple[str, date | None]]:
    """Each phrase in the text with the day it names. A form that the model cannot write is given as ISO 8601.

    So is each reading of a phrase that has two, which itself names no day.
    """
    matches = list(_IN_TEXT.finditer(text))
    for number, match in enumerate(matches):
        if len(readings := _after_shift(match, today, past)) > 1:
            yield from [(match[0], None), *((day.isoformat(), day) for day in readings)]
            continue
        day = next(iter(readings), None)
        for other in matches[max(0, number - 1) : number + 2]:
            day = day or _beside(match, other, today, past)
        if day := day or resolve(match[0], today, past=past):
            yield match[0], day
    for phrase in _reworded(text, today.year + 10 if past and today else _LAST_YEAR):
        if day := resolve(phrase, today, past=past):
            yield day.isoformat(), day


def _after_shift(match: re.Match[str], today: date | None, past: bool) -> list[date]:
    """The day of "Next week, Friday works". Where a clause may end at the comma, as in "I am away next week, Friday
    works" and "I need a day off next week, Friday please", only the meaning would tell, so there are two.
    """
    text = match.string
    shift = _SHIFTED.search(text, max(0, match.start() - 24), match.start())
    if not (today and shift and (shifted := resolve(f"{match[0]} of {shift[1]}", today, past=past))):
        return []
    joined = (
        "," not in shift[0]
        or _LEADS_IN.search(text[max(0, shift.start() - 40) : shift.start()])
        or (", on " in shift[0] and _ENDS.match(text, match.end()))
        or (past and shifted <= today)
    )
    if joined or not (plain := resolve(match[0], today, past=past)):
        return [shifted]
    gone = shifted < today and shift[1].lower().startswith("this")  # "I am busy this week, Monday please"
    return [plain] if gone else sorted({shifted, plain})


def _beside(match: re.Match[str], other: re.Match[str], today: date | None, past: bool) -> date | None:
    """In "March 15th to 17th" and "15th or 17th of March", a bare day takes its month from its neighbour."""
    first, second = sorted((match, other), key=re.Match.start)
    if not (bare := _ORDINAL.fullmatch(match[0])) or not re.search(f"{MONTH}|month", other[0], _FLAGS):
        return None
    link = _LINK.fullmatch(match.string, first.end(), second.start())
    if not link or not (known := resolve(other[0], today, past=past)):
        return None
    step = 1 if match is second else -1
    if not link[1] and step < 0 and not other[0][0].isdigit():  # "the 10th to May 15th" is more likely a move
        return None
    offsets = [step * offset for offset in range(31)]
    if not link[1] and (int(bare[1]) - known.day) * step <= 0:  # "May 15th to the 10th", but "May 30th to the 2nd"
        gap = (today - known).days if today else 0
        # What is to come cannot end before today. What lies behind may reach a little past it.
        offsets = sorted(range(-30, 31), key=lambda by: abs(by) + (10 * (by > gap) if past else 99 * (by < gap)))
    return next((day for day in (known + timedelta(offset) for offset in offsets) if day.day == int(bare[1])), None)


def _reworded(text: str, last_year: int) -> Iterator[str]:
    # 03/04/2027 has two readings. Either counts as said, and the logs teach the model which one this team means.
    for found in _NUMERIC.findall(_NO_DATE.sub("", text)):
        first, second, year = found[:3] if found[0] else found[3:]
        for month, day in ((int(first), second), (int(second), first)):
            if 1 <= month <= 12:
                yield f"{_MONTHS[month - 1]} {day} {_in_full(year, last_year)}".strip()
    yield from map(" ".join, _JOINED.findall(text))
    for ahead, count, unit, ago in _COUNTED.findall(text.lower()):
        yield f"{ahead}{_COUNTS.index(count) + 1 if count in _COUNTS else 1} {unit}{ago}"


def _in_full(year: str, last: int) -> str:
    return str(last - (last - int(year)) % 100) if len(year) == 2 else year


def resolve(phrase: str, today: date | None, *, past: bool) -> date | None:
    """The day that a phrase names. One that could look either way, like "Friday", looks back if `past`."""
    phrase = phrase.lower()
    if not _IN_TEXT.fullmatch(phrase):
        return None
    try:
        return date.fromisoformat(phrase) if "-" in phrase else _resolve(phrase, today, past)
    except ValueError:
        return None


def ordinal(day: int) -> str:
    return f"{day}{'th' if day % 10 > 3 or day // 10 == 1 else ('th', 'st', 'nd', 'rd')[day % 10]}"


def _resolve(phrase: str, today: date | None, past: bool) -> date | None:
    words = re.findall("[a-z]+", phrase)
    numbers = [int(number) for number in re.findall("[0-9]+", phrase)]
    month = next((_MONTHS.index(word[:3]) + 1 for word in words if word[:3] in _MONTHS), None)
    shift = next((_SHIFTS[word] for word in words if word in _SHIFTS), None)
    weekday = next((_WEEKDAYS.index(word[:3]) for word in words if re.fullmatch(_WEEKDAY, word)), None)
    if month and len(numbers) == 2:
        return date(numbers[1], month, numbers[0])
    if today is None:
        return None
    if phrase in _OFFSETS:
        return today + timedelta(_OFFSETS[phrase])
    if words[0] == "in" or words[-1] == "ago":
        return today + timedelta(numbers[0] * (7 if "week" in phrase else 1) * (1 if words[0] == "in" else -1))
    if weekday is not None:
        ahead = weekday - today.weekday()
        if "week" in words or shift == 1:  # weeks start on Monday, and "next Friday" is in next week
            return today + timedelta(ahead + 7 * (shift or 0))
        if shift == -1:
            return today - timedelta(-ahead % 7 or 7)
        return today - timedelta(-ahead % 7) if past else today + timedelta(ahead % 7)
    if shift is not None:
        year, index = divmod(today.year * 12 + today.month - 1 + shift, 12)
        return date(year, index + 1, numbers[0])
    # A named month may lie a little on the other side of today: "December 28th", said in January.
    start = -60 if month else 0
    days = (today + timedelta(-offset if past else offset) for offset in range(start, start + 366))
    return next((day for day in days if day.day == numbers[0] and month in (None, day.month)), None)
