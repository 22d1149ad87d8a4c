"""How each tool's suggestions have fared lately, and how they would have at other thresholds."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import sqrt
from statistics import fmean, median

import numpy as np
from pydantic import BaseModel, Field

from oncue.agent.foresight import foresee
from oncue.agent.timing import Calibration
from oncue.core.facts import Rejection, by_step
from oncue.core.referee import Score, same_tool, score
from oncue.core.trail import ACCEPTED, REFUSED
from oncue.runtime.timeline import decisions
from oncue.storage.project import Project
from oncue.storage.suggestions import Outcome

_EARNED = 0.95  # the least share of verdicts that must, with 95% confidence, be plain approvals
_CONVERSATIONS = 200
_EVENTS = 6000
_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


class ToolFigures(BaseModel):
    suggested: int
    judged: int = Field(description="Accepted, rejected or undone.")
    missed: int
    acceptance: float | None = Field(description="Of those judged.")
    edits: float | None = Field(description="Of those accepted.")
    lead: float | None
    failures: int
    seconds: float | None = Field(description="The median, of calls that Oncue made.")
    earned_auto: bool


class Alternative(BaseModel):
    threshold: float
    current: bool
    timely: int
    false: int
    missed: int


def tool_figures(outcomes: Sequence[Outcome]) -> dict[str, ToolFigures]:
    by_tool = defaultdict(list)
    for outcome in outcomes:
        by_tool[outcome.tool].append(outcome)
    return {tool: _figures(found) for tool, found in by_tool.items()}


def _figures(outcomes: Sequence[Outcome]) -> ToolFigures:
    fates = Counter(one.fate for one in outcomes)
    accepted, plain = sum(fates[fate] for fate in ACCEPTED), fates["approved"] + fates["by_hand"]
    judged = accepted + sum(fates[fate] for fate in REFUSED)
    leads, times = [o.lead for o in outcomes if o.lead is not None], [o.seconds for o in outcomes if o.seconds]
    return ToolFigures(
        suggested=len(outcomes) - fates["missed"],
        judged=judged,
        missed=fates["missed"],
        acceptance=accepted / judged if judged else None,
        edits=1 - plain / accepted if accepted else None,
        lead=fmean(leads) if leads else None,
        failures=sum(one.status in ("failed", "unknown") for one in outcomes),
        seconds=median(times) if times else None,
        earned_auto=_at_least(plain, judged + fates["ignored"] + fates["withdrawn"]) >= _EARNED,
    )


def _at_least(hits: int, tries: int) -> float:
    """Wilson's lower bound, at 95%."""
    z = 1.645
    return (hits + z * z / 2 - z * sqrt(hits * (tries - hits) / max(tries, 1) + z * z / 4)) / (tries + z * z)


def alternatives(project: Project, tool: str, calibration: Calibration) -> list[Alternative]:
    """The logged probabilities of the latest conversations, scored as the referee does against the calls in them."""
    logged, events = [], 0
    for entry in project.log.learnable(live=True, limit=_CONVERSATIONS):
        graph, decided = decisions(entry.id, project.log.read(entry.id))
        facts = [fact for fact in graph.facts if not isinstance(fact, Rejection)]
        found = (decided.get(step[0].step) for step in by_step(facts))
        rows = [one.probabilities.get(tool, (0, 0, 0)) if one else (0, 0, 0) for one in found]
        if decided:
            logged.append((facts, np.array(rows, np.float32).reshape(-1, 1, 3)))
        if (events := events + graph.length) > _EVENTS:
            break

    def at(threshold: float) -> Alternative:
        other = calibration.model_copy(update={"ready_by_tool": {tool: threshold}, "muted": []})
        counts = score([list(foresee(other, [tool], *one)) for one in logged], same_tool).get(tool, Score())
        timely, current = int(counts.timely), threshold == calibration.threshold(tool)
        errors = {"false": counts.suggested - timely, "missed": int(counts.logged) - timely}
        return Alternative(threshold=threshold, current=current, timely=timely, **errors)

    return list(map(at, sorted({*_THRESHOLDS, calibration.threshold(tool)})))
