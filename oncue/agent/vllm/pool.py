"""The replicas together: which one a conversation goes to, and keeping the right adapters on each.

An adapter has one name and one folder for good, since vLLM's prefix cache knows it by those and not by its weights.
"""

import asyncio
import hashlib
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from typing import Any

from oncue.agent.vllm.replica import Replica, Unloaded
from oncue.core.errors import Down, Unavailable
from oncue.core.settings import VllmSettings
from oncue.tools.secrets import Secrets

SERVED = "oncue-"
_LINGER_SECONDS = 10  # other API processes may be a moment behind with a swap

Proof = Callable[[Replica, str], Awaitable[None]]
"""Warms the adapter of this name on a replica, and raises unless it answers as it should."""

logger = logging.getLogger("oncue")


class Pool:
    def __init__(self, settings: VllmSettings, folder: str, prefix: str = SERVED) -> None:
        """Under any other prefix the adapters are this pool's own, and go when it closes."""
        key = Secrets().value(settings.api_key)
        self.replicas = [Replica(url, key, settings.concurrency, n) for n, url in enumerate(settings.urls, 1)]
        self._folder, self._prefix = folder.rstrip("/"), prefix
        self._proofs: dict[str, Proof] = {}  # by version
        self._loading: defaultdict[Replica, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._sent: defaultdict[Replica, set[str]] = defaultdict(set)  # even those that then failed their proof
        self._unwanted: dict[tuple[Replica, str], float] = {}  # since when

    async def install(self, version: str, proof: Proof) -> None:
        """Load, warm and prove an adapter on every replica that is up, before it gets any traffic."""
        self._proofs[version] = proof
        attempts = (self._ensure(replica, version) for replica in self.replicas)
        errors = [error for error in await asyncio.gather(*attempts, return_exceptions=True) if error]
        fatal = [error for error in errors if not isinstance(error, Down)]
        if fatal or len(errors) == len(self.replicas):
            raise (fatal or errors)[0]

    def release(self, version: str) -> None:
        self._proofs.pop(version, None)

    async def complete(self, version: str, conversation: str, prompt: list[int], **options: Any) -> Any:
        """On the conversation's own replica, for its prefix cache; failing that, on its next choice."""
        name = self._prefix + version

        def rank(replica: Replica) -> tuple[bool, bool, bytes]:
            return replica.up, name in replica.ready, hashlib.blake2s(f"{replica.url} {conversation}".encode()).digest()

        queue, failures = sorted(self.replicas, key=rank, reverse=True), list[Down]()
        for replica in queue:
            try:
                await self._ensure(replica, version)
                return await replica.complete(name, prompt, **options)
            except Down as error:
                failures.append(error)
                queue += [replica] if isinstance(error, Unloaded) and queue.count(replica) == 1 else []
        raise failures[0]

    async def reconcile(self, wanted: Collection[str]) -> None:
        """Check each replica's health, load what it lacks, as after a restart, and unload what nobody needs."""
        await asyncio.gather(*(self._reconcile(replica, wanted) for replica in self.replicas))

    async def aclose(self) -> None:
        for replica in self.replicas:
            for name in self._sent[replica] if self._prefix != SERVED else ():
                with suppress(Unavailable):
                    await replica.command("/v1/unload_lora_adapter", lora_name=name)
            await replica.close()

    async def _ensure(self, replica: Replica, version: str) -> None:
        if (name := self._prefix + version) in replica.ready:
            return
        async with self._loading[replica]:
            if name not in replica.ready and name not in await replica.models():
                self._sent[replica].add(name)
                try:
                    await replica.command(
                        "/v1/load_lora_adapter", lora_name=name, lora_path=f"{self._folder}/{version}"
                    )
                except Unavailable as error:
                    if name not in await replica.models():  # else another process was quicker
                        raise type(error)(f"The adapter {version} was not loaded. {error}") from None
            if name not in replica.ready and (proof := self._proofs.get(version)):
                await proof(replica, name)
                replica.ready.add(name)

    async def _reconcile(self, replica: Replica, wanted: Collection[str]) -> None:
        was_up = replica.up
        try:
            listed = await replica.models()
            for version in self._proofs.keys() & wanted:
                await self._ensure(replica, version)
            for name, card in listed.items():
                ours = name.startswith(SERVED) and card.root == f"{self._folder}/{name.removeprefix(SERVED)}"
                if not ours or name.removeprefix(SERVED) in wanted:
                    self._unwanted.pop((replica, name), None)
                elif time.monotonic() - self._unwanted.setdefault((replica, name), time.monotonic()) > _LINGER_SECONDS:
                    del self._unwanted[replica, name]
                    replica.ready.discard(name)
                    with suppress(Unavailable):  # another process was quicker
                        await replica.command("/v1/unload_lora_adapter", lora_name=name)
        except Unavailable as error:
            if was_up:
                logger.warning("%s", error)
