"""Putting a project's runtime together, and keeping it current while it runs."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from oncue.core.errors import OncueError
from oncue.runtime.agent_mode import AgentMode
from oncue.runtime.deciding import Decider
from oncue.runtime.serving import Serving
from oncue.runtime.turns import Conversations
from oncue.runtime.webhooks import Webhooks
from oncue.storage.outbox import Outbox
from oncue.storage.project import Project
from oncue.tools.toolbox import Toolbox

_POLL_SECONDS = 2
_LIST_SECONDS = 20
_DELIVER_SECONDS = 0.2

logger = logging.getLogger("oncue")


class Runtime:
    def __init__(self, project: Project, *, shadow: bool = False, serving: Serving | None = None) -> None:
        self.project, self.serving = project, serving or Serving()
        settings = project.settings
        self.toolbox = Toolbox.configured(settings, project.home)
        decider = Decider(self.serving, self.toolbox, project.pause, settings.serve, shadow)
        hooked = settings.webhooks and not shadow
        self._webhooks = Webhooks(settings.webhooks, Outbox(project.database)) if hooked else None
        self.conversations = Conversations(project.log, decider, self._webhooks)
        self.agent_mode = AgentMode(self.conversations)
        # The OpenAI SDK is slow to import, and most projects do not need it.
        if settings.prompted:
            from oncue.agent.prompted import PromptedPolicy

            self.serving.prompted = PromptedPolicy(settings.prompted)
        if settings.replies:
            from oncue.agent.chat import ChatModel

            self.agent_mode = AgentMode(self.conversations, ChatModel(settings.replies), settings.replies.instructions)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        dispatcher, chores = self.conversations.dispatcher, []
        try:
            await self.refresh_tools()
            self.toolbox.check_settings()
            await self._refresh_policy()
            await dispatcher.sweep(at_start=True)
            every = (
                (_POLL_SECONDS, self._refresh_policy),
                (_POLL_SECONDS, dispatcher.sweep),
                (_LIST_SECONDS, self.refresh_tools),
            )
            chores = [asyncio.create_task(_repeat(*chore)) for chore in every]
            if self._webhooks:
                chores.append(asyncio.create_task(_repeat(_DELIVER_SECONDS, self._webhooks.deliver)))
            yield
        finally:
            for chore in chores:
                chore.cancel()
            await self.conversations.close()
            await self.toolbox.close()
            if self.serving.policy:
                await self.serving.policy.retire()

    async def refresh_tools(self) -> None:
        known = self.toolbox.faults
        changed = await self.toolbox.refresh()
        for fault in set(self.toolbox.faults) - set(known):
            logger.warning("%s", fault)
        if changed:
            logger.warning("These tools have changed: %s", ", ".join(sorted(changed)))
            for conversation in self.conversations.ledger.with_open(changed):
                await self.conversations.ledger.change(conversation, self.conversations.decider.review)

    async def _refresh_policy(self) -> None:
        if (policy := await self.serving.refresh(self.project)) and (unseen := policy.unseen(self.toolbox.catalog)):
            logger.warning("New or changed since training; run `oncue learn`: %s", ", ".join(unseen))


async def _repeat(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            await chore()
        except Exception as error:  # this runs unattended, and must try again
            logger.error("%s", error, exc_info=not isinstance(error, OncueError))
