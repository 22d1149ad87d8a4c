"""Things go wrong around a real server. Each gets a clear error, and nothing that was acknowledged is lost."""

import asyncio
import re
import resource
import shutil
import socket
import sqlite3
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import count
from threading import Event

import httpx2
import psutil
import pytest
import torch
from safetensors.torch import load_file

from oncue.core.events import Posted
from oncue.demo.project import STARTER
from oncue.storage import database
from oncue.storage.log import Addition
from tests.crashes import killable
from tests.crm import Obedient, ask, eventually
from tests.desk import PATH
from tests.processes import KEY, serve
from tests.shop import user


def texts(desk, path=PATH):
    return [message["content"] for message in desk.get(path).raise_for_status().json()["messages"]]


def test_a_full_disk_is_a_503_and_the_server_goes_on_once_there_is_room(crm, tmp_path):
    crm.configure(tmp_path)
    with serve(tmp_path) as (client, process):
        limit, kept = psutil.Process(process.pid).rlimit, []
        limit(resource.RLIMIT_FSIZE, (2**20, -1))
        for number in count():
            answer = client.post(f"{PATH}/messages", json={"messages": [user(text := f"{number} {'x' * 50_000}")]})
            if not answer.is_success:
                break
            kept.append(text)
        assert (
            answer.status_code == 503
            and "The database failed" in answer.json()["detail"]
            and answer.headers["Retry-After"]
        )
        eventually(lambda: client.get("/readyz").status_code == 503)  # once its own small writes no longer fit
        limit(resource.RLIMIT_FSIZE, (-1, -1))
        client.post(f"{PATH}/messages", json={"messages": [user("again")]}).raise_for_status()
        assert kept and texts(client) == [*kept, "again"]


def test_a_locked_database_is_a_503(start, monkeypatch):
    monkeypatch.setattr(database, "_WAIT_SECONDS", 0.2)
    (desk := start()).say(user("one"))
    with closing(sqlite3.connect(desk.runtime.project.database.file)) as other:
        other.execute("BEGIN IMMEDIATE")
        answer = desk.post(f"{PATH}/messages", json={"messages": [user("two")]})
        assert (
            answer.status_code == 503 and "locked" in answer.json()["detail"] and desk.get("/readyz").status_code == 503
        )
    desk.say(user("three"))
    assert texts(desk) == ["one", "three"]


def test_a_corrupt_adapter_is_named_and_messages_are_still_stored(start):
    desk = start(policy=lambda: None)
    (folder := desk.runtime.project.adapters.root / "bad").mkdir()
    (folder / "oncue.json").write_text("{")
    assert (
        "damaged" in desk.post("/v1/adapters/bad/promote").json()["detail"]
        and not desk.runtime.project.adapters.active()
    )
    desk.runtime.project.adapters.promote("bad")
    eventually(lambda: "damaged" in desk.get("/readyz").text)
    assert "damaged" in desk.post(f"{PATH}/messages", json={"messages": [user("one")]}).json()["no_decision"]
    assert texts(desk) == ["one"]


def test_pickled_weights_are_never_loaded(start):
    desk = start(policy=lambda: None)
    folder = desk.runtime.project.adapters.root / "pickled"
    weights = shutil.copytree(STARTER, folder, copy_function=shutil.copyfile) / "adapter_model.safetensors"
    torch.save(load_file(weights), folder / "adapter_model.bin")
    weights.unlink()
    assert "no other form of weights" in desk.post("/v1/adapters/pickled/promote").json()["detail"]
    assert not desk.runtime.project.adapters.active()


def test_an_event_reader_that_never_reads_holds_up_nobody(start):
    (desk := start()).say(user("first"))
    with socket.create_connection(("127.0.0.1", desk.base_url.port)) as idle:
        idle.sendall(f"GET {PATH}/events HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {KEY}\r\n\r\n".encode())
        for _ in range(60):
            desk.say(user("x" * 300_000))
        assert len(texts(desk)) == 61


class Slow(Obedient):
    def began(self):
        pass

    async def decide(self, graph, tools, exploration=None):
        self.began()
        await asyncio.sleep(1.5)
        return await super().decide(graph, tools)


def test_sigterm_in_the_middle_of_a_turn_lets_it_finish(crm, tmp_path):
    crm.configure(tmp_path)
    with killable(tmp_path, Slow) as desk, ThreadPoolExecutor() as pool:
        turn = pool.submit(desk.say, ask("verify"))
        eventually(lambda: "oncue_requests_in_hand 2.0" in desk.get("/metrics").text)
        desk.process.terminate()
        assert turn.result()["status"] == "ready"
    with killable(tmp_path) as desk:
        assert desk.statuses() == ["ready"]


