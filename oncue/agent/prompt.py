"""The one renderer: facts to token ids, for serving, training and evaluation alike.

Each fact is a role word, its text and the probe, which is a line break. Line breaks in text become spaces, or are
escaped in an argument, and special tokens are read as plain text. So nothing in a message can end it or start another.
"""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from pydantic import BaseModel
from tokenizers import Tokenizer

from oncue.agent.clues import Clues
from oncue.agent.evidence import Evidence
from oncue.agent.slots import Habit, Slot
from oncue.core.facts import Call, Fact, Rejection, Result, Speech
from oncue.core.messages import Arguments
from oncue.core.values import is_identifier, parsed
from oncue.tools.catalog import Tool

_ROLES = {"user": "Customer", "assistant": "Agent", "system": "System"}
_SYSTEM_TOKENS = 64
_LONGEST_WORD = 60  # some scripts have no spaces
_IDENTIFIER = re.compile(r"(?<![\w@.+-])(?=[\w.+-]{0,40}[\d@])[\w@.+-]{1,60}\w")


class Format(BaseModel):
    """All that decides which tokens a conversation becomes. An adapter is tied to its format."""

    tools: dict[str, Tool]
    labels: list[int]
    habits: dict[str, dict[str, Habit]]
    start: int
    probe: int
    context_tokens: int
    result_characters: int
    replies: list[str] | None = None  # the commonest, if the adapter was trained to write replies

    @property
    def longest_fact(self) -> int:
        """In tokens. A longer one loses its middle."""
        return self.context_tokens // 4


class Line(NamedTuple):
    """One argument of a call: the tokens that are given, and those that the model writes."""

    slot: Slot
    key: list[int]
    value: list[int]


class Renderer:
    def __init__(self, format: Format, tokenizer: Tokenizer) -> None:
        self.format = format
        self.tokenizer = copy(tokenizer)
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self.tokenizer.encode_special_tokens = True
        self._encode_name = lru_cache(4096)(self.encode)

    @cached_property
    def slots(self) -> dict[str, list[Slot]]:
        return {
            name: [Slot(tool, key, self.format.habits.get(name, {}).get(key, Habit())) for key in tool.parameters]
            for name, tool in self.format.tools.items()
        }

    def encode(self, text: str) -> list[int]:
        tokens: list[int] = self.tokenizer.encode(text, add_special_tokens=False).ids
        return tokens

    def decode(self, tokens: Sequence[int]) -> str:
        text: str = self.tokenizer.decode(tokens, skip_special_tokens=False)
        return text

    @cached_property
    def reply_header(self) -> list[int]:
        return self.encode(f"{_ROLES['assistant']}:")

    @cached_property
    def usual_replies(self) -> list[list[int]]:
        return [[*self.encode(f" {text}"), self.format.probe] for text in self.format.replies or []]

    def header(self, tool: str) -> list[int]:
        return self._encode_name(f"Action: {' '.join(words(tool))}\n")

    def key(self, slot: Slot) -> list[int]:
        return self._encode_name(f"{' '.join(words(slot.name))}:")

    def value(self, slot: Slot, value: Any, evidence: Evidence) -> list[int]:
        return self.encode(f" {slot.spell(value, evidence)}\n")

    def usual_values(self, slot: Slot) -> list[list[int]]:
        return [self._encode_name(f" {value}\n") for value in [*slot.schema.get("enum", []), *slot.habit.known][:64]]

    def lines(self, tool: str, arguments: Arguments, evidence: Evidence) -> list[Line]:
        """Every parameter has a line, in the schema's order, so that only values need decoding."""
        return [
            Line(slot, self.key(slot), self.value(slot, arguments.get(slot.name, slot.blank), evidence))
            for slot in self.slots.get(tool, [])
        ]

    def fact(self, fact: Fact, evidence: Evidence) -> list[int]:
        """The tokens of a fact, given the evidence from before it."""
        limit = self.format.longest_fact
        match fact:
            case Speech():
                limit = min(limit, _SYSTEM_TOKENS) if fact.role == "system" else limit
                text = _ends(fact.text, 16 * limit)
                tokens = self.encode(f"{_ROLES[fact.role]}: {' '.join(text.split())}")
            case Call():
                lines = self.lines(fact.tool, fact.arguments, evidence)
                tokens = self.header(fact.tool) + [token for line in lines for token in line.key + line.value]
            case Result():
                text = shorten(fact.text, self.format.result_characters)
                tokens = self.encode(f"{'Error' if fact.failed else 'Result'}: {text}")
            case Rejection():
                tokens = self.encode(f"Rejected: {' '.join(words(fact.tool))}")
        return [*_ends(tokens, limit), self.format.probe]


