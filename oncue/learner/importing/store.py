"""Storing imported conversations, so that a repeat changes nothing."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from oncue.core.events import Event, Posted, Scored
from oncue.core.messages import Message
from oncue.learner.importing.transcript import Complain, Row
from oncue.storage.log import Addition, EventLog
from oncue.tools.catalog import Catalog

_BATCH_EVENTS = 5000  # a transaction is short enough that a running server does not feel it


@dataclass
class Tally:
    added: int = 0
    extended: int = 0
    replaced: int = 0
    unchanged: int = 0
    unknown: Counter[str] = field(default_factory=Counter)  # tools and parameters that the catalog lacks


def store(
    rows: Iterable[Row], log: EventLog, catalog: Catalog, complain: Complain, tally: Tally, *, replace: bool = False
) -> None:
    batch: dict[str, Addition] = {}
    size = 0
    for place, transcript in rows:
        name, new = transcript.name(), transcript.events()
        if name in batch or size > _BATCH_EVENTS:
            log.append(*batch.values())
            batch, size = {}, 0
        stored = log.read(name)
        old = [event for event in stored if isinstance(event, Posted)]
        clash = _clash(old, new) or (replace and len(new) < len(old) and "a longer conversation")
        if (clash or len(new) > len(old)) and not all(isinstance(event, Posted | Scored) for event in stored):
            complain(f"{place}: {name!r} is a served conversation, which no import changes; give this one another id")
            continue
        if clash:
            if not replace:
                complain(f"{place}: {clash} is already stored as {name!r}; give this one another id, or use --replace")
                continue
            stored, old = [], []
        events: list[Event] = [*new[len(old) :]]
        if transcript.outcome not in (None, *[event.score for event in stored if isinstance(event, Scored)][-1:]):
            events.append(Scored(score=transcript.outcome))
        if not events:
            tally.unchanged += 1
            continue
        batch[name] = Addition(name, len(stored), events, transcript.customer, imported=True, replaces=bool(clash))
        size += len(events)
        tally.replaced += bool(clash)
        tally.extended += bool(stored)
        tally.added += not (stored or clash)
        _count_calls(new[len(old) :], catalog, tally)
    log.append(*batch.values())


def _clash(old: Sequence[Posted], new: Sequence[Posted]) -> str | None:
    if any(_content(a.message) != _content(b.message) for a, b in zip(old, new, strict=False)):
        return "a different conversation"
    if old and new[0].at and (not old[0].at or abs(old[0].at - new[0].at).days):
        return "the same conversation with another date"
    return None


def _content(message: Message) -> object:
    return message.role, message.text, [(c.function.name, c.function.parsed()) for c in message.tool_calls or []]


def _count_calls(events: Sequence[Posted], catalog: Catalog, tally: Tally) -> None:
    for call in (call.function for event in events for call in event.message.tool_calls or []):
        if call.name in catalog:
            known = catalog[call.name].parameters
            tally.unknown.update(f"{call.name}.{name}" for name in call.parsed() if name not in known)
        else:
            tally.unknown[call.name] += 1