@pytest.fixture
def pair(crm, tmp_path, postgres):
    crm.configure(tmp_path, database=postgres.new_database(), rules={"refund": {"timeout_seconds": 1}})
    with ExitStack() as stack:
        yield [stack.enter_context(killable(tmp_path)) for _ in range(2)]


def test_two_processes_keep_one_order_one_dispatch_and_one_stream(pair, crm):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: pair[n % 2].say(user(str(n))), range(40)))
        assert texts(pair[0]) == texts(pair[1]) and sorted(map(int, texts(pair[0]))) == list(range(40))
        action = pair[0].say(ask("refund", order="1"))
        with pair[1].sse(f"{PATH}/events") as events:
            answers = pool.map(lambda desk: desk.act("approve", action).status_code, pair)
            assert next(event for event in events if '"done"' in event.data)
    assert sorted(answers) == [200, 409] and len(crm.received) == 1


@pytest.mark.parametrize("victim", [0, 1, "postgresql"])
def test_killing_a_process_or_the_database_under_load_loses_and_repeats_nothing(pair, crm, postgres, victim):
    stop, said, approved = Event(), {}, []

    def persist(number, path, body, key=""):
        """As a client behind a load balancer would: on to the other process, with the same idempotency key."""
        for attempt in count(number):
            with suppress(httpx2.TransportError):
                answer = pair[attempt % 2].post(path, json=body, headers={"Idempotency-Key": key})
                if answer.status_code != 503:
                    return answer
            time.sleep(0.02)

    def customer(name):
        for number in (n for n, _ in enumerate(iter(stop.is_set, True))):
            path, message = f"/v1/conversations/{name}{number // 3}", ask("refund", order=(order := f"{name}-{number}"))
            action = (
                persist(number, f"{path}/messages", {"messages": [message]}, order)
                .raise_for_status()
                .json()["actions"][-1]
            )
            said.setdefault(path, []).append(message["content"])
            if persist(
                number + 1, f"{path}/actions/{action['id']}/approve", {"revision": action["revision"]}
            ).is_success:
                approved.append((path, action["id"], order))

    with ThreadPoolExecutor() as pool:
        customers = [pool.submit(customer, name) for name in "abcd"]
        try:
            eventually(lambda: len(approved) > 15)
            (postgres.stop(), postgres.start()) if victim == "postgresql" else pair[victim].process.kill()
            eventually(lambda enough=len(approved) + 15: len(approved) > enough)  # noqa: B008
        finally:
            stop.set()
    assert all(one.result() is None for one in customers)
    survivor = pair[victim == 0]
    assert {path: texts(survivor, path) for path in said} == said

    def ending(path, id):
        return next(one["status"] for one in survivor.get(path).json()["actions"] if one["id"] == id).replace(
            "running", ""
        )

    ended = {order: eventually(lambda path=path, id=id: ending(path, id)) for path, id, order in approved}
    writes = Counter(body["order"] for body in crm.bodies())
    assert max(writes.values()) == 1 and all(writes[order] for order, status in ended.items() if status == "done")
    assert sum(status == "done" for status in ended.values()) >= len(ended) - 8


def test_writers_behind_a_locked_database_do_not_add_up_their_waits(project, monkeypatch):
    monkeypatch.setattr(database, "_WAIT_SECONDS", 0.1)
    with project.database.writing(), ThreadPoolExecutor() as pool:
        waiting = pool.submit(project.pause.turn, on=True)
        assert "locked" in str(waiting.exception(30))


@pytest.mark.parametrize("where", ["here", "elsewhere"])
def test_a_turn_under_way_does_not_bring_an_erased_conversation_back(start, where):
    desk, began = start(policy=Slow), Event()
    desk.runtime.project.log.append(Addition("c", 0, [Posted(message=user("one"))]))
    desk.runtime.serving.policy.began = began.set
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(desk.post, f"{PATH}/messages", json={"messages": [user("two")]})
        assert began.wait(30)
        desk.delete(PATH).raise_for_status() if where == "here" else desk.runtime.project.log.erase(["c"])
        assert turn.result().status_code == (200 if where == "here" else 409)
    assert desk.get(PATH).status_code == 404


class Hung(Obedient):
    async def decide(self, graph, tools, exploration=None):
        await asyncio.Event().wait()


def test_sigterm_stores_a_queue_of_turns_behind_a_hung_model(crm, tmp_path):
    crm.configure(tmp_path, serve={"decision_seconds": 1})
    with killable(tmp_path, Hung) as desk, ThreadPoolExecutor(12) as pool:
        turns = [pool.submit(desk.say, user(str(number))) for number in range(12)]
        eventually(lambda: re.search(r"oncue_requests_in_hand 1[123]\.", desk.get("/metrics").text))
        time.sleep(0.3)  # for the last of them to arrive
        desk.process.terminate()
        assert [turn.exception() for turn in turns] == [None] * 12
    with killable(tmp_path) as desk:
        assert len(texts(desk)) == 12
