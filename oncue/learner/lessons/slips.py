"""Dropped and mistyped words, so that a conversation is never seen twice alike and no decision hangs on one word."""

import re
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from oncue.agent import dates
from oncue.agent.numbers import is_number_word
from oncue.core.facts import Call, Fact, Speech
from oncue.core.values import leaves

_DROPPED = 0.12
_MISTYPED = 0.02
_FEWEST_WORDS = 4  # in a shorter message, every word counts
_NEGATIONS = {"no", "not", "never", "dont", "cant", "wont"}
_WORD = re.compile(rf"(?i:\b(?:{dates.PHRASE})\b)|(?<!\S)(?P<plain>[A-Za-z]+) ")


def with_slips(facts: Sequence[Fact], rng: Random) -> list[Fact]:
    """Numbers, dates, negations and the words of arguments stay as they are."""
    values = " ".join(str(leaf) for fact in facts if isinstance(fact, Call) for leaf in leaves(fact.arguments))
    kept = _NEGATIONS | set(re.findall("[a-z]+", values.lower()))

    def slip(match: re.Match[str]) -> str:
        word, draw = match["plain"], rng.random()
        if not word or word.lower() in kept or is_number_word(word) or draw >= _DROPPED + _MISTYPED:
            return match[0]
        return "" if draw < _DROPPED else f"{mistyped(word, rng)} "

    return [
        replace(fact, text=_WORD.sub(slip, fact.text))
        if isinstance(fact, Speech) and fact.text.count(" ") >= _FEWEST_WORDS - 1
        else fact
        for fact in facts
    ]


def mistyped(word: str, rng: Random) -> str:
    """Two letters swapped, or one left out or doubled."""
    if len(word) < 4:
        return word
    at = rng.randrange(1, len(word) - 1)
    this, following = word[at], word[at + 1]
    return word[:at] + rng.choice([following + this, following, this * 2 + following]) + word[at + 2 :]


def as_typed(template: str, rng: Random, rates: Sequence[float] = (0, 0, 0.15)) -> str:
    """As people type: with slips, in one letter case, or without apostrophes. A template's fields are spared.

    The share of words with a slip is one of `rates`.
    """
    text, slips, shouting = " ".join(template.split()), rng.choice(rates), rng.random() < 0.05
    text = text.lower() if rng.random() < 0.35 else text[0].upper() + text[1:]

    def retype(found: re.Match[str]) -> str:
        word = mistyped(found[0], rng) if rng.random() < slips else found[0]
        return word.upper() if shouting else word

    text = re.sub(r"(?<![{\w])[A-Za-z]+", retype, text)
    return text.replace("'", "") if rng.random() < 0.2 else text
