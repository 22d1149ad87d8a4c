"""What a policy answers. It has not passed the guards yet."""

from dataclasses import dataclass, field
from typing import Self

from prometheus_client import Counter

from oncue.core.actions import Action
from oncue.core.events import Decided, Source
from oncue.core.messages import Arguments

CUT_VALUES = Counter("oncue_cut_values", "Values or answers that were dropped because they were cut at a token limit.")


@dataclass
class Candidate:
    ready: bool  # its moment has come
    arguments: Arguments = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    sources: dict[str, Source] = field(default_factory=dict)
    carried: bool = False  # these are the standing action's arguments, not written afresh

    @classmethod
    def carry(cls, action: Action) -> Self:
        return cls(action.status == "ready", action.arguments, action.missing, action.sources, carried=True)


@dataclass
class Decision:
    record: Decided
    candidates: dict[str, Candidate] = field(default_factory=dict)  # by tool, likeliest first; all others close
    withdrawn: bool = False  # they close because the user called them off
