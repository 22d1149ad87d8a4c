"""FACA (arXiv 2608.17499): a segment's advantage is its rollout's outcome, plus the user's next reaction."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from oncue.agent.reactions import Reaction

SMALLEST_SPREAD = 1e-4


class Rollout(NamedTuple):
    outcome: float | None
    reactions: Sequence[Reaction]  # by segment


class Credit(NamedTuple):
    """Of one segment. Both branches are normalised within the group."""

    outcome: float
    reaction: float

    def advantage(self, weight: float) -> float:
        return self.outcome + weight * self.reaction


def credit(group: Sequence[Rollout]) -> list[list[Credit]]:
    """By rollout and segment. A polarity is compared among the rollouts that reached the same segment index."""
    outcomes = normalised({n: rollout.outcome for n, rollout in enumerate(group) if rollout.outcome is not None})
    by_index = [
        normalised({n: one.reactions[index].polarity for n, one in enumerate(group) if index < len(one.reactions)})
        for index in range(max(len(rollout.reactions) for rollout in group))
    ]
    return [[Credit(outcomes.get(n, 0), found[n]) for found in by_index if n in found] for n in range(len(group))]


def grouped(tasks: Sequence[str | None]) -> list[list[int]]:
    """The numbers of the rollouts of each task. One with no task is alone."""
    groups: defaultdict[str | int, list[int]] = defaultdict(list)
    for number, task in enumerate(tasks):
        groups[task or number].append(number)
    return list(groups.values())


def listed(rollouts: Sequence[Rollout], groups: list[list[int]], weight: float) -> Iterator[tuple[int, list[Any]]]:
    """Each rollout's number, with the reaction and the advantage of each of its segments."""
    for group in groups:
        for number, credits in zip(group, credit([rollouts[number] for number in group]), strict=True):
            pairs = zip(rollouts[number].reactions, credits, strict=True)
            yield number, [reaction._asdict() | {"advantage": one.advantage(weight)} for reaction, one in pairs]


def telemetry(groups: Sequence[Sequence[Rollout]], weight: float) -> dict[str, Any]:
    credits = [one for group in groups for rollout in credit(group) for one in rollout]
    kinds = Counter(reaction.kind for group in groups for rollout in group for reaction in rollout.reactions)
    compared = [{rollout.outcome for rollout in group} for group in groups if len(group) > 1]

    def mean(values: Sequence[float]) -> float | None:
        return round(sum(values) / len(values), 4) if values else None

    return {
        "segments": len(credits),
        "reactions": {kind: round(count / kinds.total(), 4) for kind, count in kinds.most_common()},
        "groups": len(compared),
        "groups_with_equal_outcomes": mean([len(outcomes - {None}) <= 1 for outcomes in compared]),
        "segments_with_signal": mean([one.reaction != 0 for one in credits]),
        "outcome_branch": mean([abs(one.outcome) for one in credits]),
        "reaction_branch": mean([abs(weight * one.reaction) for one in credits]),
    }


def normalised(values: dict[int, float]) -> dict[int, float]:
    """As `grpo.group_advantages` does for a tensor. A lone or constant set gives zeros."""
    if len({*values.values()}) < 2:
        return dict.fromkeys(values, 0.0)
    known = np.array([*values.values()], np.float64)
    return dict(zip(values, ((known - known.mean()) / (known.std(ddof=1) + SMALLEST_SPREAD)).tolist(), strict=True))
