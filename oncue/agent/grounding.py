"""The guard against invented values: an argument must be traceable, or its action stays pending."""

import re
from typing import Any

from oncue.agent.clock import CLOCK
from oncue.agent.evidence import Evidence
from oncue.agent.numbers import numbers
from oncue.agent.slots import Slot, as_day
from oncue.core.events import Source
from oncue.core.facts import Speech, from_user
from oncue.core.values import leaves

_IDENTIFIER = re.compile(r"\S*[\d@]\S*")
_PLACEHOLDER = re.compile(
    r"(?:[<{\[]++[^<>{}\[\]]*+[>}\]]++\s*)+|x+|[?.*_…\u2013\u2014-]+"
    "|unknown|n/?a|none|null|tbd|string|not (given|provided|specified)",
    re.IGNORECASE,
)
_AROUND_A_NUMBER = re.compile(r"\W*(?:['\u2019]s\W*)?")
_ECHO = 40  # facts
_DERIVED = Source(kind="model", derived=True)


def ground(slot: Slot, value: Any, evidence: Evidence) -> Source | None:
    """Where a value came from, or None if nothing supports it. A compound value needs support for every part."""
    if slot.required and isinstance(value, str) and not value.strip() and value not in slot.habit.known:
        return None
    sources = [_ground_leaf(slot, leaf, evidence) for leaf in (*leaves(value), *slot.free_keys(value))]
    if None in sources:
        return None
    found = [source for source in sources if source and source.kind != "model"]
    if not found:
        return _DERIVED
    latest = max(found, key=lambda source: source.message or 0)
    return latest.model_copy(update={"derived": any(source and source.derived for source in sources)})


def _ground_leaf(slot: Slot, leaf: Any, evidence: Evidence) -> Source | None:
    if isinstance(leaf, bool) or leaf == "":
        return _DERIVED
    clock = CLOCK.match(leaf[11:]) if as_day(leaf) else None
    if clock and clock[0].strip("0:") and not _was_said(clock, evidence):  # 00:00 stands for the whole day
        return None
    if mention := slot.mention(leaf, evidence):
        if isinstance(fact := mention.passage.fact, Speech) and fact.role == "assistant":  # it may only be an echo
            mention = (
                slot.mention(leaf, Evidence(p for p in evidence.passages[-_ECHO:] if from_user(p.fact))) or mention
            )
        derived = mention.spelling.casefold() != str(leaf).casefold()
        return Source(kind="message", message=mention.passage.fact.message, words=mention.spelling, derived=derived)
    if leaf in slot.listed or habitual(leaf, evidence) in slot.habit.known:
        return _DERIVED
    if clock := CLOCK.fullmatch(str(leaf)):
        return _DERIVED if _was_said(clock, evidence) else None
    free = slot.habit.composed and not _PLACEHOLDER.fullmatch(str(leaf))
    return _DERIVED if free and is_traceable(str(leaf), evidence) else None


def is_traceable(text: str, evidence: Evidence) -> bool:
    """Whether every number and address in free text has come up in the conversation."""
    return all(evidence.find(word) or _has_known_amount(word, evidence) for word in _IDENTIFIER.findall(text))


def _has_known_amount(word: str, evidence: Evidence) -> bool:
    """As in "$1,200.00," or "1182's", whatever marks the conversation gave it."""
    found = [number for number, match in numbers(word) if _AROUND_A_NUMBER.fullmatch(word.replace(match[0], "", 1))]
    return not re.match(r"\W*0\d", word) and any(map(evidence.find, found))


def _was_said(clock: re.Match[str], evidence: Evidence) -> bool:
    return any((int(clock[1]), int(clock[2])) in passage.times for passage in reversed(evidence.passages))


def habitual(leaf: Any, evidence: Evidence) -> str:
    """The form in which a value that nobody said can recur across conversations."""
    return "today" if evidence.today and as_day(leaf) == evidence.today else str(leaf).casefold()
