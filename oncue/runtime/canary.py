"""Judging a canary beside the incumbent, on the conversations that began since it did."""

import logging
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import timedelta
from math import sqrt
from statistics import fmean, pvariance

from pydantic import BaseModel, Field

from oncue.core.errors import Conflict
from oncue.core.facts import HORIZON
from oncue.core.trail import ACCEPTED, REFUSED
from oncue.storage.adapters import Rollout
from oncue.storage.database import stamp
from oncue.storage.project import Project

_KINDS: dict[str, str] = (
    dict.fromkeys(ACCEPTED, "accepted") | dict.fromkeys(REFUSED, "refused") | {"missed": "missed", "ignored": "ignored"}
)
_FEWEST = 10  # conversations in each arm
_EXPECTED = 3  # conversations. By chance, a canary gets none of them once in twenty times
_SURELY_EXPECTED, _TO_LOAD = 10, timedelta(minutes=10)
_CLEARLY_WORSE = -2.5  # standard errors. It is looked at again and again, so this is strict
_NO_WORSE = -1.0

logger = logging.getLogger("oncue")


class Arm(BaseModel):
    """Each figure is for one conversation, on average. A rate of acceptance would reward silence."""

    version: str
    conversations: int
    accepted: float
    missed: float
    refused: float
    judged: int = Field(description="Conversations with a verdict or a call so far.")


class Comparison(BaseModel):
    canary: Arm
    incumbent: Arm
    errors: float | None = Field(description="By how many standard errors the canary is ahead. Null if too early.")


def compare(project: Project, rollout: Rollout, fewest: int = _FEWEST) -> Comparison:
    trials = project.suggestions.trials(rollout.created_at)
    arms: defaultdict[str, defaultdict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    automatic = {trial.tool for trial in trials if trial.fate == "automatic"}
    for conversation, policy, tool, fate, lead in trials:
        kind = _KINDS.get(fate or "", "")
        if tool in automatic and kind not in ("missed", "refused") and fate != "withdrawn":
            kind = "accepted"  # the incumbent runs it unasked, and the canary would have
        elif fate in ("by_hand", "by_hand_edited") and (lead or 0) > HORIZON:
            kind = "missed"  # a card that is always up meets every call
        arms[policy.partition("+")[0]][conversation][kind] += 1

    def summed(version: str) -> tuple[Arm, list[float]]:
        found = list(arms[version].values())
        means = {
            kind: round(fmean([one[kind] for one in found] or [0]), 3) for kind in ("accepted", "missed", "refused")
        }
        merits = [one["accepted"] - one["missed"] - one["refused"] / 2 - one["ignored"] / 4 for one in found]
        judged = sum(one.total() > one[""] for one in found)
        return Arm(version=version, conversations=len(found), judged=judged, **means), merits

    (canary, ours), (incumbent, theirs) = summed(str(rollout.canary)), summed(rollout.version)
    errors = None
    if min(len(ours), len(theirs)) >= fewest:
        spread = sqrt(pvariance(ours + theirs) * (1 / len(ours) + 1 / len(theirs)))
        errors = round((fmean(ours) - fmean(theirs)) / spread, 2) if spread else 0
    return Comparison(canary=canary, incumbent=incumbent, errors=errors)


def watch(project: Project) -> None:
    """Promote the canary or roll it back, if it is time. Any number of processes may do this at once."""
    if not (rollout := project.adapters.rollout()) or not rollout.canary:
        return
    settings = project.settings.canary
    age = stamp() - rollout.created_at
    overdue = age > timedelta(hours=settings.max_hours)
    found = compare(project, rollout, 1 if overdue else _FEWEST)
    ours, theirs, errors = found.canary, found.incumbent, found.errors
    # On a busy desk many conversations begin before anyone has judged a card. Both arms tell how far that is.
    judged = (ours.judged + theirs.judged) * ours.conversations / max(1, ours.conversations + theirs.conversations)
    enough = ours.conversations >= settings.conversations and judged >= settings.conversations / 4
    ended = overdue or (errors is not None and enough)
    due = 0 if ours.conversations else theirs.conversations * settings.share  # it cannot be loaded, or cannot decide
    unused = (ended and due >= _EXPECTED) or (age > _TO_LOAD and due >= _SURELY_EXPECTED)
    gone = rollout.canary not in project.adapters.versions()
    bad = (errors or 0) < (_NO_WORSE if ended else _CLEARLY_WORSE) or unused or gone
    figures = (
        f"{kind} {getattr(ours, kind):g} against {getattr(theirs, kind):g}"
        for kind in ("accepted", "missed", "refused")
    )
    reason = (
        f"the canary {rollout.canary} had {ours.conversations} conversations, with calls {', '.join(figures)} in each"
    )
    reason = f"the folder of the canary {rollout.canary} is gone" if gone else reason
    with suppress(Conflict):
        if bad:
            project.adapters.roll_back(reason, after=rollout.id)
            logger.warning("Rolled back: %s.", reason)
        elif ended:
            project.adapters.promote(rollout.canary, reason, after=rollout.id)
            logger.info("Promoted: %s.", reason)
