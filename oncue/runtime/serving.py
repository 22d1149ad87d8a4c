"""Which policy answers: the promoted adapter, followed without a restart."""

import asyncio
import logging

from oncue.agent.manifest import Manifest
from oncue.agent.policy import Policy
from oncue.agent.prompt import Renderer
from oncue.agent.readout import Readout
from oncue.core.errors import OncueError, Unavailable
from oncue.storage.project import Project

NO_POLICY = (
    "There is no policy yet: messages are stored, and nothing is proposed. Run `oncue import`, then `oncue learn`."
)
_POLL_SECONDS = 2
_RETRY_SECONDS = 60

logger = logging.getLogger("oncue")


def load_policy(project: Project, version: str) -> Policy:
    from oncue.agent.embedded.engine import open_engine  # torch takes seconds to import, and is not always needed

    folder = project.adapters.folder(version)
    manifest, readout = Manifest.load(folder), Readout.load(folder)
    engine = open_engine(folder, manifest, project.settings)
    renderer = Renderer(manifest.format, engine.network.tokenizer.backend_tokenizer)
    engine.prepare([slot.grammar for slots in renderer.slots.values() for slot in slots], manifest.format.probe)
    return Policy(version, renderer, readout, manifest.calibration, engine, project.catalog)


class Serving:
    def __init__(self, policy: Policy | None = None) -> None:
        self.policy = policy
        self.fault: str | None = None  # why the promoted adapter is not the one that answers

    def check(self, project: Project) -> None:
        if not self.policy and (version := project.adapters.active()):
            raise Unavailable(self.fault or f"The adapter {version} is not loaded yet.")

    async def refresh(self, project: Project) -> None:
        """Load the promoted adapter if it is new. If it fails to load, the one before it keeps serving."""
        try:
            version = await asyncio.to_thread(project.adapters.active)
            if version and not (self.policy and self.policy.version == version):
                self.fault = f"The adapter {version} is loading."
                old, self.policy = self.policy, await asyncio.to_thread(load_policy, project, version)
                logger.info("Serving the adapter %s.", version)
                if untrained := self.policy.untrained:
                    logger.warning("New or changed since training; run `oncue learn`: %s", ", ".join(untrained))
                if old:
                    await old.retire()
            self.fault = None
        except Exception as error:  # this runs unattended, and must try again
            self.fault = f"The promoted adapter could not be loaded. {error}"
            logger.error("%s", self.fault, exc_info=not isinstance(error, OncueError))

    async def follow(self, project: Project) -> None:
        while True:
            await asyncio.sleep(_RETRY_SECONDS if self.fault else _POLL_SECONDS)
            await self.refresh(project)
