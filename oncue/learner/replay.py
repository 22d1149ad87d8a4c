"""Replaying logged conversations through the real turn code."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from oncue.core.access import ADMIN
from oncue.core.errors import InvalidInput, Unavailable
from oncue.core.events import Posted
from oncue.core.settings import PromptedForm, ServeSettings
from oncue.learner.referee import Step, Use
from oncue.runtime.deciding import Decider
from oncue.runtime.serving import Serving, load_policy
from oncue.runtime.turns import Conversations, Turn
from oncue.storage.database import Database
from oncue.storage.log import EventLog
from oncue.storage.project import Project
from oncue.tools.toolbox import Toolbox

NEVER = "never"
PROMPTED = {f"prompted:{form}": form for form in get_args(PromptedForm)}
_AT_ONCE = 16
_PATIENT = ServeSettings(decision_seconds=3600)

Log = Sequence[Posted]
Trace = list[Step]


def check_policy(project: Project, name: str) -> None:
    if name in PROMPTED and not project.settings.prompted:
        raise InvalidInput(f"The policy {name} needs a model under `prompted` in the settings.")
    if name not in (NEVER, *PROMPTED):
        project.adapters.folder(name)


def replay(project: Project, name: str, logs: Sequence[Log], advance: Callable[[int], None]) -> list[Trace]:
    """With an adapter, a prompted form or `NEVER`. It goes to a scratch database, so it can never be learned from."""
    check_policy(project, name)
    if name == NEVER:
        return [[Step(calls, []) for _, calls in turns(log)] for log in logs]
    serving = Serving(None if name in PROMPTED else load_policy(project, name))
    if name in PROMPTED and project.settings.prompted:
        from oncue.agent.prompted import PromptedPolicy  # the SDK is slow to import

        serving.prompted = PromptedPolicy(project.settings.prompted.model_copy(update={"form": PROMPTED[name]}))
    try:
        with (
            TemporaryDirectory(dir=project.state, prefix="replay-") as scratch,
            closing(Database(Path(scratch, "replay.db"))) as database,
        ):
            # The operator's rules are left out: logs hold no context to bind from, and it is the policy that is judged.
            decider = Decider(serving, Toolbox.of(project.catalog), project.pause, _PATIENT, shadow=True)
            traces = asyncio.run(_replay_all(Conversations(EventLog(database), decider), logs, advance))
    finally:
        if serving.policy:
            serving.policy.engine.close()
    # A chat model now and then gives an unusable answer, which is part of how good it is.
    failures = [step.failure for trace in traces for step in trace if step.failure]
    if failures and (serving.policy or len(failures) == sum(map(len, traces))):
        raise Unavailable(failures[0])
    return traces


def turns(log: Log) -> Iterator[tuple[Turn, list[Use]]]:
    """One turn for each step, with the calls in it. Results travel with their calls."""
    starts = [index for index, event in enumerate(log) if index == 0 or event.message.role != "tool"]
    for start, end in zip(starts, [*starts[1:], len(log)], strict=True):
        calls = [Use(call.function.name, call.function.parsed()) for call in log[start].message.tool_calls or []]
        yield Turn(messages=[event.message for event in log[start:end]], at=log[start].at, learn=False), calls


async def _replay_all(runtime: Conversations, logs: Sequence[Log], advance: Callable[[int], None]) -> list[Trace]:
    queue = enumerate(logs)
    traces: dict[int, Trace] = {}

    async def work() -> None:
        for number, log in queue:
            trace = []
            for turn, calls in turns(log):
                state = await runtime.post(ADMIN, str(number), turn)
                ready, pending = (
                    [Use(action.tool, action.arguments) for action in state.actions if action.status == status]
                    for status in ("ready", "pending")
                )
                trace.append(Step(calls, ready, pending, state.no_decision))
            await runtime.erase(ADMIN, str(number))
            traces[number] = trace
            advance(len(traces))

    await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
    return [traces[number] for number in range(len(logs))]
