"""The gate: whether a candidate has earned traffic, on conversations or tasks that no adapter has trained on."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import astuple
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oncue.agent.manifest import Manifest
from oncue.core.errors import Damaged, NotFound, Unavailable
from oncue.core.referee import Score, same_arguments, same_tool, score
from oncue.learner.cases import Case
from oncue.learner.live.unasked import dropped
from oncue.learner.scoring.bootstrap import resamples
from oncue.learner.scoring.replay import Trace, as_log, replay
from oncue.learner.simulation import rollouts
from oncue.learner.trainer import Report
from oncue.storage.project import Project

Counts = NDArray[np.float64]
"""Conversations x (by tool name, exact) x tools x (suggested, logged, timely)."""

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
    new = _count(tools, cases, traces := play(candidate))
    old = _if_able(project, lambda version: _count(tools, cases, play(version)), incumbent)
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
    old = _count(tools, served, _replay(project, served, report, f"prompted:{form}"))
    gains = _gains(*_resampled(new, old))
    best_case = float(np.percentile(gains, 100 - _BOUND))
    return Judgement(
        best_case >= -_SLACK,
        f"its mean of tool and exact F1 differs from the prompted policy's by {gains[0]:+.3f} "
        f"(upper bound {best_case:+.3f})",
        alone.figures
        | {"prompted": _scores(tools, old) | {"conversations": len(served), "gain": round(float(gains[0]), 4)}},
    )


def _is_refitted(project: Project, candidate: str, incumbent: str) -> bool:
    ours, theirs = (Manifest.load(project.adapters.folder(version)) for version in (candidate, incumbent))
    speaks = ours.format.replies is not None and theirs.format.replies is None
    return speaks or ours.catalog_hash != theirs.catalog_hash


def _run_unasked_by(project: Project, version: str) -> set[str]:
    settings, calibration = project.settings, Manifest.load(project.adapters.folder(version)).calibration
    automatic = {tool for tool, rule in settings.rules.items() if rule.mode == "auto"}
    return automatic.difference(calibration.untaught if settings.prompted else ())


def _replay(project: Project, cases: Sequence[Case], report: Report, policy: str) -> list[Trace]:
    logs = [as_log(case.facts) for case in cases]
    return replay(project, policy, logs, lambda done: report(f"Judging {policy}", done / len(logs), ""))


def _count(tools: Sequence[str], cases: Sequence[Case], traces: Sequence[Trace]) -> Counts:
    found = [
        [[astuple(wanted.get(tool, Score()))[:3] for tool in tools] for wanted in map(case.as_wanted, scores)]
        for case, trace in zip(cases, traces, strict=True)
        for scores in [[score([trace], likeness) for likeness in (same_tool, same_arguments)]]
    ]
    counts = np.array(found, np.float64).reshape(len(cases), 2, len(tools), 3)
    counts *= np.array([case.weight for case in cases]).reshape(-1, 1, 1, 1)
    return counts


def compare(tools: Sequence[str], new: Counts, old: Counts | None, *, refitted: bool = False) -> Judgement:
    """With no incumbent, it has only to be neither silent nor wild.

    One that is `refitted`, to another catalog or to write replies, has only not to be clearly worse.
    """
    suggested, logged, timely = new[:, 0].sum((0, 1))
    figures: dict[str, Any] = {"conversations": len(new), "calls": round(logged), "candidate": _scores(tools, new)}
    if old is None:
        if logged >= _ENOUGH_CALLS and (not timely or timely < _LEAST_PRECISION * suggested):
            return Judgement(
                False, f"only {timely:.0f} of its {suggested:.0f} suggestions met a held-out call", figures
            )
        return Judgement(True, "it is the first adapter", figures)
    figures["incumbent"] = _scores(tools, old)
    if not logged:
        return Judgement(False, _NO_CALLS, figures)
    ours, theirs = _resampled(new, old)
    gains = _gains(ours, theirs)
    bound = float(np.percentile(gains, _BOUND))
    best_cases = np.percentile(_f1(ours[:, 0]) - _f1(theirs[:, 0]), _TOOL_BOUND, axis=0)
    worse = [
        t
        for t, best, calls in zip(tools, best_cases, ours[0, 0, :, 1], strict=True)
        if calls >= _ENOUGH_CALLS and best < -_TOOL_SLACK
    ]
    wanted = ours[0, 0, :, 1] > 0  # dropping a tool that nobody wants is an easy gain, and must not hide a loss
    if np.percentile(_f1(ours[:, 0, wanted].sum(1)) - _f1(theirs[:, 0, wanted].sum(1)), 100 - _BOUND) < -_SLACK:
        worse = worse or ["the tools that are called"]
    figures |= {"gain": round(float(gains[0]), 4), "bound": round(bound, 4), "regressed": worse}
    reason = f"its mean of tool and exact F1 differs from the incumbent's by {gains[0]:+.3f} (lower bound {bound:+.3f})"
    reason += f", and it is worse on {', '.join(worse)}" * bool(worse)
    good = np.percentile(gains, 100 - _BOUND) >= -_SLACK and gains[0] >= -_TOOL_SLACK if refitted else bound > 0
    return Judgement(bool(good) and not worse, reason, figures, bool(worse))


def in_simulation(project: Project, candidate: str, incumbent: str | None, report: Report) -> Judgement:
    def play(version: str) -> list[list[rollouts.Run]]:
        def advance(done: float) -> None:
            report(f"Judging {version}", done, "")

        return rollouts.simulate(project, version, "test", _RUNS_OF_A_TASK, _MOST_TASKS, advance=advance)

    new, old = play(candidate), _if_able(project, play, incumbent)
    figures: dict[str, Any] = {"simulation": {"candidate": rollouts.figures(new)}}
    ours, theirs = ([fmean(bool(run.success) for run in group) for group in groups] for groups in (new, old or new))
    if old is None:
        return Judgement(any(ours), f"it succeeds in {fmean(ours):.0%} of held-out runs", figures)
    gains = resamples(len(new)) @ (np.array(ours) - theirs) / len(new)
    bound = float(np.percentile(gains, _BOUND))
    figures["simulation"]["incumbent"] = rollouts.figures(old)
    reason = f"its success differs from the incumbent's by {gains[0]:+.3f} (lower bound {bound:+.3f})"
    return Judgement(
        bound > 0,
        reason,
        figures | {"gain": round(float(gains[0]), 4), "bound": round(bound, 4)},
        bool(np.percentile(gains, 100 - _BOUND) < 0),
    )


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
            given_up = Manifest.load(project.adapters.folder(version)).model_name(model) != model
            with suppress(Unavailable) if given_up else nullcontext():
                return judge(version)
    return None


def _resampled(*policies: Counts) -> list[Counts]:
    """Summed over the conversations of each resample. The first is the sample itself."""
    return [np.tensordot(resamples(len(counts)), counts, 1) for counts in policies]


def _gains(ours: Counts, theirs: Counts) -> Counts:
    found: Counts = (_f1(ours.sum(2)) - _f1(theirs.sum(2))).mean(1)
    return found


def _f1(counts: Counts) -> Counts:
    found: Counts = 2 * counts[..., 2] / np.maximum(counts[..., 0] + counts[..., 1], 1e-9)
    return found


def _scores(tools: Sequence[str], counts: Counts) -> dict[str, Any]:
    summed = counts.sum(0)
    by_tool = zip(tools, summed[0].round(1).tolist(), _f1(summed[0]).round(4).tolist(), strict=True)
    return {
        **dict(zip(("tool_f1", "exact_f1"), _f1(summed.sum(1)).round(4).tolist(), strict=True)),
        "per_tool": {tool: {"suggested": row[0], "calls": row[1], "f1": f1} for tool, row, f1 in by_tool if any(row)},
    }
