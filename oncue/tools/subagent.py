"""A tool that hands a task to another agent, behind an OpenAI-compatible endpoint."""

import json
from collections.abc import Mapping

import httpx2

from oncue.core.messages import Arguments
from oncue.core.settings import AgentSource
from oncue.tools import http
from oncue.tools.catalog import Tool
from oncue.tools.listing import Listing, Offer

_TASK = {"type": "object", "properties": {"task": {"type": "string"}}, "required": ["task"]}


def read_subagent(source: AgentSource, headers: Mapping[str, str]) -> Listing:
    async def invoke(arguments: Arguments, key: str) -> str:
        body = {"model": source.model, "messages": [{"role": "user", "content": arguments["task"]}]}
        url = f"{source.base_url.rstrip('/')}/chat/completions"
        answer = await http.send(httpx2.Request("POST", url, json=body, headers={"Idempotency-Key": key, **headers}))
        return str(json.loads(answer)["choices"][0]["message"]["content"] or "")

    return Listing([Offer(Tool(name=source.agent, description=source.description, input_schema=_TASK), invoke)])
