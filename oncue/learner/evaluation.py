"""Replaying logged conversations through the real turn code, and scoring what it proposes."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from oncue.core.access import ADMIN
from oncue.core.errors import Unavailable
from oncue.core.events import Posted
from oncue.core.settings import ServeSettings
from oncue.learner.referee import Step, Use, same_arguments, same_tool, score, total
from oncue.runtime.deciding import Decider
from oncue.runtime.serving import Serving, load_policy
from oncue.runtime.turns import Conversations, Turn
from oncue.storage.database import Database
from oncue.storage.log import EventLog
from oncue.storage.project import Project
from oncue.tools.toolbox import Toolbox

_AT_ONCE = 16
_PATIENT = ServeSettings(decision_seconds=3600)


def evaluate(
    project: Project, version: str, logs: Iterable[Sequence[Posted]], advance: Callable[[int], None]
) -> dict[str, Any]:
    """The replay goes to a scratch database, so it can never be learned from."""
    policy = load_policy(project, version)
    with (
        closing(policy.engine),
        TemporaryDirectory(dir=project.state, prefix="replay-") as scratch,
        closing(Database(Path(scratch, "replay.db"))) as database,
    ):
        # The operator's rules are left out: logs hold no context to bind from, and it is the policy that is judged.
        decider = Decider(Serving(policy), Toolbox.of(project.catalog), project.pause, _PATIENT, shadow=True)
        runtime = Conversations(EventLog(database), decider)
        traces = asyncio.run(_replay_all(runtime, logs, advance))
    scores = {"tool": score(traces, same_tool), "exact": score(traces, same_arguments)}
    by_tool = {
        tool: {"calls": counts.logged} | {k: s[tool].figures(len(traces)) for k, s in scores.items()}
        for tool, counts in sorted(scores["tool"].items(), key=lambda item: (-item[1].logged, item[0]))
    }
    overall = {kind: total(found).figures(len(traces)) for kind, found in scores.items()}
    calls = total(scores["tool"]).logged
    return {"policy": version, "conversations": len(traces), "calls": calls, **overall, "per_tool": by_tool}


def turns(log: Sequence[Posted]) -> Iterator[tuple[Turn, list[Use]]]:
    """One turn for each step, with the calls in it. Results travel with their calls."""
    starts = [index for index, event in enumerate(log) if index == 0 or event.message.role != "tool"]
    for start, end in zip(starts, [*starts[1:], len(log)], strict=True):
        calls = [Use(call.function.name, call.function.parsed()) for call in log[start].message.tool_calls or []]
        yield Turn(messages=[event.message for event in log[start:end]], at=log[start].at, learn=False), calls


async def _replay_all(
    runtime: Conversations, logs: Iterable[Sequence[Posted]], advance: Callable[[int], None]
) -> list[list[Step]]:
    queue = enumerate(logs)
    traces = []

    async def work() -> None:
        for number, log in queue:
            trace = []
            for turn, calls in turns(log):
                state = await runtime.post(ADMIN, str(number), turn)
                if state.no_decision:
                    raise Unavailable(state.no_decision)
                trace.append(Step(calls, [Use(a.tool, a.arguments) for a in state.actions if a.status == "ready"]))
            await runtime.erase(ADMIN, str(number))
            traces.append(trace)
            advance(len(traces))

    await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
    return traces
