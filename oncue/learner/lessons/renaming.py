"""Fresh names and numbers for a training conversation, so that copying is the only way to get them right."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from random import Random
from string import ascii_lowercase, digits
from typing import Any

from oncue.agent.clock import CLOCK
from oncue.agent.slots import Slot, as_day
from oncue.agent.windows import calls
from oncue.core.facts import Call, Fact, Result, Speech
from oncue.core.values import leaves, parsed
from oncue.learner.lessons.habits import Usage

_ONSETS = [*"bcdfghjklmnprstvwxyz", "br", "ch", "gr", "kh", "kr", "ng", "pr", "qu", "sh", "st", "sz", "th"]
_VOWELS = [*"aaaeeiioouy", "ai", "ee", "ia", "ou"] * 2 + ["é", "ü"]
_CODAS = ["", "", "", "", "n", "r", "l", "s", "k", "m", "tt", "nd", "v", "cz"]


class Renamer:
    def __init__(
        self, slots: Mapping[str, list[Slot]], usage: Mapping[tuple[str, str], Usage], proper_words: Sequence[str]
    ) -> None:
        self._slots = slots
        self._named = {key for key, used in usage.items() if used.names_things}
        self._proper_words = proper_words

    def fresh(self, slot: Slot, value: Any, rng: Random) -> str | None:
        """Another value of the same shape, or None if this one carries meaning that the decision may need."""
        text = str(value)
        if isinstance(value, bool) or value in slot.listed or as_day(value) or CLOCK.fullmatch(text):
            return None
        if text.casefold() in slot.habit.known:
            return None
        if " " not in text and re.search(r"[\d@]", text):
            return self._identifier(text, rng, keep_letters="pattern" in slot.schema)
        if (slot.tool.name, slot.name) not in self._named or not re.search(r"[^\W\d]", text):
            return None
        if " " not in text and text.isupper() and len(text) > 4:
            return self._identifier(text, rng, keep_letters=False)
        count = len(text.split()) + (rng.random() < 0.15)
        return " ".join(self._word(rng) for _ in range(count))

    def rename(self, facts: Sequence[Fact], rng: Random) -> list[Fact]:
        swaps: dict[str, str] = {}
        seen = set()
        for _, call, evidence in calls(facts, self._slots):
            for slot in self._slots[call.tool]:
                for leaf in leaves(call.arguments.get(slot.name)):
                    old = str(leaf).lower()
                    typed = None if old in seen or len(old) < 2 else evidence.as_typed(old)
                    seen.add(old)
                    swappable = typed and any(
                        map(_whole([old]).search, (passage.text for passage in evidence.passages))
                    )
                    if swappable and (new := self.fresh(slot, typed if isinstance(leaf, str) else leaf, rng)):
                        swaps[old] = new
                        # "Thanks, Chloe" must follow "Chloe Zhang".
                        pairs = zip(old.title().split(), new.split(), strict=False)
                        swaps |= {word: fresh for word, fresh in pairs if len(word) > 3 and " " in old}
        if not swaps:
            return list(facts)
        pattern = _whole(swaps)

        def swap(match: re.Match[str]) -> str:
            new = swaps.get(match[0].lower()) or swaps.get(match[0], match[0])
            return new.lower() if match[0].islower() else new.upper() if match[0].isupper() else new

        def swapped(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: swapped(item) for key, item in value.items()}
            if isinstance(value, list):
                return [swapped(item) for item in value]
            if isinstance(value, str):
                return pattern.sub(swap, value)
            return parsed(swaps[str(value)]) if str(value) in swaps else value

        renamed: list[Fact] = []
        for fact in facts:
            match fact:
                case Speech():
                    renamed.append(replace(fact, text=swapped(fact.text)))
                case Result():
                    renamed.append(replace(fact, text=json.dumps(swapped(parsed(fact.text)))))
                case Call():
                    renamed.append(replace(fact, arguments=swapped(fact.arguments)))
                case _:
                    renamed.append(fact)
        return renamed

    def _word(self, rng: Random) -> str:
        if rng.random() < 0.08:
            return rng.choice(["O'", "Mc", f"{self._word(rng)}-"]) + self._word(rng)
        if self._proper_words and rng.random() < 0.4:
            return rng.choice(self._proper_words)
        syllables = (rng.choice(_ONSETS) + rng.choice(_VOWELS) + rng.choice(_CODAS) for _ in range(rng.randint(1, 3)))
        return "".join(syllables).title()

    def _identifier(self, text: str, rng: Random, *, keep_letters: bool) -> str:
        if "@" in text and not keep_letters:
            local = rng.choice(["", "", ".", "_"]).join(self._word(rng) for _ in range(rng.randint(1, 2)))
            domain = rng.choice([text.rpartition("@")[2], f"{self._word(rng)}.{rng.choice(['com', 'org', 'co.uk'])}"])
            return re.sub("[^a-z0-9_@.-]", "", f"{local}{rng.choice(['', rng.randint(1, 999)])}@{domain}".lower())

        def run(match: re.Match[str]) -> str:
            old = match[0]
            if old.isdigit():
                return "".join(rng.choice(digits[i == 0 and old[0] != "0" :]) for i in range(len(old)))
            if keep_letters:
                return old
            if old.islower() and len(old) > 3:
                return re.sub("[^a-z]", "", self._word(rng).lower())
            letters = "".join(rng.choice(ascii_lowercase) for _ in old)
            return letters.upper() if old.isupper() else letters

        return re.sub("[0-9]+|[A-Za-z]+", run, text)


def _whole(texts: Iterable[str]) -> re.Pattern[str]:
    """Finds any of these, but not inside a longer word, number or date. A text in lower case matches any case."""
    options = (f"(?i:{re.escape(t)})" if t == t.lower() else re.escape(t) for t in sorted(texts, key=len, reverse=True))
    return re.compile(rf"(?<!\w)(?<!\d[.:/,-])(?:{'|'.join(options)})(?!\w|[.:/,-]\d)")
