"""Reading the user's reaction from what they visibly say. A reaction is evidence for learning, and never consent."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from onnxruntime import InferenceSession, SessionOptions
from tokenizers import Tokenizer

from oncue.core.facts import Fact, Speech, from_user

Kind = Literal["confirms", "supplies", "closes", "neutral", "asks_clarification", "challenges", "changes_mind"]
POLARITIES: dict[Kind, int] = {
    "confirms": 1,
    "supplies": 1,
    "closes": 1,
    "neutral": 0,
    "asks_clarification": -1,
    "challenges": -1,
    "changes_mind": -1,
}
"""In the order of the model's outputs."""

MODEL = Path(__file__).with_name("reader")
_SURE = 0.5
_CHARACTERS = 260


class Reaction(NamedTuple):
    kind: Kind
    polarity: int
    confidence: float  # the chance of that polarity


NO_REACTION = Reaction("neutral", 0, 1.0)


class Segment(NamedTuple):
    """All that the agent did between two user turns."""

    facts: range
    said: str
    answer: str  # the user's next turn, and no later one; empty if there was none


def segments(facts: Sequence[Fact]) -> Iterator[Segment]:
    """Messages in a row from the user are one turn. A greeting before their first is no segment."""
    kept = (index for index, fact in enumerate(facts) if not (isinstance(fact, Speech) and fact.role == "system"))
    runs = [list(run) for _, run in groupby(kept, lambda index: from_user(facts[index]))]
    runs = runs if runs and from_user(facts[runs[0][0]]) else runs[1:]

    def words(run: list[int]) -> str:
        return " ".join(fact.text for index in run if isinstance(fact := facts[index], Speech))

    for own, following in zip(runs[1::2], [*runs[2::2], []], strict=False):
        yield Segment(range(own[0], own[-1] + 1), words(own), words(following))


def encode(tokenizer: Tokenizer, said: str, answer: str) -> tuple[list[int], list[int]]:
    """The end of what the agent said and the start of the answer, which is where a reaction shows."""
    pair = tokenizer.encode(" ".join(said.split())[-_CHARACTERS:], " ".join(answer.split())[:_CHARACTERS])
    return pair.ids, pair.type_ids


def unless_unsure(kind: Kind, confidence: float) -> Reaction:
    """A polarity that is not sure is neutral, with the chance that the polarity was wrong."""
    if confidence < _SURE and POLARITIES[kind]:
        return Reaction("neutral", 0, round(1 - confidence, 4))
    return Reaction(kind, POLARITIES[kind], round(confidence, 4))


class Reader:
    """A small encoder that ships in the package. It needs neither torch nor a download."""

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_file(str(MODEL / "tokenizer.json"))
        tokenizer.encode_special_tokens = True
        return tokenizer

    @cached_property
    def _session(self) -> InferenceSession:
        options = SessionOptions()
        options.intra_op_num_threads = 1
        return InferenceSession(MODEL / "model.onnx", options, ["CPUExecutionProvider"])

    def __call__(self, said: str, answer: str) -> Reaction:
        """One pair at a time: the model is quantised, and in a batch each answer would depend on the others."""
        if not answer.strip():
            return NO_REACTION
        tokens, sides = (np.array([part]) for part in encode(self._tokenizer, said, answer))
        chances = dict(zip(POLARITIES, self._session.run(None, {"tokens": tokens, "sides": sides})[0][0], strict=True))
        summed = {p: float(sum(chances[kind] for kind in chances if POLARITIES[kind] == p)) for p in (1, 0, -1)}
        kind = max(chances, key=lambda kind: (summed[POLARITIES[kind]], chances[kind]))
        return unless_unsure(kind, summed[POLARITIES[kind]])
