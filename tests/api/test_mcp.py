"""The official MCP client against the real server, on both protocol revisions."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult

from tests.crm import ask
from tests.desk import PATH
from tests.shop import call, result, user

REFUND = ask("refund", order="1182", amount=80)
REVISIONS = {"legacy": "2025-11-25", "auto": "2026-07-28"}


@asynccontextmanager
async def connect(desk, path="/mcp", **options):
    async with (
        httpx2.AsyncClient(
            headers={"Authorization": desk.headers["Authorization"]}, trust_env=False, timeout=30
        ) as http,
        Client(streamable_http_client(str(desk.base_url.join(path)), http_client=http), **options) as client,
    ):
        yield client


async def use(client, tool, **arguments):
    answer = await client.call_tool(tool, {"conversation": "c", **arguments})
    return answer.content[0].text if answer.is_error else answer.structured_content["actions"]


def refund_with(desk, mode, person, path="/mcp"):
    async def elicit(_, question):
        return person(question.message)

    async def session():
        async with connect(desk, path, mode=mode, elicitation_callback=elicit) as client:
            assert client.protocol_version == REVISIONS[mode]
            (action,) = await use(client, "report_turn", messages=[REFUND])
            answer = await use(client, "request_approval", action=action["id"])
            graph = await client.read_resource("oncue://conversations/c")
            return answer, json.loads(graph.contents[0].text)

    return asyncio.run(session())


def yes(_):
    return ElicitResult(action="accept", content={"run": True})


@pytest.mark.parametrize("path", ["/mcp", "/mcp/"])
@pytest.mark.parametrize("mode", REVISIONS)
def test_a_refund_is_approved_by_the_person_and_run(start, crm, mode, path):
    (done,), graph = refund_with(start().with_key("kim", "chat", "approve"), mode, yes, path)
    assert (done["status"], done["approved_by"]) == ("done", "kim") and graph["actions"] == [done]
    assert crm.bodies() == [{"order": "1182", "amount": 80}]


@pytest.mark.parametrize("mode", REVISIONS)
@pytest.mark.parametrize(
    ("answer", "status"),
    [
        ({"action": "decline"}, "dismissed"),
        ({"action": "cancel"}, "ready"),
        ({"action": "accept", "content": {"run": False}}, "dismissed"),
    ],
)
def test_anything_but_yes_runs_nothing(start, crm, mode, answer, status):
    (action,), _ = refund_with(start(), mode, lambda _: ElicitResult(**answer))
    assert (action["status"], crm.received) == (status, [])


@pytest.mark.parametrize("mode", REVISIONS)
def test_a_yes_does_not_carry_over_to_a_revision_made_meanwhile(start, crm, mode):
    desk = start()

    def person(question):
        if "1182" not in question:
            return ElicitResult(action="cancel")
        desk.say(ask("refund", order="1128", amount=80))
        return yes(question)

    refund_with(desk, mode, person)
    assert (desk.statuses(), crm.received) == (["ready"], [])


def test_a_chat_key_is_not_even_asked(start, crm):
    answer, _ = refund_with(start().with_key("widget", "chat"), "auto", pytest.fail)
    assert "cannot approve" in answer and not crm.received


def test_a_chat_model_is_not_trusted_even_on_an_admin_key(start):
    desk = start(rules={"refund": {"requires": ["verify"]}})

    async def session():
        async with connect(desk) as client:
            schemas = {tool.name: set(tool.input_schema["properties"]) for tool in (await client.list_tools()).tools}
            assert schemas["request_approval"] == {"conversation", "action"} and "context" not in schemas["report_turn"]
            (action,) = await use(client, "report_turn", messages=[REFUND, call("verify"), result()])
            assert action["missing"] == ["verify"]
            assert (await use(client, "reject_action", action=action["id"]))[0]["reason"] == "rejected"
            await use(client, "report_outcome", score=0.5)

    asyncio.run(session())
    assert desk.get(PATH).json()["outcome"] == 0.5


def test_the_stdio_server_stores_turns(crm, tmp_path):
    crm.configure(tmp_path)

    async def session():
        async with Client(
            StdioServerParameters(
                command=sys.executable, args=["-m", "oncue", "mcp"], cwd=tmp_path, env=dict(os.environ)
            )
        ) as client:
            assert await use(client, "report_turn", messages=[user("hello")]) == []
            return json.loads((await client.read_resource("oncue://conversations/c")).contents[0].text)

    assert asyncio.run(session())["messages"] == [user("hello")]


def test_no_dialog_is_shown_in_shadow_mode(start):
    answer, _ = refund_with(start(shadow=True), "auto", lambda _: pytest.fail("It was shown."))
    assert "shadow mode" in answer
