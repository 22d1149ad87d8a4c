import asyncio
import json
import sys

import pytest
from mcp.types import CallToolResult

from oncue.core.settings import Settings
from oncue.tools import mcp
from oncue.tools.toolbox import Toolbox, look_up
from tests.crm import ask, eventually
from tests.desk import open_desk
from tests.processes import oncue
from tests.shop import call

SERVER = """
import os, pathlib, time, anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

async def list_tools(context, params):
    page = int(params.cursor) if params and params.cursor else 0
    schema = {"type": "object", "required": pathlib.Path("required").read_text().split()}
    tool = types.Tool(name=["note", "crash"][page], input_schema=schema, annotations={"readOnlyHint": True})
    return types.ListToolsResult(tools=[tool], next_cursor=None if page else "1")

async def call_tool(context, params):
    with open("calls", "a") as calls:
        print(params.name, file=calls)
    time.sleep(params.arguments.get("seconds", 0))
    if params.name == "crash":
        os._exit(1)
    return types.CallToolResult(content=[types.TextContent(text=f"noted {params.arguments}")])

async def main():
    server = Server("notes", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())

anyio.run(main)
"""
FUNCTIONS = """
from datetime import date
from json import dumps
from oncue import ToolError

def book(day: date, seats: int = 2, note: str = None) -> dict:
    "Book a table."
    return {"weekday": day.isoweekday(), "seats": seats}

async def refuse(expected: bool) -> None:
    raise ToolError("Sold out.") if expected else KeyError("private")

def untyped(x): ...
"""


def notes(tmp_path):
    (tmp_path / "server.py").write_text(SERVER)
    (tmp_path / "required").write_text("")
    return {"mcp": [sys.executable, "server.py"]}


def test_one_mcp_server_is_down_and_the_other_dies_mid_call(tmp_path):
    toolbox = Toolbox.configured(Settings(tools=[{"mcp": ["./absent"]}, notes(tmp_path)]), tmp_path)

    async def session():
        await toolbox.refresh()
        assert list(toolbox.catalog) == ["note", "crash"] and "absent" in toolbox.faults[0]
        endings = [await toolbox.call(tool, {"n": 1}, "key") for tool in ("crash", "note")]
        await toolbox.close()
        return endings

    crashed, noted = asyncio.run(session())
    assert (crashed.status, noted) == ("unknown", ("done", "noted {'n': 1}"))
    assert (tmp_path / "calls").read_text().split() == ["crash", "note"]


def test_a_changed_schema_is_noticed_and_open_actions_are_checked_again(tmp_path, monkeypatch):
    monkeypatch.setattr("oncue.runtime.assembly._LIST_SECONDS", 0.05)
    (tmp_path / "oncue.yaml").write_text(json.dumps({"tools": [notes(tmp_path)]}))
    with open_desk(tmp_path) as desk:
        action = desk.say(ask("note"))
        (tmp_path / "required").write_text("text")
        eventually(lambda: desk.actions()[0]["missing"] == ["text"])
        assert desk.act("approve", action).status_code == 409


def test_a_conversation_that_is_in_use_is_checked_again_too(runtime):
    ledger, found = runtime.conversations.ledger, []

    async def meanwhile(draft):
        found.extend(ledger.with_open(["note"]))

    async def session():
        async with runtime.running():
            await ledger.change("busy", meanwhile)

    asyncio.run(session())
    assert found == ["busy"]


def test_an_mcp_server_over_http_gets_its_headers(start, tmp_path, monkeypatch):
    desk = start()
    monkeypatch.setenv("INNER_KEY", desk.headers["Authorization"])
    source = {"mcp": str(desk.base_url.join("/mcp")), "headers": {"Authorization": "${INNER_KEY}"}}
    toolbox = Toolbox.configured(Settings(tools=[source]), tmp_path)

    async def session():
        await toolbox.refresh()
        calls = [("get_actions", {}), ("report_turn", {"messages": []})]
        endings = [await toolbox.call(tool, {"conversation": "c", **more}, "key") for tool, more in calls]
        await toolbox.close()
        return [ending.status for ending in endings]

    assert asyncio.run(session()) == ["failed", "done"]


