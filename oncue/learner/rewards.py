"""What a decision at one turn is worth. A team's own reward has the signature of `timing` and `consistency`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from oncue.agent.timing import Timing
from oncue.agent.windows import Window
from oncue.core.facts import Fact, call_key
from oncue.core.messages import Arguments

_PENDING_WORTH = 0.25


class Proposal(NamedTuple):
    tool: str
    ready: bool  # else it is pending
    arguments: Arguments


class Reference(NamedTuple):
    """An opportunity at this turn: its window closes `NOW`, is open (`SOON`) or is `COMING`."""

    tool: str
    arguments: Arguments
    timing: Timing

    @property
    def open(self) -> bool:
        return self.timing <= Timing.SOON


@dataclass(frozen=True)
class Turn:
    history: Sequence[Fact]
    references: Sequence[Reference]
    stakes: Mapping[str, float]  # by tool: see `oncue.learner.turn_grpo.stakes`


Decision = Sequence[Proposal]
Reward = Callable[[Turn, Decision], float]


def references_at(windows: Sequence[Window], end: int) -> list[Reference]:
    timings = ((window.call, window.timing(end)) for window in windows)
    return [Reference(call.tool, call.arguments, timing) for call, timing in timings if timing != Timing.WAIT]


def agreement(tool: str, arguments: Arguments, references: Sequence[Reference]) -> float:
    """With the closest reference: 0 for another tool, else a half plus half the share of arguments that are equal."""
    ours = dict(call_key(tool, arguments)[1])

    def share(reference: Reference) -> float:
        theirs = dict(call_key(tool, reference.arguments)[1])
        return len(ours.items() & theirs.items()) / len(ours | theirs) if ours or theirs else 1.0

    return max((0.5 + 0.5 * share(reference) for reference in references if reference.tool == tool), default=0.0)


def timing(turn: Turn, decision: Decision) -> float:
    """Ready earns 1 inside a window and costs 1 outside, as does letting a window close. Pending counts a quarter."""
    foreseen, due = {one.tool for one in turn.references}, {one.tool for one in turn.references if one.open}
    ready = {proposal.tool for proposal in decision if proposal.ready}
    pending = {proposal.tool for proposal in decision} - ready
    missed = {one.tool for one in turn.references if one.timing == Timing.NOW} - ready
    foresight = len(pending & foreseen) - len(pending - foreseen)
    return len(ready & due) - len(ready - due) - len(missed) + _PENDING_WORTH * foresight


def consistency(turn: Turn, decision: Decision) -> float:
    """From 0 to 1: an F-score of the ready actions against the open references, each match worth its agreement."""
    due, ready = [one for one in turn.references if one.open], [one for one in decision if one.ready]
    agreed = sum(agreement(proposal.tool, proposal.arguments, due) for proposal in ready)
    return 2 * agreed / (len(ready) + len({one.tool for one in due})) if ready or due else 1.0


def payoff(turn: Turn, decision: Decision) -> float:
    """What suggesting now gains over waiting, by the real calls in the rest of the conversation."""
    return sum(turn.stakes[proposal.tool] for proposal in decision if proposal.ready)


METRICS: dict[str, Reward] = {"timing": timing, "consistency": consistency, "payoff": payoff}
