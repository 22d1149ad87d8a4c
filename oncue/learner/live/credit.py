"""FACA on live logs. Each state has one continuation, so a suggestion is compared with others like it instead."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from oncue.core.trail import Suggestion
from oncue.learner.faca import Credit, normalised
from oncue.runtime.credit import Credited

_REACTIONS = 0.5  # FACA's λ
_WEAK = 0.3  # a customer's mood, or a card left alone, against a verdict on the card itself
_MOST_IMPORTANCE = 5


class Earned(NamedTuple):
    conversation: str
    suggestion: Credited
    outcome: float | None


def advantages(found: Sequence[Earned]) -> dict[str, dict[int, float]]:
    """By conversation and suggestion. What has no evidence about it is left out.

    Verdicts are compared among all that the same audience gave. Moods and outcomes are compared within a tool, since
    people who need a refund are unhappier to begin with. An outcome credits only the calls that went through.
    """

    def within(value: Callable[[Earned], float | None], group: Callable[[Credited], Hashable]) -> dict[int, float]:
        groups: defaultdict[Hashable, dict[int, float]] = defaultdict(dict)
        for number, one in enumerate(found):
            if (known := value(one)) is not None:
                groups[group(one.suggestion)][number] = known
        return {number: score for members in groups.values() for number, score in normalised(members).items()}

    def is_strong(one: Credited) -> bool:
        return bool(one.signal and one.signal.strong)

    def went_through(one: Credited) -> bool:
        return one.status == "done" and not one.shadow and one.fate not in ("missed", "undone", "unverified")

    outcomes = within(lambda one: one.outcome if went_through(one.suggestion) else None, lambda one: one.tool)
    reactions = within(
        lambda one: one.suggestion.signal.polarity if one.suggestion.signal else None,
        lambda one: (one.audience == "user", one.tool if one.audience == "user" and not is_strong(one) else None),
    )
    earned: dict[str, dict[int, float]] = {}
    for number in sorted(outcomes.keys() | reactions.keys()):
        conversation, one, _ = found[number]
        outcome, reaction = outcomes.get(number, 0), reactions.get(number, 0)
        if is_strong(one):  # how the conversation ended tempers a verdict on the card, and cannot reverse it
            most = abs(_REACTIONS * reaction)
            credit = Credit(max(-most, min(_WEAK * outcome, most)), reaction)
        else:
            credit = Credit(outcome, _WEAK * reaction)
        earned.setdefault(conversation, {})[one.number] = round(credit.advantage(_REACTIONS), 4)
    return earned


def importance(one: Suggestion) -> float:
    """1 for a decision by threshold, whatever the model's own probability was."""
    return min(1 / one.propensity, _MOST_IMPORTANCE)