def test_python_functions_get_what_was_approved_with_defaults_shown(tmp_path):
    (tmp_path / "shop.py").write_text(FUNCTIONS)
    oncue(tmp_path, "init", "--tools", "shop.py")
    listed = oncue(tmp_path, "tools", "list", "--json")
    assert [(tool["name"], tool["mode"]) for tool in json.loads(listed.stdout)] == [
        ("book", "suggest"),
        ("refuse", "suggest"),
    ]
    assert "Skipped untyped" in listed.stderr
    with open_desk(tmp_path) as desk:
        action = desk.say(ask("book", day="2027-03-03"))
        assert action["arguments"] == {"day": "2027-03-03", "seats": 2}
        assert desk.act("approve", action).json()["actions"][0]["result"] == '{"weekday":3,"seats":2}'
        assert desk.say(ask("book", day="2027-03-04"), call("book", day="2027-03-04"))["id"] == action["id"]
        for expected in (True, False):
            desk.act("approve", desk.say(ask("refuse", expected=expected)))
        endings = [(action["status"], action["result"]) for action in desk.actions() if action["result"]][1:]
    assert endings == [("failed", "Sold out."), ("unknown", "The call ended with KeyError.")]


def test_a_subagent_gets_the_task_and_nothing_else(crm, tmp_path):
    crm.answer = json.dumps({"choices": [{"message": {"content": "Found it."}}]}).encode()
    source = {"agent": "research", "description": "Looks things up.", "base_url": f"{crm.url}/v1", "model": "m"}
    toolbox = look_up(Settings(tools=[source]), tmp_path)
    assert asyncio.run(toolbox.call("research", {"task": "Find 1182"}, "key")) == ("done", "Found it.")
    assert crm.received[0].path == "/v1/chat/completions"
    assert crm.bodies() == [{"model": "m", "messages": [{"role": "user", "content": "Find 1182"}]}]


def test_a_listing_does_not_restart_a_server_that_is_busy_with_a_call(tmp_path, monkeypatch):
    toolbox = Toolbox.configured(Settings(tools=[notes(tmp_path)]), tmp_path)

    async def session():
        await toolbox.refresh()
        slow = asyncio.create_task(toolbox.call("note", {"seconds": 1}, "key"))
        await asyncio.to_thread(eventually, (tmp_path / "calls").exists)
        monkeypatch.setattr("oncue.tools.mcp._LIST_SECONDS", 0.1)
        await toolbox.refresh()
        ending = await slow
        await toolbox.close()
        return ending.status, toolbox.faults

    assert asyncio.run(session()) == ("done", [])


def test_a_function_that_exits_takes_nothing_down_and_a_cached_one_is_a_tool(tmp_path):
    (tmp_path / "old.py").write_text("import functools\n@functools.cache\ndef leave(code: int): raise SystemExit(code)")
    toolbox = look_up(Settings(tools=[{"python": "old.py"}]), tmp_path)
    assert asyncio.run(toolbox.call("leave", {"code": 1}, "key")) == ("unknown", "The call ended with SystemExit.")


@pytest.mark.parametrize(
    ("message", "ending"),
    [
        ({"content": [{"type": "text", "text": "Found."}]}, ("done", "Found.")),
        ({"content": None, "refusal": "No."}, ("failed", "The agent refused: No.")),
        ({"content": None}, ("unknown", "The agent gave no answer in words, so it may not have finished.")),
        (None, ("unknown", "The agent's answer is not a chat completion.")),
    ],
)
def test_only_a_subagents_answer_is_success(crm, tmp_path, message, ending):
    crm.answer = json.dumps({"choices": [{"message": message}]}).encode()
    source = {"agent": "research", "description": "", "base_url": crm.url, "model": "m"}
    assert asyncio.run(look_up(Settings(tools=[source]), tmp_path).call("research", {"task": "a"}, "key")) == ending


@pytest.mark.parametrize(
    ("part", "data", "text"),
    [
        ({"type": "resource", "resource": {"uri": "a://b", "text": "Body"}}, None, "Body"),
        ({"type": "resource_link", "uri": "a://b", "name": "Bill"}, None, "Bill: a://b"),
        ({"type": "text", "text": "Found one."}, {"id": "K7"}, '{"text": "Found one.", "data": {"id": "K7"}}'),
        ({"type": "text", "text": "1182"}, {"result": "1182"}, "1182"),
        ({"type": "text", "text": "1182"}, {"sum": 18}, '{"text": "1182", "data": {"sum": 18}}'),
        ({"type": "text", "text": '{"id": "K7"}'}, {"id": "K7"}, '{"id": "K7"}'),
    ],
)
def test_no_part_of_an_mcp_result_is_lost(part, data, text):
    assert mcp._text(CallToolResult.model_validate({"content": [part], "structuredContent": data})) == text
