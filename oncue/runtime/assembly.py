"""Putting a project's runtime together, and keeping it current while it runs."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from oncue.core.access import Caller, Role
from oncue.core.errors import OncueError
from oncue.core.settings import ReplySettings, Settings
from oncue.runtime import canary
from oncue.runtime.agent_mode import AgentMode
from oncue.runtime.deciding import Decider
from oncue.runtime.journal import Durable
from oncue.runtime.loading import open_pool
from oncue.runtime.serving import Serving
from oncue.runtime.state import no_such
from oncue.runtime.turns import Conversations
from oncue.runtime.webhooks import Webhooks
from oncue.storage.erasure import erase, expire
from oncue.storage.presence import present
from oncue.storage.project import Project
from oncue.tools.toolbox import Toolbox

_SWAP_SECONDS = 0.5
_POLL_SECONDS = 2
_CANARY_SECONDS = 5
_EXPIRY_SECONDS = 60
_LIST_SECONDS = 20
_DELIVER_SECONDS = 0.2

logger = logging.getLogger("oncue")


class Runtime:
    def __init__(self, project: Project, *, shadow: bool = False, serving: Serving | None = None) -> None:
        self.project, self.serving = project, serving or Serving()
        self._stack: AsyncExitStack | None = None
        settings = project.settings
        self.toolbox = Toolbox.configured(settings, project.home)
        decider = Decider(self.serving, self.toolbox, project.pause, settings.serve, shadow)
        hooked = settings.webhooks and not shadow
        self._webhooks = Webhooks(settings.webhooks, project.outbox) if hooked else None
        self.conversations = Conversations(Durable(project.log), decider, self._webhooks)
        self.agent_mode = agent_mode(self.conversations, settings)
        if settings.vllm:
            self.serving.pool = open_pool(project, settings.vllm, served=True)
        if settings.prompted:
            from oncue.agent.prompted import (
                PromptedPolicy,
            )  # the SDK is slow to import, and most projects do not need it

            self.serving.prompted = PromptedPolicy(settings.prompted)
            self.serving.patience = 0.75 * settings.serve.decision_seconds

    async def start(self) -> None:
        """Does nothing if it has started already."""
        if self._stack:
            return
        dispatcher = self.conversations.dispatcher
        async with AsyncExitStack() as stack:
            # Servers on PostgreSQL may be on other machines, so there none can know that it is the only one.
            alone = (
                stack.enter_context(present(self.project.state / "servers")) if self.project.database.file else False
            )
            for close in (self.serving.close, self.toolbox.close, self.conversations.close):
                stack.push_async_callback(close)
            await self.refresh_tools()
            await self._refresh_policy()
            await dispatcher.sweep(self.project.log, alone=alone)
            chores: list[tuple[float, Callable[[], Awaitable[None]]]] = [
                (_SWAP_SECONDS, self._refresh_policy),
                (_POLL_SECONDS, self.serving.reconcile),
                (_CANARY_SECONDS, partial(asyncio.to_thread, canary.watch, self.project)),
                (_EXPIRY_SECONDS, self._expire),
                (_EXPIRY_SECONDS, partial(asyncio.to_thread, self.project.outbox.drop_abandoned)),
                (_LIST_SECONDS, partial(asyncio.to_thread, self.project.database.scrub)),
                (_POLL_SECONDS, partial(dispatcher.sweep, self.project.log)),
                (_LIST_SECONDS, self.conversations.ledger.shed),
                (_LIST_SECONDS, self.refresh_tools),
            ]
            if hooks := self._webhooks:
                chores += [(_DELIVER_SECONDS, partial(hooks.deliver, url)) for url in hooks.urls]
            for chore in chores:
                stack.callback(asyncio.create_task(_repeat(*chore)).cancel)
            self._stack = stack.pop_all()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self.start()
        async with self._stack or AsyncExitStack():
            yield

    async def erase(self, caller: Caller, conversation: str) -> list[str]:
        """Returns the adapters that learned from it."""
        caller.need(Role.BACKEND)
        async with self.conversations.ledger.erasing(conversation):
            erased = await asyncio.to_thread(erase, self.project, [conversation])
        if not erased.conversations:
            raise no_such(conversation)
        return erased.adapters

    async def refresh_tools(self) -> None:
        known = self.toolbox.faults
        changed = await self.toolbox.refresh()
        for fault in set(self.toolbox.faults) - set(known):
            logger.warning("%s", fault)
        self.toolbox.check_settings()
        if changed:
            logger.warning("These tools have changed: %s", ", ".join(sorted(changed)))
            for conversation in self.conversations.ledger.with_open(changed):
                await self.conversations.ledger.change(conversation, self.conversations.decider.review)

    async def _expire(self) -> None:
        for conversation in await asyncio.to_thread(expire, self.project):
            await self.conversations.ledger.drop(conversation)

    async def _refresh_policy(self) -> None:
        if (policy := await self.serving.refresh(self.project)) and (unseen := policy.unseen(self.toolbox.catalog)):
            logger.warning("New or changed since training; run `oncue learn`: %s", ", ".join(unseen))


def agent_mode(conversations: Conversations, settings: Settings) -> AgentMode:
    if not isinstance(replies := settings.replies, ReplySettings):
        return AgentMode(conversations, own=replies == "own")
    from oncue.agent.chat import ChatModel  # the SDK is slow to import

    return AgentMode(conversations, ChatModel(replies), replies.instructions)


async def _repeat(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            await chore()
        except OncueError as error:
            logger.error("%s", error)
        except Exception:  # this runs unattended, and must try again
            logger.exception("A background task failed.")
