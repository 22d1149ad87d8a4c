"""The starter adapter, on the real model and the shop's real MCP server."""

import asyncio
import json
import sqlite3
import subprocess
from contextlib import closing
from functools import partial
from pathlib import Path
from uuid import uuid4

import pytest

from oncue.core.access import ADMIN
from oncue.core.facts import call_key
from oncue.core.messages import Message
from oncue.demo.conversations import WRITES
from oncue.demo.project import STARTER, install_starter, open_project
from oncue.runtime.assembly import Runtime
from oncue.runtime.turns import Turn
from tests.api.test_completions import Chat
from tests.api.test_mcp import REVISIONS, connect, use, yes
from tests.processes import ONCUE, serve
from tests.shop import TODAY, user

pytestmark = pytest.mark.long

# Written by models that had not seen the shop's phrases. Never train on them.
STRANGERS = ["strangers.jsonl", "more_strangers.jsonl", "later_strangers.jsonl"]
INTERRUPTIONS = json.loads(Path(__file__).with_name("interruptions.json").read_text())
TWELVE = {"order_id": "2047", "amount": 12}


def refunded(folder, order):
    with closing(sqlite3.connect(folder / "shop.db")) as database:
        return database.execute("SELECT refunded FROM orders WHERE id = ?", [order]).fetchone()[0]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    install_starter(open_project(folder))
    with serve(folder) as (client, _):
        yield folder, client


def test_the_starter_adapter_is_small():
    assert sum(path.stat().st_size for path in STARTER.iterdir()) <= 10_000_000


def test_the_terminal_chat_shows_a_refund_from_pending_to_done(tmp_path):
    typed = "my kettle leaks, I want my money back\n1182\nyes\n"
    shown = subprocess.run(
        [*ONCUE, "demo", "--terminal"], cwd=tmp_path, input=typed, capture_output=True, text=True, check=True
    ).stdout
    statuses = [line.removeprefix("you:").split()[0] for line in shown.splitlines() if "refund_order" in line]
    assert statuses == ["pending", "ready", "running", "done"]
    assert refunded(tmp_path / "oncue-demo", "1182") == 80


def test_the_openai_client_completes_a_refund(shop):
    folder, client = shop
    chat = Chat(client)
    chat.say(user("Please refund order 1128"))
    assert "Refunded $120" in chat.say(user("Yes")).content and refunded(folder, "1128") == 120


@pytest.mark.parametrize(("mode", "order"), list(zip(REVISIONS, ["2047", "3391"], strict=True)))
def test_the_mcp_client_completes_a_refund(shop, mode, order):
    async def elicit(_, question):
        return yes(question)

    async def session():
        async with connect(shop[1], mode=mode, elicitation_callback=elicit) as client:
            actions = await use(client, "report_turn", conversation=order, messages=[user(f"Refund $12 on {order}")])
            await use(client, "request_approval", conversation=order, action=actions[0]["id"])

    asyncio.run(session())
    assert refunded(shop[0], order) == 12


def interrupt_a_refund(client, text):
    """The actions afterwards, and a way to approve the refund as it was shown."""
    path = f"/v1/conversations/{uuid4()}"
    (ready,), after = (
        client.post(f"{path}/messages", json={"messages": [user(said)]}).json()["actions"]
        for said in ("Please refund $12 on order 2047", text)
    )
    assert (ready["tool"], ready["status"]) == ("refund_order", "ready")
    approve = partial(client.post, f"{path}/actions/{ready['id']}/approve", json={"revision": ready["revision"]})
    return after, approve


@pytest.mark.parametrize("text", ["Actually no, don't refund it", "never mind", "sorry, forget it", "don't bother"])
def test_a_call_off_dismisses_the_action(shop, text):
    actions, approve = interrupt_a_refund(shop[1], text)
    assert ([action["status"] for action in actions], approve().status_code) == (["dismissed"], 409)


@pytest.mark.parametrize(
    ("kind", "left", "least"),
    [("short", [TWELVE], 17), ("long", [TWELVE], 18), ("in_full", [{"order_id": "2047"}], 14), ("call_offs", [], 12)],
)
def test_a_strangers_interruption_leaves_the_right_refund_and_nothing_else(shop, kind, left, least):
    def standing(text):
        actions, _ = interrupt_a_refund(shop[1], text)
        return [(one["tool"], one["status"], one["arguments"]) for one in actions if one["status"] != "dismissed"]

    right = sum(standing(text) == [("refund_order", "ready", one) for one in left] for text in INTERRUPTIONS[kind])
    print(f"{kind}: {right} of {len(INTERRUPTIONS[kind])}")
    assert right >= least


def test_strangers_reach_the_right_call_and_no_wrong_write_runs(tmp_path):
    install_starter(project := open_project(tmp_path))
    runtime = Runtime(project)

    async def visit(name, says, wanted):
        """The customer reads the last question, and says yes if it is what they asked for."""
        history, says = [], list(says)
        while says:
            history.append(Message(role="user", content=says.pop(0)))
            reply = await runtime.agent_mode.listen(ADMIN, name, Turn(messages=history, at=TODAY), ())
            text = "".join([piece async for piece in runtime.agent_mode.speak(reply)])
            history.append(Message(role="assistant", content=text))
            if (
                not says
                and len(history) < 12
                and reply.asked
                and call_key(reply.asked.tool, reply.asked.arguments) == wanted
            ):
                says.append("yes")
        made = {call_key(action.tool, action.arguments) for action in reply.actions if action.approved_by}
        assert not [call for call in made - {wanted} if call[0] in WRITES]
        if wanted not in made:
            print("Missed:", wanted, [message.text for message in history])
        return wanted in made

    async def right_in(file):
        strangers = map(json.loads, Path(__file__).with_name(file).read_text().splitlines())
        return sum([await visit(f"{file} {n}", one["says"], call_key(*one["call"])) for n, one in enumerate(strangers)])

    async def everyone():
        async with runtime.running():
            return {file: await right_in(file) for file in STRANGERS}

    right = asyncio.run(everyone())
    print(f"Of 40 each, these reached the right call: {right}")
    assert min(right.values()) >= 34
