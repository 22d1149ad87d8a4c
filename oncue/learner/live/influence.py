"""How much each person counts, and which tools people have stopped wanting."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from math import log

from oncue.core.facts import HORIZON
from oncue.core.trail import CALLED, Suggestion

_OTHERS = 50  # conversations that other operators must have judged, before one is held to half of all
# The evidence of one conversation that a tool is wanted one time in ten, and not six.
_FOR_REFUSAL, _FOR_CALL = log(0.9 / 0.4), log(0.1 / 0.6)
_CONVINCED = 5.5  # seven refusals in a row
_SEVERAL = 3  # where this many people give verdicts, one of them alone cannot mute a tool


def weights(
    conversations: Mapping[str, tuple[str | None, Sequence[Suggestion]]], per_customer: int
) -> dict[str, float]:
    """By conversation, from its customer and its suggestions."""
    operators = {id: {one.by for one in found if one.by} for id, (_, found) in conversations.items()}
    judged = Counter(name for names in operators.values() for name in names)
    visits = Counter(customer for customer, _ in conversations.values() if customer)

    def of_operator(name: str) -> float:
        others = judged.total() - judged[name]
        return others / judged[name] if others >= _OTHERS else 1

    return {
        id: min(1, per_customer / visits[customer] if customer else 1, *map(of_operator, operators[id]))
        for id, (customer, _) in conversations.items()
    }


def effective_size(weights: Sequence[float]) -> float:
    """Kish's: the number of equally weighted samples that would be as informative."""
    return round(sum(weights) ** 2 / sum(weight**2 for weight in weights), 1) if weights else 0


def _is_refusal(one: Suggestion) -> bool:
    """A card that was shown as a trial is expected to be wrong."""
    return one.refuses_tool and one.propensity == 1 and not one.shadow


def unwanted_tools(conversations: Sequence[tuple[str, Sequence[Suggestion]]]) -> frozenset[str]:
    """From each conversation's customer and suggestions, oldest first. This is a CUSUM test for each tool.

    A conversation with a call of the tool speaks for it, even if a card was rejected on the way. Where another
    tool was called in a card's place, the policy may only have confused the two. Such refusals count until the tool
    is next called, since a tool that was replaced is called no more.
    """
    evidence: defaultdict[str, float] = defaultdict(float)
    outright: defaultdict[str, float] = defaultdict(float)  # the same, without those refusals
    against: defaultdict[str, dict[str, str | None]] = defaultdict(dict)  # by tool and customer: who refused
    people = set()
    for customer, found in conversations:
        people |= {one.by for one in found if one.by}
        calls = [one for one in found if one.fate in CALLED]
        called, refused = {one.tool for one in calls}, {one.tool: one for one in found if _is_refusal(one)}
        for tool in called:
            evidence[tool] = outright[tool] = max(0, outright[tool] + _FOR_CALL)
            if not evidence[tool]:
                against[tool].clear()
        for tool in refused.keys() - called:
            if customer not in against[tool]:
                against[tool][customer] = refused[tool].by
                displaced = any(0 <= call.spoken - refused[tool].spoken <= HORIZON for call in calls)
                for sums in [evidence] if displaced else [evidence, outright]:
                    sums[tool] = min(2 * _CONVINCED, sums[tool] + _FOR_REFUSAL)
    enough = 2 if len(people) >= _SEVERAL else 1
    return frozenset(
        t for t, found in evidence.items() if found >= _CONVINCED and len({*against[t].values()}) >= enough
    )
