"""The embedded engine: every waiting conversation shares the next forward pass of one of its threads."""

import asyncio
from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Condition, Thread

import torch
from prometheus_client import Counter, Gauge

from oncue.agent.embedded.cache import Shelf
from oncue.agent.embedded.compiled import Compiled, can_compile
from oncue.agent.embedded.job import Job, Request, advance
from oncue.agent.embedded.network import Network, load_network
from oncue.agent.embedded.onednn import pack_weights
from oncue.agent.embedded.passes import Eager, Passes
from oncue.agent.embedded.weights import merge_adapter
from oncue.agent.embedded.writer import Lexicon
from oncue.agent.engine import Form, Reading
from oncue.agent.manifest import Manifest
from oncue.core.errors import Unavailable
from oncue.core.settings import ModelSettings, Settings

PASSES = Counter("oncue_forward_passes", "Forward passes of the model.")
TOKENS = Counter("oncue_forward_tokens", "Tokens in those passes.")
CACHE_BYTES = Gauge("oncue_cache_bytes", "Memory held by conversations' KV caches.")
_SCRATCH = 128


class EmbeddedEngine:
    def __init__(self, network: Network, passes: Passes, cache_bytes: int) -> None:
        self.network, self._cache_bytes, self._passes = network, cache_bytes, passes
        self._lexicon = Lexicon(network.tokenizer, network.model.config.vocab_size)
        self._shelf = Shelf()
        self._changed = Condition()  # guards the shelf and all of the following
        self._waiting: deque[Request] = deque()
        self._jobs: list[Job] = []
        self._taken: set[Job] = set()  # those in a pass, which only its thread may touch
        self._closing = False
        self._threads = [
            Thread(target=self._work, name="oncue-engine", daemon=True) for _ in range(self._passes.side_by_side)
        ]
        for thread in self._threads:
            thread.start()

    def prepare(self, grammars: Iterable[str], token: int) -> None:
        """Compile the grammars and run the model once, so that the first conversation does not wait for either."""
        for grammar in grammars:
            self._lexicon.matcher(grammar)
        self._submit("", [token] * 16, (), None).result()
        self.forget("")

    async def read(
        self, conversation: str, tokens: Sequence[int], forms: Sequence[Form] = (), seed: int | None = None
    ) -> Reading:
        return await asyncio.wrap_future(self._submit(conversation, tokens, forms, seed))

    def forget(self, conversation: str) -> None:
        with self._changed:
            self._shelf.take(conversation)
            for job in self._jobs:
                job.forgotten |= job.request.conversation == conversation

    def close(self) -> None:
        """Finish the requests in hand, then stop."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _submit(
        self, conversation: str, tokens: Sequence[int], forms: Sequence[Form], seed: int | None
    ) -> Future[Reading]:
        answer: Future[Reading] = Future()
        with self._changed:
            if self._closing:
                raise Unavailable("The engine has stopped.")
            self._waiting.append(Request(conversation, list(tokens), forms, answer, seed))
            self._changed.notify()
        return answer

    @torch.inference_mode()
    def _work(self) -> None:
        if isinstance(self._passes, Compiled):  # this thread's OpenMP workers would spin on the cores that it needs
            torch.set_num_threads(1)
        while jobs := self._take():
            try:
                served, tokens = advance(self._passes, jobs, alone=len(self._jobs) == 1)
            except Exception as error:  # whatever went wrong, these callers hear of it and the thread lives on
                for job in jobs:
                    _answer(job.request, error)
                self._hand_back(jobs, [])
            else:
                PASSES.inc()
                TOKENS.inc(tokens)
                self._hand_back(jobs, jobs[served:] + jobs[:served])

    def _take(self) -> list[Job]:
        """Waits for work. There is none only when the engine has closed."""
        with self._changed:
            while True:
                if self._waiting:
                    self._admit()
                free = [job for job in self._jobs if job not in self._taken]
                if free or (self._closing and not self._waiting):
                    self._taken.update(jobs := free[: self._passes.most_spans])
                    if len(jobs) < len(free) or self._closing:
                        self._changed.notify_all()
                    return jobs
                if self._taken or not self._waiting:
                    self._changed.wait()

    def _hand_back(self, jobs: list[Job], going_on: list[Job]) -> None:
        with self._changed:
            self._taken.difference_update(jobs)
            self._jobs = [job for job in self._jobs if job not in jobs] + going_on
            self._retire()

    def _in_use(self) -> int:
        return sum(job.sheet.bytes_for(len(job.request.tokens) + _SCRATCH) for job in self._jobs)

    def _admit(self) -> None:
        while self._waiting:
            if (request := self._waiting[0]).answer.cancelled():
                self._waiting.popleft()
                continue
            sheet = self._shelf.take(request.conversation) or self._passes.sheet()
            if self._jobs and self._in_use() + sheet.bytes_for(len(request.tokens) + _SCRATCH) > self._cache_bytes:
                self._shelf.put(request.conversation, sheet)
                break
            try:
                self._jobs.append(Job(self._waiting.popleft(), sheet, self._lexicon))
            except Exception as error:
                _answer(request, error)
        self._retire()

    def _retire(self) -> None:
        free = (job for job in self._jobs if job not in self._taken)
        finished = [job for job in free if job.reading or job.request.answer.cancelled()]
        self._jobs = [job for job in self._jobs if job not in finished]
        for job in finished:
            if not job.forgotten:
                self._shelf.put(job.request.conversation, job.sheet)
        self._shelf.shrink(self._cache_bytes - self._in_use())
        CACHE_BYTES.set(self._shelf.bytes + self._in_use())
        for job in finished:
            if reading := job.reading:
                _answer(job.request, reading)


def _answer(request: Request, outcome: Reading | Exception) -> None:
    with suppress(InvalidStateError):  # the caller stopped waiting
        if isinstance(outcome, Exception):
            request.answer.set_exception(outcome)
        else:
            request.answer.set_result(outcome)


def open_engine(folder: Path, manifest: Manifest, settings: Settings) -> EmbeddedEngine:
    """Loads on a thread that then ends, and takes its OpenMP team with it.

    While a second team exists, OpenMP's workers sleep between operations, and a forward pass takes twice as long.
    """
    with ThreadPoolExecutor(1) as loader:
        return loader.submit(_open, folder, manifest, settings).result()


def _open(folder: Path, manifest: Manifest, settings: Settings) -> EmbeddedEngine:
    model = settings.model.model_copy(update={"name": manifest.model_name(settings.model.name)})
    network = load_network(model, manifest.base_revision)
    merge_adapter(network, folder)
    passes = fastest(network, manifest.format.labels, manifest.format.start, model)
    return EmbeddedEngine(network, passes, settings.serve.cache_mb * 2**20)


def fastest(network: Network, labels: Sequence[int], start: int, settings: ModelSettings) -> Passes:
    """The network can no longer be trained afterwards."""
    if settings.dtype == "auto" and can_compile(network):
        return Compiled(network, labels, start)
    pack_weights(network)
    return Eager(network, labels)
