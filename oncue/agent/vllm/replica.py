"""One vLLM server: its health, its adapters, and how much it is asked at once."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

from openai import APIConnectionError, APIStatusError, AsyncOpenAI, OpenAIError
from prometheus_client import Counter, Gauge

from oncue.core.errors import Down, Unavailable

UP = Gauge("oncue_replica_up", "Whether a vLLM replica answers.", ["replica"])
LIMIT = Gauge("oncue_replica_limit", "How many requests a vLLM replica is given at once.", ["replica"])
PROMPT_TOKENS = Counter("oncue_vllm_prompt_tokens", "Prompt tokens sent to vLLM.")
CACHED_TOKENS = Counter("oncue_vllm_cached_tokens", "Those that its prefix cache held, if it says so.")
PATIENT_SECONDS = 180  # the first requests on a server or an adapter compile kernels
_REQUEST_SECONDS = 15
_CHECK_SECONDS = 5
_WAITING = re.compile(r"^vllm:num_requests_waiting(?:\{.*\})? (\S+)$", re.M)


class Refused(Unavailable):
    """No replica would take this request."""


class Unloaded(Down):
    """It does not know the adapter, as after a restart."""


class Replica:
    def __init__(self, url: str, key: str, most: int, number: int) -> None:
        self.url, self._most, self._number = url.rstrip("/").removesuffix("/v1"), most, str(number)
        # Never an empty key, or the client would send OPENAI_API_KEY.
        self._client = AsyncOpenAI(base_url=f"{self.url}/v1", api_key=key or "none", max_retries=0)
        self.up, self.limit, self.busy = True, float(min(16, most)), 0
        self.ready: set[str] = set()  # adapters that are loaded, warm and proven here
        self.context = 2**30  # tokens, once it has said
        self._room = asyncio.Event()

    async def complete(self, model: str, prompt: list[int], seconds: float = _REQUEST_SECONDS, **options: Any) -> Any:
        """The one choice of a completion."""
        if (room := self.context - len(prompt)) < 1 < options.get("max_tokens", 1):
            return {"token_ids": []}  # a value with no room is cut, like any other that is too long
        body = {"model": model, "prompt": prompt, **options, "max_tokens": min(options.get("max_tokens", 1), room)}
        async with self._place():
            with self._translated(model):
                # Not `completions.create`, which spends longer checking a list of token ids than vLLM does reading it.
                answer: Any = await self._client.post(
                    "/completions", cast_to=object, body=body, options={"timeout": seconds}
                )
        PROMPT_TOKENS.inc(len(prompt))
        CACHED_TOKENS.inc((answer["usage"].get("prompt_tokens_details") or {}).get("cached_tokens") or 0)
        return answer["choices"][0]

    async def models(self) -> dict[str, Any]:
        """By name. This is the health check, and it also lowers the limit while vLLM has a queue."""
        with self._translated():
            listed = {card.id: card for card in (await self._client.models.list(timeout=_CHECK_SECONDS)).data}
        self._mark(up=True)
        self.ready &= listed.keys()
        self.context = next(filter(None, (getattr(card, "max_model_len", 0) for card in listed.values())), self.context)
        if self.busy and any(map(float, _WAITING.findall(await self.page("/metrics")))):
            self._set_limit(0.8 * self.limit)
        return listed

    async def page(self, path: str) -> str:
        """Empty if a proxy keeps that path closed."""
        with suppress(OpenAIError):
            return await self._client.get(f"{self.url}{path}", cast_to=str, options={"timeout": _CHECK_SECONDS})
        return ""

    async def command(self, path: str, **body: Any) -> Any:
        with self._translated():
            options: Any = {"timeout": PATIENT_SECONDS}
            return await self._client.post(f"{self.url}{path}", cast_to=object, body=body, options=options)

    async def close(self) -> None:
        await self._client.close()

    @asynccontextmanager
    async def _place(self) -> AsyncIterator[None]:
        """The limit grows slowly while it is reached and all goes well, and falls quickly when vLLM is overloaded."""
        while self.busy >= int(self.limit):
            self._room.clear()
            await self._room.wait()
        self.busy += 1
        try:
            yield
            if self.busy >= int(self.limit):
                self._set_limit(self.limit + 1 / self.limit)
        finally:
            self.busy -= 1
            self._room.set()

    def _set_limit(self, limit: float) -> None:
        self.limit = min(self._most, max(1, limit))
        LIMIT.labels(self._number).set(int(self.limit))

    def _mark(self, *, up: bool) -> None:
        self.up = up
        UP.labels(self._number).set(up)
        self._set_limit(self.limit)

    @contextmanager
    def _translated(self, model: str | None = None) -> Iterator[None]:
        """Without vLLM's own words, which can quote the prompt."""
        try:
            yield
        except APIConnectionError:
            self._mark(up=False)
            raise Down(f"vLLM replica {self._number} does not answer.") from None
        except APIStatusError as error:
            status, said = error.status_code, f"vLLM replica {self._number} answered {error.status_code}."
            if status == 404 and model:
                self.ready.discard(model)
                raise Unloaded(said) from None
            if status in (429, 503):
                self._set_limit(self.limit / 2)
            raise (Down if status == 429 or status >= 500 else Refused)(f"{said} Run `oncue doctor`.") from None