class Prompt:
    """A conversation's tokens. They only grow, until a full page is turned."""

    def __init__(self, renderer: Renderer) -> None:
        self.renderer = renderer
        self.evidence, self.clues = Evidence(), Clues()
        self.tokens = [renderer.format.start]
        self._rendered: list[list[int]] = []
        self._ends: list[tuple[list[int], int]] = []  # by fact: its page, and where it ends there
        self._digested = 0  # facts, of which these remain:
        self._calls: list[list[int]] = []
        self._said: list[str] = []
        self._returned: list[str] = []

    def __len__(self) -> int:
        """How many facts it holds."""
        return len(self._rendered)

    def append(self, fact: Fact) -> int:
        """Add a fact, and say where its tokens start. `tokens` is a new list if the page was turned."""
        tokens = self.renderer.fact(fact, self.evidence)
        if len(self.tokens) + len(tokens) > self.renderer.format.context_tokens:
            self._turn_page()
        self.tokens += tokens
        self._rendered.append(tokens)
        self._ends.append((self.tokens, len(self.tokens)))
        self.evidence.add(fact)
        self.clues.add(fact)
        return len(self.tokens) - len(tokens)

    def through(self, index: int) -> list[int]:
        """The prompt as it was just after the fact with this index."""
        page, end = self._ends[index]
        return page[:end]

    def _turn_page(self) -> None:
        """Keep the latest facts, behind a digest of the calls and identifiers that came before them."""
        renderer, probe = self.renderer, self.renderer.format.probe
        eighth = renderer.format.context_tokens // 8
        recent = _latest(self._rendered, 2 * eighth + 1)
        for index in range(self._digested, end := len(self) - len(recent)):
            self._digest(self.evidence.passages[index].fact, self._rendered[index])
        self._digested, calls = end, _latest(self._calls, eighth)
        known = [word for word in self._returned if word not in self._said] + self._said  # room goes to the last first
        values = _latest([renderer.encode(f" {word}") for word in known[-eighth:]], eighth)
        parts = [[renderer.format.start], renderer.encode("Earlier:"), *values, [probe], *calls, *recent]
        self.tokens = [token for part in parts for token in part]

    def _digest(self, fact: Fact, tokens: list[int]) -> None:
        match fact:
            case Call():
                self._calls.append(tokens)
            case Speech():
                self._said = self._with_identifiers(self._said, fact.text)
            case Result():
                self._returned = self._with_identifiers(self._returned, self.renderer.decode(tokens))

    def _with_identifiers(self, known: list[str], text: str) -> list[str]:
        """In the order of their latest mention, and no more than a digest could hold."""
        distinct = dict.fromkeys(reversed(known + _IDENTIFIER.findall(text)))
        return list(distinct)[: self.renderer.format.context_tokens // 8][::-1]


def words(name: str) -> list[str]:
    """`lookUpOrder`, `look-up-order` and `look_up_order` are all "look up order"."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name).lower())


def shorten(result: str, limit: int) -> str:
    """A result on one line, without JSON's punctuation or what an earlier row has already said."""
    text, seen = "", set()
    for key, value in _fields(parsed(result), ""):
        if len(text) > limit:
            break
        if (key, value) not in seen:
            text += f"{key}: {value}, " if key and key not in seen else f"{value}, "
            seen |= {key, (key, value)}
    text = " ".join(text[: 2 * limit].split()).removesuffix(",")
    if len(text) <= limit:
        return text
    whole_words = text[: limit + 1].rsplit(" ", 1)[0]
    return whole_words if limit - _LONGEST_WORD < len(whole_words) <= limit else text[:limit]


def _fields(value: Any, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for name, item in value.items():
            if is_identifier(name):
                yield key, name
            yield from _fields(item, key if is_identifier(name) else " ".join(words(name)))
    elif isinstance(value, list) and value:
        for item in value:
            yield from _fields(item, key)
    else:
        yield key, "none" if value in (None, [], {}, "") else str(value)


def _ends(items: Any, limit: int) -> Any:
    return items if len(items) <= limit else items[: limit // 2] + items[-(limit // 2) :]


def _latest(parts: list[list[int]], budget: int) -> list[list[int]]:
    kept: list[list[int]] = []
    for part in reversed(parts):
        if (budget := budget - len(part)) < 0:
            break
        kept.append(part)
    return kept[::-1]
