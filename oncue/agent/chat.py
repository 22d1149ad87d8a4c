"""A chat model behind an OpenAI-compatible endpoint."""

from collections.abc import AsyncIterator
from typing import Any

from httpx2 import HTTPError
from openai import AsyncOpenAI, OpenAIError

from oncue.core.errors import Unavailable
from oncue.core.settings import Endpoint
from oncue.tools.secrets import Secrets


class Declined(Unavailable):
    """The endpoint is up, and will not take this request, as for its length or its content."""


class ChatModel:
    def __init__(self, endpoint: Endpoint, retries: int = 0) -> None:
        self.name = endpoint.model
        # Never None, or the client would send OPENAI_API_KEY to whatever host is configured.
        key = Secrets().value(endpoint.api_key) or "none"
        self._client = AsyncOpenAI(base_url=endpoint.base_url, api_key=key, max_retries=retries, timeout=120)

    async def stream(self, messages: list[Any]) -> AsyncIterator[str]:
        try:
            async with await self._client.chat.completions.create(
                model=self.name, messages=messages, stream=True
            ) as chunks:
                async for chunk in chunks:
                    if chunk.choices and chunk.choices[0].delta and (text := chunk.choices[0].delta.content):
                        yield text
        except (OpenAIError, HTTPError, ValueError) as error:
            raise self._failure(error) from None

    async def json(self, messages: list[Any], schema: dict[str, Any]) -> str | None:
        """None if the answer was cut at the token limit."""
        try:
            answer = await self._client.chat.completions.create(
                model=self.name,
                messages=messages,
                response_format={"type": "json_schema", "json_schema": {"name": "decision", "schema": schema}},
            )
            choice = answer.choices[0]
            return None if choice.finish_reason == "length" else choice.message.content or ""
        except (OpenAIError, ValueError, LookupError, TypeError, AttributeError) as error:  # or it is no completion
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> Unavailable:
        """Without the endpoint's own words, which may quote the key or the prompt."""
        cause = getattr(error, "status_code", type(error).__name__)
        return (Declined if cause in (400, 413, 422) else Unavailable)(f"The model {self.name} failed ({cause}).")
