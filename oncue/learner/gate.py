"""The gate: whether a candidate has earned traffic, on conversations or tasks that no adapter has trained on."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from itertools import compress
from statistics import fmean
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from oncue.core.errors import Damaged, NotFound, Unavailable
from oncue.learner.cases import Case
from oncue.learner.live.unasked import dropped
from oncue.learner.scoring.bootstrap import resamples
from oncue.learner.scoring.counts import Counts, count, f1, gains, resampled, summary
from oncue.learner.scoring.replay import Trace, as_log, replay
from oncue.learner.simulation import rollouts
from oncue.learner.workers import Report
from oncue.runtime.loading import manifest_of
from oncue.storage.project import Project

_BOUND = 10  # the percentile of the candidate's gain that must be above 0
_TOOL_BOUND = 97.5  # and of each tool's, that must not be below it. Many tools are tested, so this is stricter
_SLACK, _TOOL_SLACK = 0.01, 0.02  # of F1. With none, four unlucky conversations in a row would count as a loss
_ENOUGH_CALLS = 20
_LEAST_PRECISION = 0.1
_RUNS_OF_A_TASK = 2
_MOST_TASKS = 100
_NO_CALLS = "no held-out conversation has a call to judge it by; note that all of one `customer` go to one split"


class Judgement(NamedTuple):
    passed: bool
    reason: str
    figures: dict[str, Any]
    clearly_worse: bool = False


class _Gain(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def of(cls, by_resample: NDArray[np.float64]) -> Self:
        return cls(float(by_resample[0]), *np.percentile(by_resample, [_BOUND, 100 - _BOUND]).tolist())

    @property
    def figures(self) -> dict[str, float]:
        return {"gain": round(self.value, 4), "bound": round(self.low, 4)}

    def __str__(self) -> str:
        return f"differs from the incumbent's by {self.value:+.3f} (lower bound {self.low:+.3f})"


def on_logs(
    project: Project,
    cases: Sequence[Case],
    candidate: str,
    incumbent: str | None,
    report: Report,
    form: str | None = None,
) -> Judgement:
    """`form` is that of the prompted policy, if it has been serving."""
    tools, play = list(project.catalog), partial(_replay, project, cases, report)
    new = count(tools, cases, traces := play(candidate))
    old = _if_able(project, lambda version: count(tools, cases, play(version)), incumbent)
    found = compare(tools, new, old, refitted=old is not None and _is_refitted(project, candidate, str(incumbent)))
    if lost := dropped(_run_unasked_by(project, candidate), cases, traces):
        reason = (
            f"it would all but stop calling {', '.join(lost)}, which runs unasked and so is not taught. "
            "Import conversations with such calls, or use `mode: suggest` until people have approved some"
        )
        return Judgement(False, reason, found.figures | {"dropped": lost}, clearly_worse=True)
    if not (found.passed and form):
        return found
    rows = [row for row, case in enumerate(cases) if case.served]
    return beside_prompted(project, found, [cases[row] for row in rows], new[rows], form, report)


def beside_prompted(
    project: Project, alone: Judgement, served: Sequence[Case], new: Counts, form: str, report: Report
) -> Judgement:
    """A first adapter is faster and cheaper than the prompted policy, so it has only not to be clearly worse."""
    calls = new[:, 0, :, 1].sum()
    if calls < _ENOUGH_CALLS <= alone.figures["calls"] - calls:  # a few trial chats do not outweigh an imported log
        return alone
    if not calls:
        return Judgement(False, _NO_CALLS, alone.figures)
    tools = list(project.catalog)
    old = count(tools, served, _replay(project, served, report, f"prompted:{form}"))
    gain = _Gain.of(gains(*resampled(new, old)))
    return Judgement(
        gain.high >= -_SLACK,
        f"its mean of tool and exact F1 differs from the prompted policy's by {gain.value:+.3f} "
        f"(upper bound {gain.high:+.3f})",
        alone.figures
        | {"prompted": summary(tools, old) | {"conversations": len(served), "gain": round(gain.value, 4)}},
    )


def _is_refitted(project: Project, candidate: str, incumbent: str) -> bool:
    ours, theirs = (manifest_of(project, version) for version in (candidate, incumbent))
    speaks = ours.format.replies is not None and theirs.format.replies is None
    return speaks or ours.catalog_hash != theirs.catalog_hash


def _run_unasked_by(project: Project, version: str) -> set[str]:
    settings, calibration = project.settings, manifest_of(project, version).calibration
    automatic = {tool for tool, rule in settings.rules.items() if rule.mode == "auto"}
    return automatic.difference(calibration.untaught if settings.prompted else ())


def _replay(project: Project, cases: Sequence[Case], report: Report, policy: str) -> list[Trace]:
    logs = [as_log(case.facts) for case in cases]
    return replay(project, policy, logs, lambda done: report(f"Judging {policy}", done / len(logs), ""))


def compare(tools: Sequence[str], new: Counts, old: Counts | None, *, refitted: bool = False) -> Judgement:
    """With no incumbent, it has only to be neither silent nor wild.

    One that is `refitted`, to another catalog or to write replies, has only not to be clearly worse.
    """
    suggested, logged, timely = new[:, 0].sum((0, 1))
    figures: dict[str, Any] = {"conversations": len(new), "calls": round(logged), "candidate": summary(tools, new)}
    if old is None:
        if logged >= _ENOUGH_CALLS and (not timely or timely < _LEAST_PRECISION * suggested):
            return Judgement(
                False, f"only {timely:.0f} of its {suggested:.0f} suggestions met a held-out call", figures
            )
        return Judgement(True, "it is the first adapter", figures)
    figures["incumbent"] = summary(tools, old)
    if not logged:
        return Judgement(False, _NO_CALLS, figures)
    ours, theirs = resampled(new, old)
    gain, worse = _Gain.of(gains(ours, theirs)), _regressed(tools, ours, theirs)
    no_worse = gain.high >= -_SLACK and gain.value >= -_TOOL_SLACK
    good = no_worse if refitted else gain.low > 0
    reason = f"its mean of tool and exact F1 {gain}" + (f", and it is worse on {', '.join(worse)}" if worse else "")
    return Judgement(good and not worse, reason, figures | gain.figures | {"regressed": worse}, bool(worse))


def _regressed(tools: Sequence[str], ours: Counts, theirs: Counts) -> list[str]:
    calls = ours[0, 0, :, 1]
    best_cases = np.percentile(f1(ours[:, 0]) - f1(theirs[:, 0]), _TOOL_BOUND, axis=0)
    if worse := list(compress(tools, (calls >= _ENOUGH_CALLS) & (best_cases < -_TOOL_SLACK))):
        return worse
    wanted = calls > 0  # dropping a tool that nobody wants is an easy gain, and must not hide a loss
    gain = _Gain.of(f1(ours[:, 0, wanted].sum(1)) - f1(theirs[:, 0, wanted].sum(1)))
    return ["the tools that are called"] if gain.high < -_SLACK else []


def in_simulation(project: Project, candidate: str, incumbent: str | None, report: Report) -> Judgement:
    def play(version: str) -> list[list[rollouts.Run]]:
        def advance(done: float) -> None:
            report(f"Judging {version}", done, "")

        return rollouts.simulate(project, version, "test", _RUNS_OF_A_TASK, _MOST_TASKS, advance=advance)

    return compare_runs(play(candidate), _if_able(project, play, incumbent))


def compare_runs(new: list[list[rollouts.Run]], old: list[list[rollouts.Run]] | None) -> Judgement:
    """By task. An outage is no policy's failure, so a task counts only if each has a run of it that was scored."""
    pairs = zip(rollouts.scored(new), rollouts.scored(old or new), strict=True)
    tasks = [(fmean(ours), fmean(theirs)) for ours, theirs in pairs if ours and theirs]
    if len(tasks) <= len(new) / 2:
        raise Unavailable(f"The simulated user's model failed: only {len(tasks)} of {len(new)} tasks were scored.")
    ours, theirs = np.array(tasks).T
    shown = {"candidate": rollouts.figures(new)}
    if old is None:
        return Judgement(any(ours), f"it succeeds in {ours.mean():.0%} of held-out runs", {"simulation": shown})
    gain = _Gain.of(resamples(len(tasks)) @ (ours - theirs) / len(tasks))
    figures = {"simulation": shown | {"incumbent": rollouts.figures(old)}, **gain.figures}
    return Judgement(gain.low > 0, f"its success {gain}", figures, clearly_worse=gain.high < 0)


def either(simulated: Judgement, live: Judgement) -> Judgement:
    """A gain in one is enough, if it is not clearly worse in the other."""
    passed = (simulated.passed or live.passed) and not (simulated.clearly_worse or live.clearly_worse)
    reason = f"in simulation {simulated.reason}; on live traffic {live.reason}"
    return Judgement(passed, reason, live.figures | simulated.figures)


def _if_able(project: Project, judge: Callable[[str], Any], version: str | None) -> Any:
    """An incumbent is none if its files are damaged, or its base model has been given up and no longer loads."""
    with suppress(NotFound, Damaged):
        if version:
            model = project.settings.model.name
            given_up = manifest_of(project, version).model_name(model) != model
            with suppress(Unavailable) if given_up else nullcontext():
                return judge(version)
    return None
