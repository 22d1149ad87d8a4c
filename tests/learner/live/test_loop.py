"""The whole loop on a tiny model, through a real server: serve, react, learn, gate, swap."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from random import Random
from threading import Event

import numpy as np
import pytest
import yaml

from benchmarks.stand_in import operate
from oncue.agent.timing import Calibration
from oncue.client import Client
from oncue.core.errors import Conflict
from oncue.core.settings import Rule
from oncue.learner import gate, job
from oncue.learner.importing.transcript import Transcript
from oncue.learner.live.experience import Experience
from oncue.learner.scoring.evaluation import refereed
from oncue.learner.scoring.replay import replay, turns
from oncue.runtime import assembly
from oncue.storage.project import Project
from tests import shop
from tests.crm import eventually
from tests.desk import open_desk
from tests.processes import KEY, ONCUE, oncue
from tests.variants import publish_variant

pytestmark = pytest.mark.long

LEARN = {
    "learning_rate": 5e-3,
    "epochs": 3,
    "grpo": {"epochs": 0.3, "group": 8, "learning_rate": 5e-4},
    "live": {"learning_rate": 4e-3, "epochs": 3},
}


def quietly(*_):
    pass


NEEDS = {
    "refund": ["I want a refund", "Please refund my order"],
    "find_customer": ["I can't get into my account", "Ada Stone is locked out"],
    "call_manager": ["Get me a manager", "I want to talk to your boss"],
}


def conversation(number, tools=tuple(NEEDS)):
    """Its tools take no arguments, since a tiny model of random weights cannot copy."""
    rng = Random(number)
    tool = rng.choice(tools)
    messages = [
        shop.user(rng.choice(NEEDS[tool])),
        shop.call(tool),
        shop.result(),
        shop.agent("Done."),
        shop.user("Thanks"),
    ]
    return {"id": f"chat-{number}", "messages": messages}


def transcripts(start, count):
    return [Transcript.of(conversation(number)) for number in range(start, start + count)]


def scores(project, version):
    return refereed(replay(project, version, [one.events() for one in transcripts(90_000, 80)], quietly))


def work(desk, batch, operator=operate, **habits):
    with Client(str(desk.base_url), KEY) as client, ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda transcript: operator(client, transcript, **habits), batch))


@pytest.fixture(scope="module", autouse=True)
def brisk():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(assembly, "_CANARY_SECONDS", 0.2)
        patch.setattr(assembly, "_SWAP_SECONDS", 0.05)
        yield


@pytest.fixture(scope="module")
def first(tmp_path_factory, tiny_model):
    """In its past nobody asks for a manager. In live traffic they will."""
    folder = tmp_path_factory.mktemp("first")
    settings = {
        "tools": [{"file": "tools.json"}],
        "model": {"name": str(tiny_model), "dtype": "float32"},
        "learn": LEARN,
    }
    (folder / "oncue.yaml").write_text(yaml.safe_dump(settings | {"canary": {"share": 0.5, "conversations": 20}}))
    (folder / "tools.json").write_text(json.dumps([{"name": name} for name in NEEDS]))
    past = (conversation(number, ("refund", "find_customer")) for number in range(200))
    (folder / "past.jsonl").write_text("\n".join(map(json.dumps, past)))
    oncue(folder, "import", "past.jsonl")
    project = Project(folder / "oncue.yaml")
    assert job.learn(project, quietly).status == "promoted"
    project.database.close()
    return folder


@pytest.fixture
def live(first, tmp_path):
    with open_desk(shutil.copytree(first, tmp_path / "live"), policy=lambda: None) as desk:
        yield desk, desk.runtime.project


def test_traffic_trains_a_candidate_that_passes_the_gate_and_the_canary(live):
    desk, project = live
    incumbent = project.adapters.active()
    work(desk, transcripts(1000, 250))
    ended = job.learn(project, quietly)
    assert (ended.status, ended.data["parent"]) == ("in canary", incumbent) and ended.gate["bound"] > 0
    assert 0 < ended.data["effective_credited"] <= ended.data["credited"] and ended.curves["grpo/reward"]
    assert job.learn(project, pytest.fail).status == "in canary"
    eventually(lambda: desk.runtime.serving.canary)
    batches = count(2000, 20)
    eventually(lambda: work(desk, transcripts(next(batches), 20)) or not project.adapters.rollout().canary, 120)
    eventually(lambda: desk.get("/readyz").json()["policy"] == ended.version)
    assert desk.say(shop.user("Get me a manager"))["tool"] == "call_manager"
    assert scores(project, ended.version)["tool"]["f1"] > scores(project, incumbent)["tool"]["f1"] + 0.03
    listed = json.loads(oncue(project.home, "adapters", "list", "--json").stdout)
    assert [(one["state"], one["parent"]) for one in listed] == [("active", incumbent), ("retired", None)]
    erased = desk.delete(f"/v1/conversations/{next(iter(Experience(project).members['train']))}")
    assert ended.version in erased.headers["Oncue-Adapters"]
    assert json.loads(oncue(project.home, "adapters", "show").stdout)["data"]["since_erased"] == 1


def test_a_tool_that_the_operator_starts_to_reject_stops_being_suggested(live):
    desk, project = live
    before = scores(project, project.adapters.active())["per_tool"]
    work(desk, transcripts(1000, 100), disliked="find_customer")
    ended = job.learn(project, quietly)
    assert ended.status == "in canary" and ended.data["unwanted"] == ["find_customer"]
    after = scores(project, ended.version)["per_tool"]
    assert before["find_customer"]["tool"]["recall"] > 0.8 and after["find_customer"]["tool"]["recall"] == 0
    assert after["refund"]["tool"]["f1"] >= before["refund"]["tool"]["f1"] - 0.01


def test_five_cycles_with_a_fifth_of_the_reactions_wrong_end_no_worse(live):
    desk, project = live
    project.settings.canary.share, began = 0, scores(project, project.adapters.active())
    for cycle in range(5):
        work(desk, transcripts(1000 + 40 * cycle, 40), wrong=0.2)
        assert not job.learn(project, quietly).data["unwanted"]
        eventually(lambda: desk.get("/readyz").json()["policy"] == project.adapters.active())
    assert scores(project, project.adapters.active())["tool"]["f1"] >= began["tool"]["f1"]


def test_the_gate_refuses_a_silent_a_wild_and_a_flipped_adapter(live, first):
    desk, project = live

    def contrary(client, transcript):
        """Rejects what the log wants."""
        for turn, calls in turns(transcript.events()):
            if calls:
                return
            for card in client.post(
                transcript.name(), [m.model_dump(exclude_unset=True) for m in turn.messages], at=turn.at
            ).actions:
                if card.status == "ready":
                    client.reject(transcript.name(), card, cause="wrong_tool")

    incumbent, cases = project.adapters.active(), Experience(project).cases("gate") * 3
    work(desk, transcripts(1000, 60), contrary)
    folder = project.adapters.folder(incumbent)
    silent, wild = (
        publish_variant(project, folder, calibration=Calibration(shifts=(shift, 0, 0))) for shift in (-50, 50)
    )
    for version in (silent, wild, job.learn(project, quietly).version):
        assert not gate.on_logs(project, cases, version, incumbent, quietly).passed
    assert not gate.on_logs(project, cases, silent, None, quietly).passed


def test_a_silent_canary_rolls_back_by_itself_and_its_conversations_move(live):
    desk, project = live
    incumbent = project.adapters.active()
    silent = publish_variant(
        project, project.adapters.folder(incumbent), calibration=Calibration(shifts=(-50, -50, -50))
    )
    project.adapters.start_canary(silent, "", after=project.adapters.rollout().id)
    eventually(lambda: desk.runtime.serving.canary)

    def policies(**more):
        body = {"messages": [shop.user("hello")], **more}
        return [desk.post(f"/v1/conversations/{n}{len(more)}/messages", json=body).json()["policy"] for n in range(8)]

    assert {*(assigned := policies())} <= {silent, incumbent} and policies() == assigned
    assert {*policies(learn=False)} == {incumbent}
    batches = count(1000, 20)
    eventually(lambda: work(desk, transcripts(next(batches), 20)) or not project.adapters.rollout().canary, 120)
    assert (project.adapters.rollout().kind, project.adapters.active()) == ("rolled_back", incumbent)
    eventually(lambda: {*policies()} == {incumbent})


def test_thirty_swaps_under_load_fail_no_request(live):
    desk, project = live
    folder, stop = project.adapters.folder(project.adapters.active()), Event()

    def chat(name):
        states = []
        while not stop.is_set():
            body = {"messages": [shop.user("I want a refund")]}
            states.append(
                desk.post(f"/v1/conversations/{name}{len(states) // 3}/messages", json=body).raise_for_status().json()
            )
        return states

    with ThreadPoolExecutor() as pool:
        chats = [pool.submit(chat, name) for name in "abc"]
        try:
            for _ in range(30):
                project.adapters.promote(version := publish_variant(project, folder))
                eventually(lambda version=version: desk.get("/readyz").json()["policy"] == version)
        finally:
            stop.set()
    states = [state for one in chats for state in one.result()]
    assert not [state for state in states if state["no_decision"]] and len({state["policy"] for state in states}) > 20
    eventually(lambda: len(desk.runtime.serving._held) == 1)


def test_a_killed_run_leaves_serving_alone_and_a_waiting_learner_takes_up_a_request(live):
    desk, project = live
    incumbent = project.adapters.active()
    with subprocess.Popen([*ONCUE, "learn", "--from-scratch"], cwd=project.home) as run:
        eventually(
            lambda: (
                project.jobs.latest(1)[0].stage.startswith("Warm") and project.jobs.latest(1)[0].status == "running"
            ),
            90,
        )
        with pytest.raises(Conflict, match="Another"):
            job.learn(project, pytest.fail)
        run.kill()
    assert desk.get("/readyz").json()["policy"] == incumbent == project.adapters.active()
    with subprocess.Popen([*ONCUE, "learn", "--on-request"], cwd=project.home) as learner:
        try:
            asked = desk.post("/v1/learning/runs").json()["id"]
            eventually(lambda: project.jobs.latest(1)[0].ended_at, 90)
        finally:
            learner.terminate()
    runs = desk.get("/v1/learning").json()["runs"]
    assert runs[0]["id"] == asked and [run["status"] for run in runs] == ["too little signal", "failed", "promoted"]
    assert "such as 90s" in oncue(project.home, "learn", "--every", "often", expect=1).stderr


@pytest.fixture
def prompted(first, tmp_path, judge):
    def script(lines):
        wanted = [tool for tool, texts in NEEDS.items() if len(lines) < 4 and lines[0].get("text") in texts]
        return {"actions": [{"tool": tool, "status": "ready"} for tool in wanted if "call" not in lines[1]]}

    judge.script, folder = (
        script,
        shutil.copytree(first, tmp_path / "prompted", ignore=shutil.ignore_patterns(".oncue")),
    )
    with (folder / "oncue.yaml").open("a") as settings:
        settings.write(f"prompted: {{base_url: '{judge.settings.base_url}', model: m, form: direct}}\n")
    with open_desk(folder, policy=lambda: None) as desk:
        yield desk


def test_a_first_adapter_that_is_worse_does_not_replace_the_prompted_policy(prompted):
    project = prompted.runtime.project
    project.settings.learn.max_minutes = 1e-6
    project.settings.learn.grpo.epochs = 0
    work(prompted, transcripts(0, 60))
    ended = job.learn(project, quietly)
    assert ended.status == "rejected" and "the prompted policy's" in ended.reason and not project.adapters.active()
    for imported_calls, passes in ((19, False), (20, True)):
        alone = gate.Judgement(True, "", {"calls": imported_calls})
        assert gate.beside_prompted(project, alone, [], np.zeros((0, 2, 1, 3)), "direct", quietly).passed == passes


def test_the_prompted_policys_traffic_trains_the_first_adapter_which_can_be_rolled_back(prompted):
    desk = prompted
    work(desk, transcripts(0, 3))
    project = desk.runtime.project
    assert job.learn(project, pytest.fail).status == "too little signal"
    work(desk, transcripts(3, 60))
    ended = job.learn(project, quietly)
    assert ended.status == "promoted" and ended.data["fates"]["approved"] > 40
    assert scores(project, ended.version)["tool"]["f1"] > 0.9 and ended.gate["prompted"]["tool_f1"] > 0.9
    eventually(lambda: desk.get("/readyz").json()["policy"] == ended.version)
    desk.post("/v1/adapters/rollback").raise_for_status()
    assert (
        desk.post("/v1/conversations/c/messages", json={"messages": [shop.user("hi")]}).json()["policy"]
        == "prompted:direct:m"
    )


def test_a_tool_that_only_ever_ran_unasked_is_not_lost_to_a_new_adapter(prompted, monkeypatch):
    desk, project = prompted, prompted.runtime.project
    desk.runtime.toolbox._rules["call_manager"] = project.settings.rules["call_manager"] = Rule(mode="auto")

    def serve(number):
        path, messages = f"/v1/conversations/m{number}", conversation(number)["messages"]
        (card,) = desk.post(f"{path}/messages", json={"messages": messages[:1]}).json()["actions"]
        if card["tool"] != "call_manager":
            desk.post(f"{path}/actions/{card['id']}/approve", json={"revision": 1}).raise_for_status()
        desk.post(f"{path}/messages", json={"messages": [shop.result() | {"tool_call_id": card["id"]}, *messages[3:]]})
        desk.post(f"{path}/outcome", json={"score": 1}).raise_for_status()

    for number in range(90):
        serve(number)
    ended = job.learn(project, quietly)
    assert (ended.status, ended.data["untaught"]) == ("promoted", ["call_manager"])
    eventually(lambda: desk.get("/readyz").json()["policy"] == ended.version)
    assert desk.say(shop.user("Get me a manager"))["tool"] == "call_manager"

    project.settings.prompted, cases = None, Experience(project).cases("train")
    found = gate.on_logs(project, cases, ended.version, None, quietly)
    assert not found.passed and "stop calling call_manager" in found.reason
    keen = publish_variant(project, project.adapters.folder(ended.version), calibration=Calibration(shifts=(0, 0, 50)))
    monkeypatch.setattr("oncue.agent.policy.CALLED_OFF", 2)  # the tiny model hears call-offs everywhere
    assert "dropped" not in gate.on_logs(project, cases, keen, None, quietly).figures
    project.settings.rules["call_manager"] = Rule()
    assert gate.on_logs(project, cases, ended.version, None, quietly).passed
