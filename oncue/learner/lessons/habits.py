"""What the logs show about each parameter, and about how much of a result the prompt must keep."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import mode
from typing import Any

from oncue.agent.evidence import Evidence, Passage
from oncue.agent.grounding import habitual
from oncue.agent.prompt import shorten
from oncue.agent.slots import Habit, Slot, as_day
from oncue.agent.windows import calls
from oncue.core.facts import Fact, Result, Speech
from oncue.core.values import leaves
from oncue.tools.catalog import Catalog

_RESULT_LENGTHS = (120, 240, 480, 960, 1920)
_PARTICULAR = re.compile(r"@|(\d\D?){4}|^\W*\d[\d\W]+$")  # addresses, ids and amounts must be said, however common


@dataclass
class Usage:
    """The logged values of one parameter."""

    values: list[Any] = field(default_factory=list)
    said: list[tuple[Any, str]] = field(default_factory=list)  # with their spelling in the conversation
    unsaid: Counter[str] = field(default_factory=Counter)
    days_ahead: list[int] = field(default_factory=list)

    def add(self, slot: Slot, leaf: Any, evidence: Evidence) -> None:
        self.values.append(leaf)
        if (day := as_day(leaf)) and evidence.today:
            self.days_ahead.append((day - evidence.today).days)
        if mention := slot.mention(leaf, evidence):
            self.said.append((leaf, mention.spelling))
        else:
            self.unsaid[habitual(leaf, evidence)] += 1

    @property
    def names_things(self) -> bool:
        """Whether values are proper names, which any other name could replace."""
        capitalised = sum(spelling[0].isupper() for _, spelling in self.said)
        return len(self.said) >= 0.8 * len(self.values) and capitalised >= 0.6 * len(self.said)

    def habit(self) -> Habit:
        uses = Counter(str(value).casefold() for value in self.values)
        known = {v for v, n in self.unsaid.items() if n >= max(2, 0.15 * uses[v]) and not _PARTICULAR.search(v)}
        fresh = sum(count for value, count in self.unsaid.items() if value not in known)
        texts = [value for value in self.values if isinstance(value, str) and value.lower() != value.upper()]
        habit = Habit(
            known=sorted(known),
            composed=fresh > 0.4 * len(self.values),
            dates=all(map(as_day, self.values)),
            past=sum(days < 0 for days in self.days_ahead) > len(self.days_ahead) / 2,
            words=mode([len(spelling.split()) for _, spelling in self.said] or [1]),
        )
        if sum(value != spelling and str(value).lower() == spelling.lower() for value, spelling in self.said) >= 3:
            if sum(map(str.islower, texts)) >= 0.98 * len(texts):
                habit.case = "lower"
            elif sum(map(str.isupper, texts)) >= 0.98 * len(texts):
                habit.case = "upper"
        return habit


@dataclass
class Survey:
    usage: dict[tuple[str, str], Usage]
    result_characters: int

    def habits(self) -> dict[str, dict[str, Habit]]:
        habits: dict[str, dict[str, Habit]] = {}
        for (tool, name), usage in self.usage.items():
            habits.setdefault(tool, {})[name] = usage.habit()
        return habits


def survey(conversations: Iterable[Sequence[Fact]], catalog: Catalog) -> Survey:
    slots = {name: [Slot(tool, key, Habit()) for key in tool.parameters] for name, tool in catalog.items()}
    usage: dict[tuple[str, str], Usage] = defaultdict(Usage)
    needed = []
    for facts in conversations:
        for _, call, evidence in calls(facts, slots):
            for slot in slots[call.tool]:
                for leaf in leaves(call.arguments.get(slot.name)):
                    usage[call.tool, slot.name].add(slot, leaf, evidence)
                    needed.append(_length_needed(slot, leaf, evidence))
    needed.sort()
    return Survey(dict(usage), needed[int(0.99 * len(needed))] if needed else _RESULT_LENGTHS[0])


def _length_needed(slot: Slot, leaf: Any, evidence: Evidence) -> int:
    """The shortest cut of results that keeps this value in the prompt. Results are most of a typical log."""
    sources = [passage for passage in evidence.passages if slot.mention(leaf, Evidence([passage]))]
    results = [passage.fact for passage in sources if isinstance(passage.fact, Result)]
    if not results or leaf in slot.listed or any(isinstance(passage.fact, Speech) for passage in sources):
        return _RESULT_LENGTHS[0]
    for length in _RESULT_LENGTHS:
        if slot.mention(leaf, Evidence(Passage(shorten(result.text, length), result) for result in results)):
            break
    return length
