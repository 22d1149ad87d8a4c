"""Asking the policy, passing its answer through the guards, and approving what may run unasked."""

import asyncio
import logging
import time
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from math import inf

from opentelemetry.trace import get_current_span, get_tracer
from prometheus_client import Histogram

from oncue.agent.decision import Candidate, Decision
from oncue.agent.exploration import Exploration
from oncue.core.errors import Conflict, OncueError, Unavailable
from oncue.core.events import Approved, Undecided
from oncue.core.graph import Graph
from oncue.core.messages import Arguments
from oncue.core.settings import ServeSettings
from oncue.runtime.guards import Guards
from oncue.runtime.ledger import Draft, now
from oncue.runtime.serving import Serving
from oncue.storage.pause import Pause
from oncue.tools.toolbox import Toolbox

DECISION_SECONDS = Histogram("oncue_decision_seconds", "Time to decide, arguments included.")
_span = partial(
    get_tracer("oncue").start_as_current_span, "decide", record_exception=False, set_status_on_exception=False
)

logger = logging.getLogger("oncue")


@dataclass
class Decider:
    serving: Serving
    toolbox: Toolbox
    pause: Pause | None
    settings: ServeSettings
    shadow: bool

    def __post_init__(self) -> None:
        self.guards = Guards(self.toolbox)
        self._deadline = inf

    def wind_down(self) -> None:
        """From now on all decisions share one time limit, so that even turns in a queue are stored before the end."""
        self._deadline = time.perf_counter() + self.settings.decision_seconds

    async def decide(self, draft: Draft, at: datetime, *, only_suggest: bool = False) -> None:
        """Whatever happens to the policy, the draft can still be committed."""
        graph = draft.graph
        decision = await self._ask(graph)
        if isinstance(decision, str):
            draft.add(Undecided(at=at, reason=decision))
            return
        draft.add(*self.guards.review(graph, decision.candidates, at, withdrawn=decision.withdrawn))
        draft.add(decision.record.model_copy(update={"at": at, "shadow": self.shadow}))
        due = [action for action in graph.open.values() if self.guards.may_run_unasked(graph, action)]
        if due and not (self.shadow or only_suggest) and not await self.is_paused():
            for action in due[: max(0, self.settings.automatic_calls - graph.automatic)]:
                with suppress(OncueError):  # it stays a suggestion
                    self.approve(draft, action.id, action.revision, None, "auto", automatic=True)

    async def is_paused(self) -> bool:
        return self.pause is not None and await asyncio.to_thread(self.pause.is_on)

    def approve(
        self, draft: Draft, id: str, revision: int, edit: Arguments | None, by: str, *, automatic: bool = False
    ) -> None:
        graph, at = draft.graph, now()
        if objection := graph.objection(Approved(action=id, revision=revision)):
            raise objection
        action = graph.actions[id]
        self.guards.check(graph, action, action.arguments if edit is None else edit, at)
        offer = self.toolbox.offers[action.tool]
        queued, edit = offer.invoke is not None, None if edit is None else offer.defaults | edit
        if queued and self.shadow:
            raise Conflict("The server is in shadow mode, and runs nothing.")
        draft.add(
            Approved(at=at, action=id, revision=revision, arguments=edit, by=by, automatic=automatic, queued=queued)
        )

    async def review(self, draft: Draft) -> None:
        """Pass the open actions through the guards again, as after a change of schema."""
        standing = {tool: Candidate.carry(action) for tool, action in draft.graph.open.items()}
        draft.add(*self.guards.review(draft.graph, standing, now()))

    async def reply(self, graph: Graph) -> str | None:
        """In the words of the conversation's adapter, if it has any."""
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(min(self.settings.decision_seconds, self._deadline - time.perf_counter())):
                return await self.serving.reply(graph)
        return None

    async def _ask(self, graph: Graph) -> Decision | str:
        """The policy's decision, or why there is none."""
        seconds, experiments = self.settings.decision_seconds, graph.learn and not self.shadow
        exploration = Exploration(self.settings.exploration, self.guards.only_suggests) if experiments else None
        started = time.perf_counter()
        try:
            with _span() if get_current_span().is_recording() else nullcontext():
                async with asyncio.timeout(min(seconds, self._deadline - started)):
                    return await self.serving.decide(graph, self.guards.tools, exploration)
        except Unavailable as error:
            return str(error)
        except TimeoutError:
            return f"The policy did not answer within {seconds:g} seconds."
        except Exception as error:
            logger.exception("The policy failed.")
            return f"The policy failed with {type(error).__name__}; see the server's log."
        finally:
            DECISION_SECONDS.observe(time.perf_counter() - started)
