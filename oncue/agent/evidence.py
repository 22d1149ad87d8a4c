"""Where in a conversation a value was said."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from oncue.agent import clock, dates
from oncue.agent.numbers import ONE_NUMBER, numbers
from oncue.core.facts import Call, Fact, Result, Speech
from oncue.core.values import leaves, parsed

_SHORTEST_SPACED = 6  # a phone number or a code may be written in groups, but "2 50" is not 250
_ADDRESS_BEFORE = re.compile(r"[A-Za-z\d][._+-]?\Z")  # part of an e-mail address is someone else's address
_ADDRESS_AFTER = re.compile(r"[.-]?[a-z\d]")
_BARE_POINT = re.compile(r"(?:\A|[\s$€£])\.\Z")  # as in $.99
_EDGES = re.compile(r"\A[\W_]+|[\W_]+\Z")
_CLOCK_AFTER = re.compile(r"T\d\d:")
_MEASURES = re.compile(r"\d[\d.,]*(?:[xhT]\d[\d.,:]*)+(?:[a-z]{1,2}|Z)?")  # 2x500ml, 14h30, the end of a timestamp
_LAST_GROUP = re.compile(r"-\d{4,}(?![.-]?\w)")  # ORD-2024 is not ORD-2024-00123
_GLUED = re.compile("[A-Za-z0-9]*")
_QUANTITY = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d+)?", re.ASCII)
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7af"  # in these scripts a name may start at any character
_RUN = re.compile(rf"{ONE_NUMBER}|\d+|[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+")


class Passage:
    """The text of one fact, prepared for searching."""

    def __init__(self, text: str, fact: Fact) -> None:
        self.text, self.fact = text, fact
        self._squashed = _squash(text)
        self._dates: dict[bool, list[tuple[str, date | None]]] = {}

    def spelling(self, value: str) -> str | None:
        """How the passage writes the value, which may differ from it in letter case and punctuation."""
        if not (wanted := _squash(value)):  # an emoji can be a value, and mere punctuation cannot
            return value if "So" in map(unicodedata.category, value) and value in self.text else None
        start = self._squashed.rfind(wanted)
        while start >= 0:
            first, last = self._edges[0].get(start), self._edges[1].get(start + len(wanted))
            if first is not None and last is not None:
                found = self.text[first:last]
                whole = self._is_whole(value, first, last)
                if whole and (found.isdigit() or not value.isdigit() or len(value) >= _SHORTEST_SPACED):
                    return found
            start = self._squashed.rfind(wanted, 0, start + len(wanted) - 1)
        return self._numbers.get(abs(Decimal(value))) if _QUANTITY.fullmatch(value) else None

    def dates(self, *, past: bool) -> list[tuple[str, date | None]]:
        if past not in self._dates:
            self._dates[past] = list(dates.mentions(self.text, self.fact.day, past=past))
        return self._dates[past]

    def _is_whole(self, value: str, first: int, last: int) -> bool:
        """Whether that stretch of the text is the value, and not a piece of some other one."""
        before, found, after = self.text[max(0, first - 40) : first], self.text[first:last], self.text[last : last + 40]
        if "@" in value:
            same = "".join(found.casefold().split()) == _EDGES.sub("", "".join(value.casefold().split()))
            return same and not (_ADDRESS_BEFORE.search(before) or _ADDRESS_AFTER.match(after))
        if found[0].isdigit() and _BARE_POINT.search(before):
            return "." in value
        if "-" in found and _LAST_GROUP.match(after):
            return False
        glued = _GLUED.findall(before[::-1])[0][::-1], _GLUED.findall(after)[0]
        if not any(glued) or (not glued[0] and _CLOCK_AFTER.match(after)):
            return True
        word = found.join(glued)
        return len(_RUN.findall(word)) <= 2 or bool(_MEASURES.fullmatch(word))  # "order1182", but not a code

    @cached_property
    def _edges(self) -> tuple[dict[int, int], dict[int, int]]:
        """Where each run of letters or digits starts and ends: position when squashed, to position in the text."""
        starts, ends, position = {}, {}, 0
        for run in _RUN.finditer(self.text):
            starts[position] = run.start()
            position += len(run[0].casefold())
            ends[position] = run.end()
        return starts, ends

    @cached_property
    def _numbers(self) -> dict[Decimal, str]:
        """Each number, in digits or in English words, with its spelling."""
        return {number: found[0] for number, found in numbers(self.text) if self._is_whole(found[0], *found.span())}

    @cached_property
    def times(self) -> set[tuple[int, int]]:
        return {*clock.times(self.text)}


class Mention(NamedTuple):
    passage: Passage
    spelling: str


class Evidence:
    """The passages of a conversation so far. Every search gives the latest mention."""

    def __init__(self, passages: Iterable[Passage] = ()) -> None:
        self.passages = list(passages)

    def add(self, fact: Fact) -> None:
        match fact:
            case Speech():
                text = fact.text
            case Result():
                text = "\n".join(map(str, leaves(parsed(fact.text), keys=True)))
            case Call():
                text = "\n".join(map(str, leaves(fact.arguments)))
            case _:
                text = ""
        self.passages.append(Passage(text, fact))

    def leads_to(self, facts: Sequence[Fact]) -> bool:
        """Whether these facts continue those that it holds, which they do unless a turn was taken back."""
        count = len(self.passages)
        return not count or (count <= len(facts) and facts[count - 1] is self.passages[-1].fact)

    @property
    def today(self) -> date | None:
        return self.passages[-1].fact.day if self.passages else None

    def find(self, value: object) -> Mention | None:
        text = str(value)
        for passage in reversed(self.passages):
            if spelling := passage.spelling(text):
                return Mention(passage, spelling)
        return None

    def as_typed(self, value: str) -> str | None:
        """The value in the letter case of its latest word-for-word mention."""
        wanted = value.lower()
        for passage in reversed(self.passages):
            start = passage.text.lower().rfind(wanted)
            typed = passage.text[start : start + len(value)]
            if start >= 0 and typed.lower() == wanted and passage.spelling(value):
                return typed
        return None

    def find_day(self, day: date, *, past: bool) -> Mention | None:
        return next((Mention(where, phrase) for where, phrase, named in self._dates(past) if named == day), None)

    def resolve_day(self, phrase: str, *, past: bool) -> date | None:
        """A phrase counts from the day it was said, so "tomorrow" does not move at midnight."""
        for _, spelling, day in self._dates(past):
            if spelling.lower() == phrase.lower():
                return day
        return dates.resolve(phrase, self.today, past=past)

    def _dates(self, past: bool) -> Iterator[tuple[Passage, str, date | None]]:
        for passage in reversed(self.passages):
            for phrase, day in reversed(passage.dates(past=past)):
                yield passage, phrase, day


def _squash(text: str) -> str:
    return "".join(_RUN.findall(text)).casefold()
