"""`oncue eval`: the figures of one or more policies on the same conversations."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any

from oncue.agent.windows import find_windows
from oncue.core.graph import fold
from oncue.core.referee import same_arguments, same_tool, score, total
from oncue.learner.scoring import metrics
from oncue.learner.scoring.bootstrap import estimate
from oncue.learner.scoring.replay import NEVER, Log, Trace, replay
from oncue.learner.workers import Report
from oncue.runtime.offline import check_policy
from oncue.storage.project import Project


def evaluate(
    project: Project,
    policies: Sequence[str],
    logs: Sequence[Log],
    report: Report,
    *,
    rated: bool = False,
) -> list[dict[str, Any]]:
    for name in {*policies} - {NEVER}:
        check_policy(project, name)
    conversations = [fold("", log).facts for log in logs]
    windows = [find_windows(facts, project.catalog) for facts in conversations]
    if rated:
        from oncue.learner.judging.judge import Judge  # the SDK is slow to import
        from oncue.learner.scoring.rating import rate

        new_judge = partial(Judge, project.settings.judge, "The rating")
        new_judge()  # now, so that a fault in the settings shows before the replay

    def advance(name: str, done: int) -> None:
        report(f"Replaying with {name}", done / len(logs), "")

    results, counts = [], []
    for name in policies:
        traces = replay(project, name, logs, partial(advance, name))
        results.append({"policy": name, **refereed(traces)})
        counts.append(list(map(metrics.count, traces, conversations, windows)))
        if rated:
            ratings = asyncio.run(rate(new_judge(), conversations, traces))
            results[-1]["failed_ratings"] = ratings.count(None)
            for one, rating in zip(counts[-1], ratings, strict=True):
                one |= {"rating": rating or 0, "rated": rating is not None}
    for result, estimates in zip(results, estimate(counts), strict=True):
        for key, found in (("metrics", estimates.own), ("difference", estimates.minus_first)):
            result[key] = {name: one._asdict() for name, one in found.items() if rated or name != "rating"}
    del results[0]["difference"]
    return results


def refereed(traces: Sequence[Trace]) -> dict[str, Any]:
    scores = {"tool": score(traces, same_tool), "exact": score(traces, same_arguments)}
    by_tool = {
        tool: {"calls": counts.logged} | {k: s[tool].figures(len(traces)) for k, s in scores.items()}
        for tool, counts in sorted(scores["tool"].items(), key=lambda item: (-item[1].logged, item[0]))
    }
    return {
        "conversations": len(traces),
        "calls": total(scores["tool"]).logged,
        "failed_decisions": sum(bool(step.failure) for trace in traces for step in trace),
        **{kind: total(found).figures(len(traces)) for kind, found in scores.items()},
        "per_tool": by_tool,
    }
