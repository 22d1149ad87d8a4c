"""Which policy answers whom: the promoted adapter or a canary, followed without a restart, or else the prompted one."""

import asyncio
import logging
import time
from random import Random
from typing import TYPE_CHECKING

from prometheus_client import Gauge

from oncue.agent.decision import Decision
from oncue.agent.exploration import Exploration
from oncue.agent.policy import Policy
from oncue.core.errors import OncueError, Unavailable
from oncue.core.graph import Graph
from oncue.runtime.loading import load_policy, release_memory, unless_broken
from oncue.storage.adapters import Rollout
from oncue.storage.project import Project
from oncue.tools.catalog import Catalog

if TYPE_CHECKING:
    from oncue.agent.prompted import PromptedPolicy
    from oncue.agent.vllm.pool import Pool

ADAPTER_FAULT = Gauge("oncue_adapter_fault", "1 while an adapter that should serve cannot be loaded.")
NO_POLICY = (
    "There is no policy yet: messages are stored, and nothing is proposed. Run `oncue import`, then `oncue learn`."
)
_RETRY_SECONDS = 60
_REMOTE_RETRY_SECONDS = 5

logger = logging.getLogger("oncue")


class Serving:
    def __init__(self, policy: Policy | None = None) -> None:
        self.policy = policy
        self.canary: Policy | None = None
        self.prompted: PromptedPolicy | None = None
        self.patience: float | None = None  # in seconds, with the prompted policy when it serves beside an adapter
        self.pool: Pool | None = None
        self.fault: str | None = None  # why the promoted adapter is not the one that answers
        self._share = 0.0
        self._following = False  # until the registry names an adapter, one that was given stays
        self._held = {policy.version: policy} if policy else {}  # by version: those in use, and any about to be
        self._loading: set[str] = set()
        self._retry_at: dict[str, float] = {}
        self._changing = asyncio.Lock()

    async def decide(self, graph: Graph, tools: Catalog, exploration: Exploration | None = None) -> Decision:
        """The adapter decides for the tools that it was taught, and the prompted policy for the rest.

        A conversation without `exploration` is open to no experiment, and so never meets the canary.
        """
        policy, prompted = self._adapter(graph) if exploration else self.policy, self.prompted
        if policy is None:
            if prompted is None:
                raise Unavailable(self.fault or NO_POLICY)
            return await prompted.decide(graph, tools)
        on_trial, began = policy is self.canary, time.monotonic()
        rest = {name: tool for name, tool in tools.items() if not policy.knows(name)} if prompted else {}
        own = {name: tool for name, tool in tools.items() if name not in rest} if rest else tools
        decision = await policy.decide(graph, own, exploration)
        if on_trial:
            decision.record = decision.record.model_copy(update={"canary": True})
        if prompted and rest and (more := await self._if_able(prompted, graph, rest, began)):
            both = {
                "policy": f"{policy.version}+{prompted.version}",
                "probabilities": decision.record.probabilities | more.record.probabilities,
            }
            candidates, withdrawn = decision.candidates | more.candidates, decision.withdrawn or more.withdrawn
            return Decision(decision.record.model_copy(update=both), candidates, withdrawn)
        return decision

    async def reply(self, graph: Graph) -> str | None:
        return await policy.reply(graph) if (policy := self._adapter(graph)) else None

    def forget(self, conversation: str) -> None:
        for policy in self._held.values():
            policy.forget(conversation)

    async def close(self) -> None:
        await asyncio.gather(*(policy.retire() for policy in self._held.values()))
        if self.pool:
            await self.pool.aclose()

    def check(self, project: Project) -> None:
        """All servers load a first adapter at once, so one with a prompted policy stays ready meanwhile."""
        if not self.policy and (self.fault or not self.prompted) and (version := project.adapters.active()):
            raise Unavailable(self.fault or f"The adapter {version} is not loaded yet.")

    async def promote(self, project: Project, version: str, reason: str) -> None:
        """Only once it has been seen to load."""
        async with self._changing:
            await self._hold(project, version)
            await asyncio.to_thread(project.adapters.promote, version, reason)
        await self.refresh(project)

    async def roll_back(self, project: Project, reason: str, after: int | None) -> Rollout:
        """As for a promotion, a damaged adapter is refused. An engine that is down is no reason to refuse."""
        async with self._changing:
            if version := await asyncio.to_thread(project.adapters.previous):
                with unless_broken():
                    await self._hold(project, version)
            change = await asyncio.to_thread(project.adapters.roll_back, reason, after=after)
        await self.refresh(project)
        return change

    async def refresh(self, project: Project) -> Policy | None:
        """Follow the registry, and return the promoted adapter if it is new. If it fails, the one before serves on."""
        async with self._changing:
            found = await asyncio.to_thread(project.adapters.rollout)
            if not (found or self._following):
                return None
            version, canary = (found.version, found.canary) if found else ("", None)  # a restore can undo them all
            self._following = True
            before, self._share = self.policy, project.settings.canary.share
            if self.canary and self.canary.version not in (canary, version):
                self.canary = None
            self.policy = (await self._try(project, version) or before) if version else None
            self.canary = None if self.canary is self.policy else self.canary
            self.canary = await self._try(project, canary) if canary else None
            if {version, canary} - {None, ""} <= self._held.keys():
                self.fault = None
            ADAPTER_FAULT.set(bool(self.fault))
            new = None if self.policy is before else self.policy
            del before
            for unused in [name for name, policy in self._held.items() if policy not in (self.policy, self.canary)]:
                await self._held.pop(unused).retire()
                if not self.pool:
                    release_memory()
            return new

    async def reconcile(self) -> None:
        if self.pool and self._held:
            await self.pool.reconcile(self._held.keys() | self._loading)

    async def _if_able(self, prompted: "PromptedPolicy", graph: Graph, tools: Catalog, began: float) -> Decision | None:
        """The adapter's tools do not go down with the prompted policy's, unless a call of those awaits a decision."""
        live = (*graph.open.values(), *map(graph.actions.__getitem__, graph.runs))
        if any(action.tool in tools and action.id not in graph.hidden for action in live):
            return await prompted.decide(graph, tools)
        try:
            async with asyncio.timeout(self.patience and began + self.patience - time.monotonic()):
                return await prompted.decide(graph, tools)
        except (Unavailable, TimeoutError) as error:
            logger.error("The prompted policy's tools were left out of a decision. %s", str(error) or "It was late.")
            return None

    def _adapter(self, graph: Graph) -> Policy | None:
        """A conversation that begins on the canary stays on it, and no other joins it."""
        if (canary := self.canary) and graph.learn:
            if graph.policy is None and Random(repr((graph.id, canary.version))).random() < self._share:
                return canary
            if graph.policy and graph.policy.partition("+")[0] == canary.version:
                return canary
        return self.policy

    async def _hold(self, project: Project, version: str) -> Policy:
        if version not in self._held:
            self._loading = {version}
            try:
                self._held[version] = await load_policy(project, version, self.pool)
            finally:
                self._loading = set()
            logger.info("Loaded the adapter %s.", version)
        return self._held[version]

    async def _try(self, project: Project, version: str) -> Policy | None:
        if version not in self._held and time.monotonic() < self._retry_at.get(version, 0):
            return None
        try:
            return await self._hold(project, version)
        except Exception as error:
            self.fault = f"The adapter {version} could not be loaded. {error}"
            self._retry_at[version] = time.monotonic() + (_REMOTE_RETRY_SECONDS if self.pool else _RETRY_SECONDS)
            logger.error("%s", self.fault, exc_info=not isinstance(error, OncueError))
            return None
