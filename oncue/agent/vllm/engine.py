"""One adapter on a pool: a decision is one token's log-probabilities, and each argument a constrained completion."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import lru_cache, partial
from random import Random
from typing import Any

import numpy as np
from llguidance import LLMatcher
from tokenizers import Tokenizer

from oncue.agent.engine import ANY_LINE, MAX_VALUE_TOKENS, Form, Reading
from oncue.agent.manifest import Fingerprint
from oncue.agent.readout import Floats
from oncue.agent.vllm.pool import Pool
from oncue.agent.vllm.replica import PATIENT_SECONDS, Refused, Replica
from oncue.core.errors import Damaged, Unavailable

# Said outright, since a model's own files would otherwise supply them.
_PLAIN = {"top_p": 1, "top_k": 0, "min_p": 0, "repetition_penalty": 1}
_DECIDING = _PLAIN | {"max_tokens": 1, "temperature": 0, "logprobs": 1, "return_tokens_as_token_ids": True}
_SCORED_BY_OLDER = 128  # tokens in one request. vLLM 0.32 then needs two for a decision
_NEAR = 0.5  # of the way from the learner's answer to the base model's
_ROUNDING = 0.15  # nats, in bfloat16


class VllmEngine:
    def __init__(self, pool: Pool, version: str, labels: Sequence[int], tokenizer: Tokenizer) -> None:
        self._pool, self._version, self._labels, self._tokenizer = pool, version, list(labels), tokenizer
        self._scored = len(labels)

    async def install(self, fingerprint: Fingerprint | None) -> None:
        """vLLM skips weights whose names it does not know, and would then serve the base model without a word."""

        async def prove(replica: Replica, name: str) -> None:
            tokens = fingerprint.tokens if fingerprint else self._labels[:16]
            found = await self._logits(partial(replica.complete, name, tokens, PATIENT_SECONDS))
            if fingerprint:
                ours, base = np.array(fingerprint.logits), np.array(fingerprint.base)
                if np.std(found - ours) > max(_NEAR * np.std(base - ours), _ROUNDING):
                    like = "as the base model does" if np.std(found - base) < np.std(found - ours) else "otherwise"
                    raise Damaged(f"On vLLM, the adapter {self._version} answers {like}, not as it did in the learner.")
            await replica.complete(name, tokens, PATIENT_SECONDS, **_writing(ANY_LINE, 2, None))

        await self._pool.install(self._version, prove)

    async def read(
        self, conversation: str, tokens: Sequence[int], forms: Sequence[Form] = (), seed: int | None = None
    ) -> Reading:
        # First alone, so that the prompt is in the cache for the forms.
        logits = await self._logits(partial(self._pool.complete, self._version, conversation, list(tokens)))
        rngs = [None if seed is None else Random(seed + number) for number in range(len(forms))]
        written = (self._write(conversation, tokens, *pair) for pair in zip(forms, rngs, strict=True))
        return Reading(logits, await asyncio.gather(*written))

    def forget(self, conversation: str) -> None:
        """vLLM has no way to drop one prompt from its cache."""

    def close(self) -> None:
        """The pool unloads the adapter, once no process can need it."""
        self._pool.release(self._version)

    async def _logits(self, complete: Callable[..., Awaitable[Any]]) -> Floats:
        parts = [self._labels[start : start + self._scored] for start in range(0, len(self._labels), self._scored)]
        try:
            choices = await asyncio.gather(*(complete(**_DECIDING, logprob_token_ids=part) for part in parts))
        except Refused:
            if len(parts[0]) <= _SCORED_BY_OLDER:
                raise
            self._scored = _SCORED_BY_OLDER
            return await self._logits(complete)
        found = [choice["logprobs"]["top_logprobs"][0] for choice in choices]
        try:
            return np.array(
                [found[n][f"token_id:{label}"] for n, part in enumerate(parts) for label in part], np.float32
            )
        except KeyError:
            raise Unavailable("vLLM ignored logprob_token_ids. It needs to be version 0.32 or later.") from None

    async def _write(
        self, conversation: str, tokens: Sequence[int], form: Form, rng: Random | None
    ) -> list[list[int] | None]:
        prompt = [*tokens, *form.header]
        values: list[list[int] | None] = []
        for field in form.fields:
            prompt += field.key
            choice = await self._pool.complete(
                self._version, conversation, prompt, **_writing(field.grammar, MAX_VALUE_TOKENS, rng)
            )
            if not self._tokenizer.decode(value := choice["token_ids"], skip_special_tokens=False).endswith("\n"):
                break
            prompt += value
            values.append(value)
        return values + [None] * (len(form.fields) - len(values))


def _writing(grammar: str, limit: int, rng: Random | None) -> dict[str, Any]:
    """Every value ends at its line break. Stopping there saves the step in which the model says that it is done."""
    sampling = {"temperature": 1, "seed": rng.getrandbits(31)} if rng else {"temperature": 0}
    line = {"structured_outputs": {"grammar": _compilable(grammar)}, "stop": "\n", "max_tokens": limit}
    return _PLAIN | sampling | line | {"return_token_ids": True}


@lru_cache(4096)
def _compilable(grammar: str) -> str:
    return ANY_LINE if LLMatcher.validate_grammar(grammar) else grammar
