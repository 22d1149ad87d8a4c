"""Making approved calls, each at most once. A call belongs to the server, not to the request that approved it."""

import asyncio
import logging
from contextlib import suppress
from datetime import timedelta
from uuid import uuid4

from prometheus_client import Histogram

from oncue.core.errors import Conflict, InvalidInput, OncueError, Unavailable
from oncue.core.events import Dispatched, Finished
from oncue.core.graph import Graph, Run
from oncue.runtime.deciding import Decider
from oncue.runtime.ledger import Draft, Ledger, now
from oncue.storage.log import EventLog
from oncue.tools.toolbox import Ending

CALL_SECONDS = Histogram("oncue_tool_seconds", "Calls that Oncue made.", ["tool", "status"])
_LONGEST_QUEUE = timedelta(minutes=5)  # an older approval may no longer be what the person wants
_GRACE_SECONDS = 10
_LOST = Ending("unknown", "The server stopped after sending this call, and before it had an answer.")

logger = logging.getLogger("oncue")


class Dispatcher:
    def __init__(self, ledger: Ledger, decider: Decider) -> None:
        self._ledger, self._decider, self._toolbox = ledger, decider, decider.toolbox
        self._tasks: dict[tuple[str, str], asyncio.Task[None]] = {}

    def start(self, graph: Graph) -> bool:
        """Begin the conversation's queued calls, and say if there were any."""
        queued = (action for action, run in graph.runs.items() if run.approved.queued and not run.dispatched)
        begun = [self._spawn(graph.id, action) for action in queued]
        return any(begun)

    async def wait(self, conversation: str | None, seconds: float) -> None:
        """Until the calls of one conversation, or of all, have ended, with any that their results led to."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while tasks := [task for (name, _), task in self._tasks.items() if conversation in (name, None)]:
                    await asyncio.wait(tasks)

    async def sweep(self, log: EventLog, *, alone: bool = False) -> None:
        """Take up what a crash or an outage left behind. Unless `alone`, a sent call may be another process's."""
        for conversation, action in await asyncio.to_thread(log.unfinished):
            graph = await self._ledger.current(conversation)
            run = graph.runs.get(action)
            if run is None or (conversation, action) in self._tasks:
                continue
            if run.dispatched is None:
                self._spawn(conversation, action)
                continue
            tool = graph.actions[action].tool
            age = now() - (run.dispatched.at or now())
            if alone or age.total_seconds() > self._toolbox.longest_call(tool) + _GRACE_SECONDS:
                ending = _LOST._replace(status="failed") if self._toolbox.is_repeatable(tool) else _LOST
                await self._finish(conversation, run.dispatched, ending)

    async def clear(self, draft: Draft, run: Run) -> bool:
        """Whether an approved call may go out now. One that never may is ended here."""
        try:
            await self._check(draft.graph, run)
        except (Conflict, InvalidInput) as error:
            draft.add(Finished(at=now(), action=run.approved.action, status="failed", result=f"Not sent. {error}"))
            return False
        except Unavailable:
            return False
        return True

    async def close(self) -> None:
        await self.wait(None, _GRACE_SECONDS)
        for task in self._tasks.values():
            task.cancel()
        await self.wait(None, _GRACE_SECONDS)

    def _spawn(self, conversation: str, action: str) -> bool:
        if self._decider.shadow or (conversation, action) in self._tasks:
            return False
        self._tasks[conversation, action] = asyncio.create_task(self._run(conversation, action))
        return True

    async def _run(self, conversation: str, id: str) -> None:
        intent = Dispatched(at=now(), action=id, key=uuid4().hex)

        async def claim(draft: Draft) -> None:
            run = draft.graph.runs.get(id)
            if run and not run.dispatched and await self.clear(draft, run):
                draft.add(intent)

        try:
            graph = await self._ledger.change(conversation, claim)
            if id in graph.runs and graph.runs[id].dispatched == intent:
                action, started = graph.actions[id], now()
                ending = await self._toolbox.call(action.tool, action.arguments, intent.key)
                CALL_SECONDS.labels(action.tool, ending.status).observe((now() - started).total_seconds())
                await self._finish(conversation, intent, ending)
        except OncueError as error:  # the sweep comes back to it
            logger.error("A call could not be recorded. %s", error)
        finally:
            del self._tasks[conversation, id]

    async def _check(self, graph: Graph, run: Run) -> None:
        action = graph.actions[run.approved.action]
        if now() - (run.approved.at or now()) > _LONGEST_QUEUE:
            raise Conflict("It waited too long after its approval.")
        # A client can collect a call only with its next message, so that alone is no objection to handing it out.
        contradicted = run.called_off or action.tool in graph.open
        if run.overtaken and (run.approved.queued or contradicted):
            raise Conflict("The conversation moved on between its approval and its turn to be sent.")
        if graph.undecided:
            raise Unavailable("The user's last message is undecided.")
        if run.approved.automatic and await self._decider.is_paused():
            raise Conflict("Automatic calls are paused.")
        self._decider.guards.check(graph, action, action.arguments, run.approved.at or now())
        if run.approved.queued and self._toolbox.offers[action.tool].invoke is None:
            raise Conflict(f"Oncue no longer runs {action.tool}.")

    async def _finish(self, conversation: str, intent: Dispatched, ending: Ending) -> None:
        """The outcome is committed before the policy sees it, so that a crash while deciding cannot lose it."""

        async def record(draft: Draft) -> None:
            run = draft.graph.runs.get(intent.action)
            if run and run.dispatched == intent:
                draft.add(Finished(at=now(), action=intent.action, status=ending.status, result=ending.result))

        async def decide(draft: Draft) -> None:
            if intent.action in draft.graph.actions:
                await self._decider.decide(draft, now())

        for patience in range(_GRACE_SECONDS, -1, -1):  # a known outcome is worth waiting out a database's restart
            try:
                await self._ledger.change(conversation, record)
                break
            except Unavailable:
                if not patience:
                    raise
                await asyncio.sleep(1)
        if ending.status != "unknown":
            self.start(await self._ledger.change(conversation, decide))
