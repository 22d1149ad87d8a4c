"""Decoding of one call's arguments under their grammars, with drafts verified many tokens a pass."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from llguidance import LLMatcher
from llguidance.hf import from_tokenizer
from torch import Tensor

from oncue.agent.engine import ANY_LINE, MAX_VALUE_TOKENS, Field, Form

_LONGEST_COPY = 24
_LONGEST_DRAFT = 64
_STUCK = 48


class Lexicon:
    """The tokenizer, as grammars and drafts need it."""

    def __init__(self, tokenizer: Any, size: int) -> None:
        self._tokenizer = from_tokenizer(tokenizer, n_vocab=size)
        self._compile = lru_cache(4096)(lambda grammar: LLMatcher(self._tokenizer, grammar, log_level=0))
        self.newline = self._tokenizer.tokenize_str("\n")
        self.special = frozenset(token for token, added in tokenizer.added_tokens_decoder.items() if added.special)

    def matcher(self, grammar: str) -> LLMatcher:
        """A schema that llguidance cannot compile, such as a pattern with a look-ahead, is only checked afterwards."""
        matcher: LLMatcher = self._compile(grammar)
        return (self._compile(ANY_LINE) if matcher.is_error() else matcher).deep_copy()

    def allowed(self, matcher: LLMatcher) -> Tensor:
        return torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8) != 0

    def surely_admits(self, matcher: LLMatcher, token: int) -> bool:
        return token not in self.special and bool(matcher.validate_tokens([token]))

    def text(self, token: int) -> bytes:
        return self._tokenizer.decode_bytes([token])


class Writer:
    def __init__(self, form: Form, prompt: Sequence[int], lexicon: Lexicon, *, masked: bool = False) -> None:
        """A grammar's mask admits just one split of text that it forces. Unless `masked`, the model's own will do."""
        self._fields, self._prompt, self._lexicon, self._masked = form.fields, prompt, lexicon, masked
        self.values: list[list[int] | None] = []
        self.tokens = list(form.header)  # settled: given, or chosen by the model
        self.cached = 0  # how many of those the cache holds
        self._open_field()

    @property
    def done(self) -> bool:
        return len(self.values) == len(self._fields)

    def draft(self) -> tuple[list[int], list[int]]:
        """The settled tokens with a guess at the rest, and the indexes at which the model has a choice to make."""
        tokens = list(self.tokens)
        choices: list[int] = []
        for number, field in enumerate(self._fields[len(self.values) :]):
            guess = self._guess(field, [] if number else self._value)
            tokens += field.key if number else []
            choices += range(len(tokens), len(tokens) + len(guess))
            tokens += guess
            if len(tokens) - len(self.tokens) > _LONGEST_DRAFT:
                break
        return tokens[: choices[-1]], choices

    def verify(self, draft: list[int], choices: list[int], logits: Tensor) -> None:
        """Take the model's choices for as long as the draft agrees with them."""
        for index, scores, best in zip(choices, logits, logits.max(-1).indices.tolist(), strict=True):
            if self.done or self.tokens != draft[:index]:
                return
            if self._masked or not self._lexicon.surely_admits(self._matcher, best):
                allowed = self._lexicon.allowed(self._matcher).to(scores.device)
                best = int(scores.masked_fill(~allowed, -torch.inf).argmax())
            self._take(best)

    def _take(self, token: int) -> None:
        self.tokens.append(token)
        self._value.append(token)
        valid = self._matcher.consume_token(token)
        if valid and self._matcher.is_accepting():
            self.values.append(self._value)
            self._open_field()
        elif not valid or len(self._value) == MAX_VALUE_TOKENS or _is_stuck(self._value):
            self.values += [None] * (len(self._fields) - len(self.values))

    def _open_field(self) -> None:
        if not self.done:
            field = self._fields[len(self.values)]
            self.tokens += field.key
            self._value: list[int] = []
            self._matcher = self._lexicon.matcher(field.grammar)

    def _guess(self, field: Field, begun: list[int]) -> list[int]:
        """The rest of a value: one that the policy expects, or else a copy from the prompt."""
        for guess in field.guesses:
            if len(guess) > len(begun) and guess[: len(begun)] == begun:
                return guess[len(begun) :]
        texts = self._lexicon.text
        words = field.words - sum(texts(token).startswith(b" ") for token in begun)
        copied: list[int] = []
        for token in _continuation(self._prompt, begun):
            new_word = texts(token).startswith(b" ")
            words -= new_word
            if token in self._lexicon.special or b"\n" in texts(token) or (new_word and words == -1):
                while copied and texts(copied[-1]) in b".,!?":
                    copied.pop()
                break
            copied.append(token)
        return copied + self._lexicon.newline


def _is_stuck(value: list[int]) -> bool:
    """Now and then a model repeats a few tokens without end, at a pass for each."""
    return any(value[-_STUCK:] == value[-_STUCK - period : -period] for period in range(1, 13) if len(value) > _STUCK)


def _continuation(prompt: Sequence[int], begun: list[int]) -> Sequence[int]:
    """What followed the latest place where the prompt has the longest ending of `begun`."""
    starts = [index + 1 for index, token in enumerate(prompt) if token == begun[-1]] if begun else []
    for back in range(2, min(len(begun), 8) + 1):
        starts = [start for start in starts if start >= back and prompt[start - back] == begun[-back]] or starts
    return prompt[starts[-1] : starts[-1] + _LONGEST_COPY] if starts else []
