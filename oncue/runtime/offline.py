"""One named policy outside any server, for a replay, a simulation or a check."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import get_args

from oncue.core.errors import InvalidInput
from oncue.core.settings import PromptedForm
from oncue.runtime.loading import load_policy, open_pool
from oncue.runtime.serving import Serving
from oncue.storage.project import Project

PROMPTED = {f"prompted:{form}": form for form in get_args(PromptedForm)}


def check_policy(project: Project, name: str) -> None:
    if name not in PROMPTED:
        project.adapters.folder(name)
    elif not project.settings.prompted:
        raise InvalidInput(f"The policy {name} needs a model under `prompted` in the settings.")


@asynccontextmanager
async def serving_alone(project: Project, name: str) -> AsyncIterator[Serving]:
    check_policy(project, name)
    settings = project.settings
    if name in PROMPTED and settings.prompted:
        from oncue.agent.prompted import PromptedPolicy  # the SDK is slow to import

        serving = Serving()
        serving.prompted = PromptedPolicy(settings.prompted.model_copy(update={"form": PROMPTED[name]}))
        yield serving
        return
    pool = open_pool(project, settings.vllm) if settings.vllm else None
    serving = Serving()
    try:
        serving = Serving(await load_policy(project, name, pool))
        yield serving
    finally:
        serving.pool = pool
        await serving.close()
