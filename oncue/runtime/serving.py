"""Which policy answers: the promoted adapter, followed without a restart, or else the prompted one."""

import asyncio
import logging
import time
from typing import TYPE_CHECKING

from oncue.agent.decision import Decision
from oncue.agent.manifest import Manifest
from oncue.agent.policy import Policy
from oncue.agent.prompt import Renderer
from oncue.agent.readout import Readout
from oncue.core.errors import OncueError, Unavailable
from oncue.core.graph import Graph
from oncue.storage.project import Project
from oncue.tools.catalog import Catalog

if TYPE_CHECKING:
    from oncue.agent.prompted import PromptedPolicy

NO_POLICY = (
    "There is no policy yet: messages are stored, and nothing is proposed. Run `oncue import`, then `oncue learn`."
)
_RETRY_SECONDS = 60

logger = logging.getLogger("oncue")


def load_policy(project: Project, version: str) -> Policy:
    from oncue.agent.embedded.engine import open_engine  # torch takes seconds to import, and is not always needed

    folder = project.adapters.folder(version)
    manifest, readout = Manifest.load(folder), Readout.load(folder)
    engine = open_engine(folder, manifest, project.settings)
    renderer = Renderer(manifest.format, engine.network.tokenizer.backend_tokenizer)
    engine.prepare([slot.grammar for slots in renderer.slots.values() for slot in slots], manifest.format.probe)
    return Policy(version, renderer, readout, manifest.calibration, engine)


class Serving:
    def __init__(self, policy: Policy | None = None) -> None:
        self.policy = policy
        self.prompted: PromptedPolicy | None = None
        self.fault: str | None = None  # why the promoted adapter is not the one that answers
        self._retry_at: dict[str, float] = {}

    async def decide(self, graph: Graph, tools: Catalog) -> Decision:
        """The adapter decides for the tools that it was trained on, and the prompted policy for the rest."""
        policy, prompted = self.policy, self.prompted
        if policy is None:
            if prompted is None:
                raise Unavailable(self.fault or NO_POLICY)
            return await prompted.decide(graph, tools)
        decision = await policy.decide(graph, tools)
        if prompted and (rest := {name: tool for name, tool in tools.items() if not policy.knows(name)}):
            more = await prompted.decide(graph, rest)
            both = {
                "policy": f"{policy.version}+{prompted.version}",
                "probabilities": decision.record.probabilities | more.record.probabilities,
            }
            candidates, withdrawn = decision.candidates | more.candidates, decision.withdrawn or more.withdrawn
            return Decision(decision.record.model_copy(update=both), candidates, withdrawn)
        return decision

    async def close(self) -> None:
        if self.policy:
            await self.policy.retire()

    def check(self, project: Project) -> None:
        if not self.policy and (version := project.adapters.active()):
            raise Unavailable(self.fault or f"The adapter {version} is not loaded yet.")

    async def refresh(self, project: Project) -> Policy | None:
        """Load the promoted adapter and return it, if it is new. If that fails, the one before it keeps serving."""
        version, old = await asyncio.to_thread(project.adapters.active), self.policy
        if not version or (old and old.version == version) or time.monotonic() < self._retry_at.get(version, 0):
            return None
        self.fault = f"The adapter {version} is loading."
        try:
            self.policy, self.fault = await asyncio.to_thread(load_policy, project, version), None
        except Exception as error:
            self.fault = f"The adapter {version} could not be loaded. {error}"
            self._retry_at = {version: time.monotonic() + _RETRY_SECONDS}
            logger.error("%s", self.fault, exc_info=not isinstance(error, OncueError))
            return None
        logger.info("Serving the adapter %s.", version)
        if old:
            await old.retire()
        return self.policy
