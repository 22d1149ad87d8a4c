"""Replaying logged conversations through the real turn code."""

import asyncio
import json
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, time
from itertools import count

from oncue.core.access import ADMIN
from oncue.core.errors import Unavailable
from oncue.core.events import Posted
from oncue.core.facts import Call, Fact, Result, Speech, by_step
from oncue.core.messages import Message
from oncue.core.referee import Step, Use
from oncue.core.settings import ServeSettings
from oncue.learner.importing.transcript import tool_call
from oncue.learner.workers import each
from oncue.runtime.deciding import Decider
from oncue.runtime.journal import Scratch
from oncue.runtime.offline import PROMPTED, serving_alone
from oncue.runtime.turns import Conversations, Turn
from oncue.storage.project import Project
from oncue.tools.toolbox import Toolbox

NEVER = "never"
_AT_ONCE = 16
_PATIENT = ServeSettings(decision_seconds=3600)

Log = Sequence[Posted]
Trace = list[Step]


def replay(project: Project, name: str, logs: Sequence[Log], advance: Callable[[int], None]) -> list[Trace]:
    """With an adapter, a prompted form or `NEVER`. Nothing is stored, so it can never be learned from."""
    if name == NEVER:
        return [[Step(calls, []) for _, calls in turns(log)] for log in logs]
    # The operator's rules are left out: logs hold no context to bind from, and it is the policy that is judged.
    toolbox = Toolbox.of(project.catalog)

    async def run() -> list[Trace]:
        async with serving_alone(project, name) as serving:
            decider = Decider(serving, toolbox, None, _PATIENT, shadow=True)
            return await _replay_all(Conversations(Scratch(), decider), logs, advance)

    traces = asyncio.run(run())
    # A chat model now and then gives an unusable answer, which is part of how good it is.
    failures = [step.failure for trace in traces for step in trace if step.failure]
    if failures and (name not in PROMPTED or len(failures) == sum(map(len, traces))):
        raise Unavailable(failures[0])
    return traces


def as_log(facts: Sequence[Fact]) -> Log:
    """A served conversation as if nobody had seen a suggestion: each approved call is just a call."""
    log = []
    for step in by_step(facts):
        at = datetime.combine(step[0].day, time(12), UTC) if step[0].day else None
        calls = [tool_call(None, f.tool, json.dumps(f.arguments)) for f in step if isinstance(f, Call)]
        said = [{"role": fact.role, "content": fact.text} for fact in step if isinstance(fact, Speech)]
        results = [{"role": "tool", "content": f.text, "is_error": f.failed} for f in step if isinstance(f, Result)]
        first = [{"role": "assistant", **(said[0] if said else {}), "tool_calls": calls}] if calls else said
        log += [Posted(at=at, message=Message.model_validate(message)) for message in [*first, *results]]
    return log


def turns(log: Log) -> Iterator[tuple[Turn, list[Use]]]:
    """One turn for each step, with the calls in it. Results travel with their calls."""
    starts = [index for index, event in enumerate(log) if index == 0 or event.message.role != "tool"]
    for start, end in zip(starts, [*starts[1:], len(log)], strict=True):
        calls = [Use(call.function.name, call.function.parsed()) for call in log[start].message.tool_calls or []]
        yield Turn(messages=[event.message for event in log[start:end]], at=log[start].at, learn=False), calls


async def _replay_all(runtime: Conversations, logs: Sequence[Log], advance: Callable[[int], None]) -> list[Trace]:
    async def follow(log: Log) -> Trace:
        trace, name = [], next(names)
        for turn, calls in turns(log):
            state = await runtime.post(ADMIN, name, turn)
            ready, pending = (
                [Use(action.tool, action.arguments) for action in state.actions if action.status == status]
                for status in ("ready", "pending")
            )
            trace.append(Step(calls, ready, pending, state.no_decision))
        await runtime.ledger.drop(name)
        return trace

    names = map(str, count())
    return await each(follow, logs, _AT_ONCE, advance)
