"""Where training rollouts run: on the student itself, or on the project's vLLM replicas."""

import shutil
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, closing
from uuid import uuid4

from oncue.agent.embedded.engine import EmbeddedEngine
from oncue.agent.embedded.passes import Eager
from oncue.agent.engine import Engine
from oncue.learner.student import Student
from oncue.runtime.loading import open_pool
from oncue.storage.project import Project


@asynccontextmanager
async def student_engine(project: Project, student: Student) -> AsyncIterator[Engine]:
    """With the weights as they are now. A replica that sleeps through training is of no use to it."""
    settings = project.settings
    if not settings.vllm or settings.vllm.sleep:
        passes = Eager(student.network, student.labels)
        with closing(EmbeddedEngine(student.network, passes, settings.serve.cache_mb * 2**20)) as engine:
            yield engine
        return
    from oncue.agent.vllm.engine import VllmEngine

    # A new name and folder at every step, or vLLM would answer from the old weights' prefix cache.
    student.save(folder := project.adapters.root / f".step-{uuid4().hex}")
    try:
        async with aclosing(open_pool(project, settings.vllm)) as pool:
            remote = VllmEngine(pool, folder.name, student.labels, student.network.tokenizer.backend_tokenizer)
            await remote.install(None)  # the gate proves the last of these
            yield remote
    finally:
        shutil.rmtree(folder)
