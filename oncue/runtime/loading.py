"""From an adapter's folder to a policy on its engine."""

import asyncio
import ctypes
import gc
import logging
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING
from uuid import uuid4

from oncue.agent.engine import Engine
from oncue.agent.manifest import Manifest
from oncue.agent.policy import Policy
from oncue.agent.prompt import Renderer
from oncue.agent.readout import Readout
from oncue.agent.tokenizer import load_tokenizer
from oncue.core.errors import Damaged, Down
from oncue.core.settings import VllmSettings
from oncue.storage.project import Project

if TYPE_CHECKING:
    from oncue.agent.phrases import Phrases
    from oncue.agent.vllm.pool import Pool

logger = logging.getLogger("oncue")


def open_pool(project: Project, settings: VllmSettings, *, served: bool = False) -> "Pool":
    """Unless `served`, what it loads is its own affair, and no server's reconciler touches it."""
    from oncue.agent.vllm.pool import SERVED, Pool  # the SDK is slow to import

    return Pool(settings, settings.adapter_path or str(project.adapters.root), SERVED if served else f"{uuid4().hex}-")


def manifest_of(project: Project, version: str) -> Manifest:
    return Manifest.load(project.adapters.folder(version))


async def load_policy(project: Project, version: str, pool: "Pool | None") -> Policy:
    def read() -> tuple[Manifest, Readout, "Phrases | None", Renderer]:
        manifest = Manifest.load(folder)
        tokenizer = load_tokenizer(manifest.model_name(project.settings.model.name), manifest.base_revision)
        return manifest, Readout.load(folder), manifest.phrases(folder), Renderer(manifest.format, tokenizer)

    def embed() -> Engine:
        from oncue.agent.embedded.engine import open_engine  # torch takes seconds to import, and is not always needed

        engine = open_engine(folder, manifest, project.settings)
        engine.prepare([slot.grammar for slots in renderer.slots.values() for slot in slots], manifest.format.probe)
        return engine

    folder = project.adapters.folder(version)
    manifest, readout, phrases, renderer = await asyncio.to_thread(read)
    if not (folder / "adapter_model.safetensors").is_file():  # vLLM would go on to look for a pickle
        raise Damaged(f"{folder} has no adapter_model.safetensors, and no other form of weights is loaded.")
    if pool is None:
        return Policy(version, renderer, readout, manifest.calibration, await asyncio.to_thread(embed), phrases)
    from oncue.agent.vllm.engine import VllmEngine

    await (remote := VllmEngine(pool, version, manifest.format.labels, renderer.tokenizer)).install(
        manifest.fingerprint
    )
    return Policy(version, renderer, readout, manifest.calibration, remote, phrases)


@contextmanager
def unless_broken() -> Iterator[None]:
    """Go on although an adapter cannot be loaded now, if that is only because vLLM is down."""
    try:
        yield
    except Down as error:
        logger.warning("%s", error)


def release_memory() -> None:
    """A model sits in reference cycles; and glibc would keep what it frees in the pool of a thread that has ended."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
