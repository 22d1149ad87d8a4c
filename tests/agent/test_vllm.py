"""The contract of an engine, on both; and swapping adapters on a real vLLM. All with the demo's starter adapter."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from random import Random
from threading import Event

import numpy as np
import pytest
import yaml

from oncue.agent.arguments import form
from oncue.agent.manifest import Manifest
from oncue.agent.prompt import Prompt
from oncue.agent.vllm import pool
from oncue.agent.vllm.replica import CACHED_TOKENS
from oncue.core.errors import Damaged
from oncue.demo.conversations import conversation
from oncue.demo.project import STARTER
from oncue.learner.cases import Case
from oncue.learner.doctor import examine
from oncue.learner.finishing import fingerprint
from oncue.learner.plan import Plan
from oncue.learner.simulation.engines import student_engine
from oncue.learner.training import Course, enrol
from oncue.runtime.offline import serving_alone
from oncue.storage.project import Project
from tests.crm import eventually
from tests.desk import open_desk
from tests.services import Vllm, free_port
from tests.shop import agent, graph_of, user
from tests.variants import publish_variant

pytestmark = pytest.mark.long

LONG = [user("Hello, I have a question about something that I bought from you last week"), agent("How can I help?")] * 2
REFUND = user("Please refund $12 on order 2047")


@pytest.fixture(scope="module")
def vllm(tmp_path_factory):
    server = Vllm(tmp_path_factory.mktemp("vllm") / "log").start()
    try:
        server.wait()
        yield server
    finally:
        server.stop()


def open_project(folder, *urls):
    tools = [
        {"name": name, "inputSchema": tool.input_schema} for name, tool in Manifest.load(STARTER).format.tools.items()
    ]
    (folder / "tools.json").write_text(json.dumps(tools))
    remote = {"vllm": {"urls": list(urls)}} if urls else {}
    (folder / "oncue.yaml").write_text(
        yaml.safe_dump({"tools": [{"file": "tools.json"}], "learn": {"rank": 8}, **remote})
    )
    project = Project(folder / "oncue.yaml")
    assert project.catalog  # it cannot be read for the first time inside an event loop
    return project


@pytest.fixture
def remote(tmp_path, vllm):
    return open_project(tmp_path, vllm.url)


def with_policy(project, version, work):
    async def run():
        async with serving_alone(project, version) as serving:
            return await work(serving.policy)

    return asyncio.run(run())


def prompt_of(policy, *messages):
    prompt = Prompt(policy._renderer)
    for fact in graph_of(*messages).facts:
        prompt.append(fact)
    return prompt


@pytest.mark.parametrize("engine", ["embedded", "vllm"])
def test_the_contract_of_an_engine(tmp_path, request, engine):
    project = open_project(tmp_path, *([request.getfixturevalue("vllm").url] if engine == "vllm" else []))

    async def work(policy):
        engine, renderer, prompt = policy.engine, policy._renderer, prompt_of(policy, *LONG, REFUND)
        forms = [form(tool, renderer, prompt.evidence, []) for tool in ("refund_order", "reschedule_delivery")]
        await engine.read("warm", prompt.through(len(LONG) - 1))
        warm, cold = await asyncio.gather(*(engine.read(name, prompt.tokens, forms) for name in ("warm", "cold")))
        chances = [policy.calibration.chances(policy._readout(one.logits)) for one in (warm, cold)]
        assert np.allclose(*chances, atol=0.03)
        assert [renderer.decode(value) for value in warm.values[0]] == [" 2047\n", " 12\n"]
        assert warm.values[0] == cold.values[0] and renderer.decode(warm.values[1][1]) in (" ?\n", " today\n")

        vague = prompt_of(policy, user("hello"))
        line = [form("check_stock", renderer, vague.evidence, [])]
        again = [(await engine.read("a", vague.tokens, line, seed=1)).values for _ in range(2)]
        assert again[0] == again[1]

        (candidate,) = (await policy.decide(graph_of(REFUND), project.catalog)).candidates.values()
        assert candidate.ready and candidate.arguments == {"order_id": "2047", "amount": 12}

    with_policy(project, publish_variant(project, STARTER), work)


def decide(desk, name, *messages):
    state = desk.post(f"/v1/conversations/{name}/messages", json={"messages": messages}).raise_for_status().json()
    assert not state["no_decision"]
    decided = desk.runtime.project.log.read(name)[-1]
    return state["policy"], sum(decided.probabilities.get("refund_order", [0])[:2])


def test_a_warm_prompt_follows_promotion_rollback_and_a_restart(remote, vllm, monkeypatch):
    monkeypatch.setattr(pool, "_LINGER_SECONDS", 0)
    first, second, third = (publish_variant(remote, STARTER, scale) for scale in (1, 0.05, 1))
    remote.adapters.promote(first)
    with open_desk(remote.home, policy=lambda: None) as desk:
        _, before = decide(desk, "c", *LONG, REFUND)
        hits = CACHED_TOKENS._value.get()
        assert decide(desk, "c") == (first, pytest.approx(before, abs=0.02)) and CACHED_TOKENS._value.get() > hits
        desk.post(f"/v1/adapters/{second}/promote").raise_for_status()
        named, after = decide(desk, "c")
        assert named == second and abs(after - before) > 0.2
        cold = with_policy(remote, second, lambda policy: policy.decide(graph_of(*LONG, REFUND), remote.catalog))
        assert after == pytest.approx(sum(cold.record.probabilities.get("refund_order", [0])[:2]), abs=0.05)
        desk.post("/v1/adapters/rollback").raise_for_status()
        assert decide(desk, "c") == (first, pytest.approx(before, abs=0.02))

        desk.post(f"/v1/adapters/{third}/promote").raise_for_status()
        eventually(
            lambda: [name for name in vllm.adapters() if name[6:] in (first, second, third)] == [f"oncue-{third}"]
        )
        vllm.stop()
        stored = desk.post("/v1/conversations/d/messages", json={"messages": [REFUND]}).json()
        assert (
            "does not answer" in stored["no_decision"] and len(desk.get("/v1/conversations/d").json()["messages"]) == 1
        )
        vllm.start().wait()
        eventually(lambda: desk.runtime.serving.pool.replicas[0].up and vllm.adapters() == [f"oncue-{third}"], 120)
        assert decide(desk, "c") == (third, pytest.approx(before, abs=0.02))


def test_weights_that_match_nothing_are_not_promoted(remote):
    remote.adapters.promote(good := publish_variant(remote, STARTER))
    misnamed = publish_variant(remote, STARTER, rename=lambda name: name.replace("layers", "blocks"))
    with open_desk(remote.home, policy=lambda: None) as desk:
        assert desk.post(f"/v1/adapters/{misnamed}/promote").status_code == 422
        assert decide(desk, "c", REFUND)[0] == good == remote.adapters.active()


def test_rollouts_and_the_proof_agree_with_the_learner(remote):
    starter = publish_variant(remote, STARTER)
    plan = Plan(model="", catalog="", settings=remote.settings.learn, splits={}, parent=starter)
    student, curriculum = enrol(
        remote, Course(plan, [Case(graph_of(*conversation(n)["messages"]).facts) for n in range(4)])
    )
    learned = fingerprint(student, curriculum.renderer)

    async def roll_out():
        async with student_engine(remote, student) as engine:
            return (await engine.read("c", learned.tokens, seed=1)).logits

    assert np.std(asyncio.run(roll_out()) - learned.logits) < 0.2 and remote.adapters.versions() == [starter]
    with_policy(remote, publish_variant(remote, STARTER, fingerprint=learned), lambda _: asyncio.sleep(0))
    with pytest.raises(Damaged, match="as the base model does"):
        with_policy(remote, publish_variant(remote, STARTER, 0, fingerprint=learned), pytest.fail)


def test_ten_promotions_on_two_slots_with_a_dead_replica_fail_no_decision(tmp_path, vllm, monkeypatch):
    monkeypatch.setattr(pool, "_LINGER_SECONDS", 0)
    project, stop = open_project(tmp_path, f"http://127.0.0.1:{free_port()}", vllm.url), Event()
    versions = [publish_variant(project, STARTER) for _ in range(11)]
    project.adapters.promote(versions[0])
    with open_desk(tmp_path, policy=lambda: None) as desk, ThreadPoolExecutor() as threads:

        def chat():
            return [
                decide(desk, str(Random(n).random()), user("hello"))[0] for n, _ in enumerate(iter(stop.is_set, True))
            ]

        traffic = threads.submit(chat)
        try:
            for version in versions[1:]:
                desk.post(f"/v1/adapters/{version}/promote").raise_for_status()
            desk.post("/v1/adapters/rollback").raise_for_status()
        finally:
            stop.set()
        assert len(set(traffic.result())) > 5 and decide(desk, "last", REFUND)[0] == versions[-2]
        eventually(lambda: [name[6:] for name in vllm.adapters() if name[6:] in versions] == [versions[-2]])


def test_a_server_on_vllm_never_imports_torch(remote):
    remote.adapters.promote(publish_variant(remote, STARTER))
    code = (
        "import sys, pathlib; from tests.desk import open_desk\n"
        "with open_desk(pathlib.Path(sys.argv[1]), policy=lambda: None) as desk:\n"
        f"    assert desk.say({REFUND})['status'] == 'ready' and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, remote.home], check=True)


def test_the_doctor_passes_a_good_set_up_and_gives_remedies_for_a_bad_one(remote, vllm, tiny_model):
    remote.adapters.promote(publish_variant(remote, STARTER))
    assert [found for found in examine(remote.config) if found.remedy] == []
    settings = yaml.safe_load(remote.config.read_text())
    settings["vllm"] = {"urls": [vllm.url, f"http://127.0.0.1:{free_port()}"], "adapter_path": "/nowhere"}
    settings["learn"]["context_tokens"] = 4096
    remote.config.write_text(yaml.safe_dump(settings))
    remedies = " ".join(found.remedy or "" for found in examine(remote.config))
    assert all(advice in remedies for advice in ("--max-model-len 4608", "Start it", "vllm.adapter_path"))
    remote.config.write_text(yaml.safe_dump(settings | {"state": "other", "model": {"name": str(tiny_model)}}))
    assert any("tokenizer" in found.check and found.remedy for found in examine(remote.config))
