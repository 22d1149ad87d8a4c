"""What a policy asks of whatever runs the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from oncue.agent.readout import Floats

ANY_LINE = r"start: / [^\n]+\n/"
MAX_VALUE_TOKENS = 384


@dataclass(frozen=True)
class Field:
    key: list[int]
    grammar: str
    guesses: Sequence[list[int]]  # likely values, best first. Guesses change the speed, never the answer
    words: int  # the usual length of a copied value


@dataclass(frozen=True)
class Form:
    """A call to be written on a branch off the prompt."""

    header: list[int]
    fields: Sequence[Field]


@dataclass(frozen=True)
class Reading:
    logits: Floats  # of the labels, at the prompt's last token
    values: list[list[list[int] | None]]  # by form and field; None where a value could not be finished


class Engine(Protocol):
    async def read(
        self, conversation: str, tokens: Sequence[int], forms: Sequence[Form] = (), seed: int | None = None
    ) -> Reading:
        """Values are the likeliest that their grammars admit. With a seed they are sampled, at temperature 1."""

    def forget(self, conversation: str) -> None: ...

    def close(self) -> None: ...
