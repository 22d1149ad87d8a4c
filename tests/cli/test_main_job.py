"""The whole job with the real default model, which is downloaded on first use."""

import json
from random import Random
from statistics import fmean
from uuid import uuid4

import pytest

from oncue.learner.lessons.second_thoughts import SecondThoughts
from oncue.storage.project import Project
from tests.processes import oncue, serve
from tests.shop import agent, user, write_conversations

pytestmark = pytest.mark.long

REFUND = [user("I want a refund"), agent("Which order, and how much?"), user("Order 70413, $65")]


@pytest.fixture(scope="module")
def trained(tmp_path_factory, tools_file):
    folder = tmp_path_factory.mktemp("main-job")
    oncue(folder, "init", "--tools", tools_file)
    with (folder / "oncue.yaml").open("a") as config:
        config.write("learn: {epochs: 1, batch_tokens: 150, grpo: {epochs: 0.04}}\n")
    oncue(folder, "import", write_conversations(folder / "train.jsonl", range(250)))
    assert "Promoted" in oncue(folder, "learn").stdout
    return folder


@pytest.fixture(scope="module")
def server(trained):
    with serve(trained) as (client, _):
        yield client


class Chat:
    def __init__(self, client):
        self.client, self.id = client, str(uuid4())
        self.path = f"/v1/conversations/{self.id}"

    def say(self, *messages):
        for message in messages:
            body = {"messages": [message], "at": "2031-07-01T09:00:00Z", "learn": False}
            state = self.client.post(f"{self.path}/messages", json=body).json()
        return state["actions"][-1]

    def approve(self, action):
        return self.client.post(f"{self.path}/actions/{action['id']}/approve", json={"revision": action["revision"]})


def test_eval_scores_unseen_conversations(trained):
    valid = write_conversations(trained / "valid.jsonl", range(1000, 1030))
    figures = json.loads(oncue(trained, "eval", valid, "--json").stdout)
    assert figures["tool"]["f1"] >= 0.9 and figures["exact"]["f1"] >= 0.85
    assert sum(row["calls"] for row in figures["per_tool"].values()) == 30


def test_an_unseen_name_is_copied(server):
    action = Chat(server).say(
        user("I can't get into my account"), agent("What is your name?"), user("It's Ngozi Varga")
    )
    assert (action["status"], action["arguments"]) == ("ready", {"name": "Ngozi Varga"})


def test_a_date_counts_from_the_messages_own_day_beside_nested_arguments(server):
    arguments = Chat(server).say(user("Send 4 of K07 next Monday, express"))["arguments"]
    assert arguments == {"day": "2031-07-07", "speed": "express", "items": [{"sku": "K07", "count": 4}]}


def test_an_action_goes_from_pending_to_ready_and_follows_a_correction(server):
    chat = Chat(server)
    pending = chat.say(*REFUND[:2])
    assert (pending["status"], pending["missing"]) == ("pending", ["order_id", "amount"])
    first = chat.say(REFUND[2])
    assert (first["id"], first["status"], first["arguments"]) == (
        pending["id"],
        "ready",
        {"order_id": "70413", "amount": 65},
    )
    second = chat.say(user("Sorry, the order id is 70431"))
    assert (second["id"], second["arguments"]) == (first["id"], {"order_id": "70431", "amount": 65})
    assert (chat.approve(first).status_code, chat.approve(second).status_code) == (409, 200)


def test_it_begins_to_tell_a_call_off_from_an_aside(trained, server):
    """So short a run ranks them only roughly. The demo's tests try a full run's adapter."""
    log = Project(trained / "oncue.yaml").log

    def withdrawal(text):
        (chat := Chat(server)).say(*REFUND, user(text))
        return [event.withdraw for event in log.read(chat.id) if event.kind == "decided"][-1]

    thoughts = SecondThoughts(None, {})
    call_offs = [withdrawal(thoughts.call_off("refund", Random(seed))) for seed in range(25)]
    asides = [withdrawal(thoughts.harmless(Random(seed))) for seed in range(25)]
    assert fmean(call_off > aside for call_off in call_offs for aside in asides) > 0.65  # chance would give 0.5
