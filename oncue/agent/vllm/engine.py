"""One adapter on a pool: a decision is one token's log-probabilities, and each argument a constrained completion."""

import asyncio
from collections.abc import Sequence
from functools import lru_cache
from random import Random
from typing import Any

import numpy as np
from llguidance import LLMatcher
from tokenizers import Tokenizer

from oncue.agent.engine import ANY_LINE, MAX_VALUE_TOKENS, Form, Reading
from oncue.agent.manifest import Fingerprint
from oncue.agent.readout import Floats
from oncue.agent.vllm.pool import Pool
from oncue.agent.vllm.replica import PATIENT_SECONDS, Replica
from oncue.core.errors import Damaged, Unavailable

# Said outright, since a model's own files would otherwise supply them.
_PLAIN = {"top_p": 1, "top_k": 0, "min_p": 0, "repetition_penalty": 1}
_NEAR = 0.5  # of the way from the learner's answer to the base model's


class VllmEngine:
    def __init__(self, pool: Pool, version: str, labels: Sequence[int], tokenizer: Tokenizer) -> None:
        self._pool, self._version, self._labels, self._tokenizer = pool, version, list(labels), tokenizer
        asked = {"logprobs": 1, "logprob_token_ids": self._labels, "return_tokens_as_token_ids": True}
        self._deciding: dict[str, Any] = _PLAIN | asked | {"max_tokens": 1, "temperature": 0}

    async def install(self, fingerprint: Fingerprint | None, *, proven: bool = True) -> None:
        """vLLM skips weights whose names it does not know, and would then serve the base model without a word."""

        async def prove(replica: Replica, name: str) -> None:
            tokens = fingerprint.tokens if fingerprint else self._labels[:16]
            base = next(id for id, card in (await replica.models()).items() if not getattr(card, "parent", None))
            asking = (replica.complete(model, tokens, PATIENT_SECONDS, **self._deciding) for model in (name, base))
            ours, theirs = map(self._logits, await asyncio.gather(*asking))
            expected = np.array(fingerprint.logits, np.float32) if fingerprint else ours
            if not np.std(ours - expected) < _NEAR * np.std(theirs - expected):
                like = (
                    "as the base model does" if np.std(ours - theirs) < np.std(ours - expected) + 1e-6 else "otherwise"
                )
                raise Damaged(f"On vLLM, the adapter {self._version} answers {like}, not as it did in the learner.")
            await replica.complete(name, tokens, PATIENT_SECONDS, **_writing(ANY_LINE, None) | {"max_tokens": 2})

        await self._pool.install(self._version, prove if proven else lambda *_: asyncio.sleep(0))

    async def read(
        self, conversation: str, tokens: Sequence[int], forms: Sequence[Form] = (), seed: int | None = None
    ) -> Reading:
        # First alone, so that the prompt is in the cache for the forms.
        choice = await self._pool.complete(self._version, conversation, list(tokens), **self._deciding)
        rngs = [None if seed is None else Random(seed + number) for number in range(len(forms))]
        written = (self._write(conversation, tokens, *pair) for pair in zip(forms, rngs, strict=True))
        return Reading(self._logits(choice), await asyncio.gather(*written))

    def forget(self, conversation: str) -> None:
        """vLLM has no way to drop one prompt from its cache."""

    def close(self) -> None:
        """The pool unloads the adapter, once no process can need it."""
        self._pool.release(self._version)

    def _logits(self, choice: Any) -> Floats:
        found = choice["logprobs"]["top_logprobs"][0]
        try:
            return np.array([found[f"token_id:{label}"] for label in self._labels], np.float32)
        except KeyError:
            raise Unavailable("vLLM ignored logprob_token_ids. It needs to be version 0.32 or later.") from None

    async def _write(
        self, conversation: str, tokens: Sequence[int], form: Form, rng: Random | None
    ) -> list[list[int] | None]:
        prompt = [*tokens, *form.header]
        values: list[list[int] | None] = []
        for field in form.fields:
            prompt += field.key
            choice = await self._pool.complete(self._version, conversation, prompt, **_writing(field.grammar, rng))
            if not self._tokenizer.decode(value := choice["token_ids"], skip_special_tokens=False).endswith("\n"):
                break
            prompt += value
            values.append(value)
        return values + [None] * (len(form.fields) - len(values))


def _writing(grammar: str, rng: Random | None) -> dict[str, Any]:
    """Every value ends at its line break. Stopping there saves the step in which the model says that it is done."""
    sampling = {"temperature": 1, "seed": rng.getrandbits(31)} if rng else {"temperature": 0}
    line = {"structured_outputs": {"grammar": _compilable(grammar)}, "stop": "\n", "max_tokens": MAX_VALUE_TOKENS}
    return _PLAIN | sampling | line | {"return_token_ids": True}


@lru_cache(4096)
def _compilable(grammar: str) -> str:
    return ANY_LINE if LLMatcher.validate_grammar(grammar) else grammar
