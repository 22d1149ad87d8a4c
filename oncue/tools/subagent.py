"""A tool that hands a task to another agent, behind an OpenAI-compatible endpoint."""

import json
from collections.abc import Mapping

import httpx2

from oncue.core.errors import ToolError
from oncue.core.messages import Arguments, Message
from oncue.core.settings import AgentSource
from oncue.tools import http
from oncue.tools.catalog import Tool
from oncue.tools.listing import Listing, NoAnswer, Offer

_TASK = {"type": "object", "properties": {"task": {"type": "string"}}, "required": ["task"]}


def read_subagent(source: AgentSource, headers: Mapping[str, str]) -> Listing:
    async def invoke(arguments: Arguments, key: str) -> str:
        body = {"model": source.model, "messages": [{"role": "user", "content": arguments["task"]}]}
        url = f"{source.base_url.rstrip('/')}/chat/completions"
        answer = await http.send(httpx2.Request("POST", url, json=body, headers={"Idempotency-Key": key, **headers}))
        try:
            message = Message.model_validate(json.loads(answer)["choices"][0]["message"] | {"role": "assistant"})
        except (ValueError, LookupError, TypeError):
            raise NoAnswer("The agent's answer is not a chat completion.") from None
        if refusal := (message.model_extra or {}).get("refusal"):
            raise ToolError(f"The agent refused: {refusal}")
        if message.tool_calls or not message.text:
            raise NoAnswer("The agent gave no answer in words, so it may not have finished.")
        return message.text

    return Listing([Offer(Tool(name=source.agent, description=source.description, input_schema=_TASK), invoke)])
