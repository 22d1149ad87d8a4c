"""Dates, numbers and other values as spreadsheets spell them.

03/04/2027 and 1,234 have two readings. The rest of their column may settle which is meant; nothing is guessed.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import Any, Literal

from dateutil import parser, tz

from oncue.core.errors import InvalidInput
from oncue.tools.catalog import Schema

DateOrder = Literal["day-first", "month-first"]

EMPTY = ("", "NULL", "\\N")  # as databases export it
_NUMERIC_DATE = re.compile(r"(?<![\d:./-])(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")
_CLOCK = re.compile(r"T?(\d\d?:\d\d(:\d\d([.,]\d+)?)?(\s?[ap]\.?m\.?)?(\s?(Z|UTC|GMT)?(\s?[+-]\d\d?(:?\d\d)?)?))", re.I)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_NO_DATE = (datetime(2000, 1, 1), datetime(2004, 3, 2))  # a part that follows its default was not given
_DOTTED_CLOCK = re.compile(r"(?:(?<=[-./]\d\d[ T])|(?<=\d{4}[ T]))\d\d?(?:\.\d\d){1,2}(?![\d.])")  # 10.03, after a date
_CURRENCY = re.compile(r"^[A-Z]{3}\s|\s[A-Z]{3}$|[$€£¥₹\s'\u2019]")
_NUMBERS = {
    ".": re.compile(r"[+-]?(\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3}|(?=\.\d))(\.\d+)?([eE][+-]?\d\d?)?"),
    ",": re.compile(r"[+-]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][+-]?\d\d?)?"),
}
_NO_SAY = object()
_TRUTHS = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(("false", "no", "n", "0"), False)


class Unclear(InvalidInput):
    """It concerns a whole column, so no row of the file can be trusted."""


class Moments:
    """Reads the dates and times of one column."""

    def __init__(
        self,
        column: Iterable[str],
        order: DateOrder | None = None,
        zone: tzinfo | None = None,
        fix: str = "set `dates: day-first` or `dates: month-first` in the mapping",
    ) -> None:
        self._given, self._zone, self._fix = order, zone, fix
        self._orders = {order} if order else {one for text in column if (one := _only_order(text))}

    def __call__(self, text: str) -> datetime:
        """Without a time zone if neither the text nor the mapping gives one."""
        try:
            moment = self._read(text.strip())
        except (ValueError, OverflowError, OSError):
            raise InvalidInput(
                f"{text[:40]!r} is not a date that can be read; write it as 2027-03-04 14:30, with any zone as +01:00"
            ) from None
        return moment if moment.tzinfo or not self._zone else moment.replace(tzinfo=self._zone)

    def _read(self, text: str) -> datetime:
        if re.fullmatch(r"\d{5}([.,]\d+)?", text):
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(86400 * float(text.replace(",", "."))))
        if re.fullmatch(r"\d{10}(\.\d+)?|\d{13}", text):
            return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
        text = _DOTTED_CLOCK.sub(lambda clock: clock[0].replace(".", ":"), text)
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        day_first = False
        numeric = _NUMERIC_DATE.search(text)
        if numeric and numeric[2] == "-" and len(numeric[4]) == 2 and not self._given:
            raise Unclear(f"{numeric[0]} may have the year first; write years in full, or {self._fix}")
        if numeric and int(numeric[1]) != int(numeric[3]):
            if len(self._orders) != 1:
                raise Unclear(f"it is not clear whether {numeric[0]} has the day or the month first; {self._fix}")
            day_first = "day-first" in self._orders
            if int(numeric[3 if day_first else 1]) > 12:
                raise ValueError(text)
        clock = _CLOCK.search(text)
        day = _day(text.replace(clock[0], " ") if clock else text, day_first)
        return datetime.combine(day, _time(clock[1]) if clock else time())


def _only_order(text: str) -> DateOrder | None:
    if not (found := _NUMERIC_DATE.search(text)):
        return None
    if int(found[3]) > 12:
        return "month-first" if int(found[1]) <= 12 else None
    return "day-first" if int(found[1]) > 12 or found[2] == "." else None


@lru_cache(4096)
def _day(text: str, day_first: bool) -> date:
    first, second = (parser.parse(text, default=default, dayfirst=day_first) for default in _NO_DATE)
    if first != second or first.time() != time():
        raise ValueError(text)
    return first.date()


@lru_cache(2**17)
def _time(text: str) -> time:
    moment = parser.parse(re.sub(r"(UTC|GMT)\s?(?=[+-])", "", text.upper()))  # POSIX reads UTC+1 backwards
    offset = moment.utcoffset()
    return moment.time().replace(tzinfo=None if offset is None else tz.tzoffset(None, offset))


class Numbers:
    """Reads the numbers of one column."""

    def __init__(self, column: Iterable[str], decimal: str | None = None) -> None:
        self._marks = (
            {decimal} if decimal else {marks[0] for text in column if len(marks := list(_readings(text))) == 1}
        )

    def __call__(self, text: str) -> int | float:
        readings = _readings(text)
        values = {value for mark, value in readings.items() if mark in self._marks or len(self._marks) != 1}
        if len(values) > 1:
            raise Unclear(f'{text!r} has two readings; set `decimal: "."` or `decimal: ","` in the mapping')
        if not values:
            raise InvalidInput(f"{text[:40]!r} is not a number like the others in its column")
        return values.pop()


def _readings(text: str) -> dict[str, int | float]:
    """By decimal mark."""
    text = re.sub(r"^\((.*)\)$", r"-\1", _CURRENCY.sub("", text.replace("\N{MINUS SIGN}", "-")))
    found: dict[str, int | float] = {}
    for mark, pattern in _NUMBERS.items():
        if len(text) < 40 and pattern.fullmatch(text):
            plain = text.replace("," if mark == "." else ".", "").replace(",", ".")
            number = int(plain) if plain.lstrip("+-").isdigit() else float(plain)
            found[mark] = int(number) if number == int(number) else number
    return found


def as_id(text: str) -> str:
    """A column of ids with a gap in it is often saved as floats."""
    return text.removesuffix(".0") if text.removesuffix(".0").isdigit() else text


def filled(text: str) -> str:
    return "" if text in EMPTY else text


def intact(text: str, *, number: bool = False) -> str:
    """As a `number`, 6.55E+01 has lost nothing."""
    found = re.fullmatch(r"\d(?:[.,](\d+))?E\+(\d\d)", text)
    if found and not (number and int(found[2]) <= len(found[1] or "")):
        raise InvalidInput(f"a spreadsheet has cut digits off {text}; export that column as text")
    return text


def typed(text: str, parts: list[Schema], numbers: Numbers, moments: Moments) -> Any:
    """A cell as the first fitting part of the parameter's schema wants it. Text keeps any leading zeros."""
    misfits = []
    for part in parts:
        try:
            if (value := _as_part(text, part, numbers, moments)) is not _NO_SAY:
                return value
        except Unclear:
            raise
        except InvalidInput as error:
            misfits.append(error)
    if misfits:
        raise misfits[0]
    return intact(text)


def _as_part(text: str, part: Schema, numbers: Numbers, moments: Moments) -> Any:
    kinds = kind if isinstance(kind := part.get("type"), list) else [kind]
    if same := [choice for choice in part.get("enum", []) if str(choice).casefold() == text.casefold()]:
        return text if text in same else same[0]
    if part.get("format") in ("date", "date-time"):
        return moments(text).isoformat()[: 10 if part["format"] == "date" else None]
    if "string" in kinds and "enum" not in part:
        return intact(text)
    if "number" in kinds or "integer" in kinds:
        return numbers(intact(text, number=True))
    if "boolean" in kinds:
        if text.lower() not in _TRUTHS:
            raise InvalidInput(f"{text[:40]!r} is neither true nor false")
        return _TRUTHS[text.lower()]
    return from_json(text) if "array" in kinds or "object" in kinds else _NO_SAY


def from_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InvalidInput(f"{text[:40]!r} is not JSON") from None
