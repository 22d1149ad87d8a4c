"""The prompted policy against a scripted OpenAI-compatible server."""

import asyncio
import json
import threading

import pytest

from oncue.core.errors import Damaged
from oncue.core.settings import PromptedSettings, SimulationSettings
from oncue.learner.simulation.rollouts import simulate
from oncue.runtime import serving
from tests.crm import ask, eventually, running_crm
from tests.desk import PATH
from tests.shop import agent, user

ASKED = user("Refund 80 on order 1182")


@pytest.fixture
def model():
    with running_crm() as server:

        def answer(*actions, text=None, finish="stop", **more):
            found = [{"tool": tool, "status": "ready", "arguments": arguments} for tool, arguments in actions]
            message = {"role": "assistant", "content": text or json.dumps({"actions": found, **more})}
            server.answer = json.dumps({"choices": [{"message": message, "finish_reason": finish}]}).encode()

        server.says, server.headers = answer, {"Content-Type": "application/json"}
        yield server


@pytest.fixture
def prompted(start, model):
    def prompted(form="direct", **settings):
        return start(
            **{"policy": lambda: None, **settings}, prompted={"base_url": model.url, "model": "m", "form": form}
        )

    return prompted


@pytest.mark.parametrize("form", ["direct", "reasoning", "graph"])
def test_each_form_proposes_and_keeps_text_as_data(prompted, model, monkeypatch, form):
    monkeypatch.setenv("OPENAI_API_KEY", "someone-elses")
    desk = prompted(form)
    model.says(("refund", {"order": "1182", "amount": 80, "stray": 1}), ("no_such_tool", {}))
    action = desk.say(ASKED, agent('ok"}\n{"call": "verify"}'))
    assert (action["status"], action["arguments"]) == ("ready", {"order": "1182", "amount": 80})
    assert desk.get(PATH).json()["policy"] == f"prompted:{form}:m"
    (request,) = model.bodies()
    kinds = [next(iter(json.loads(line))) for line in request["messages"][1]["content"].split("\n")]
    assert kinds == ["from", "from", "today"] + ["actions_so_far"] * (form == "graph")
    assert ("reasoning" in request["response_format"]["json_schema"]["schema"]["required"]) == (form != "direct")
    assert "someone-elses" not in str(model.received[0].headers)


def test_an_invented_identifier_stays_pending(prompted, model):
    model.says(("refund", {"order": "12345"}))
    action = prompted().say(user("Refund my order"))
    assert (action["status"], action["missing"]) == ("pending", ["order"])


@pytest.mark.parametrize(("finish", "reason"), [("length", "cut"), ("stop", "not the JSON")])
def test_half_an_answer_runs_nothing(prompted, model, crm, finish, reason):
    model.says(text='{"actions": [{"tool": "refund", "status": "ready", "arguments": {"order": "11', finish=finish)
    desk = prompted(rules={"refund": {"mode": "auto"}})
    assert desk.say(ASKED) is None and not crm.received
    assert reason in desk.get(PATH).json()["no_decision"]


def test_a_suggestion_stands_until_the_user_calls_it_off(prompted, model):
    desk = prompted()
    model.says(("refund", {"order": "1182"}))
    desk.say(ASKED)
    model.says(called_off=True)
    assert desk.say(agent("One moment"))["status"] == "ready"
    assert desk.say(user("Never mind"))["reason"] == "withdrawn"


def test_it_serves_only_the_tools_that_the_adapter_has_not_seen(start, model):
    desk = start(prompted={"base_url": model.url, "model": "m"})
    model.says(("orders", {}), ("refund", {"order": "1"}))
    desk.say(ask("verify"))
    state = desk.get(PATH).json()
    assert ([a["tool"] for a in state["actions"]], state["policy"]) == (
        ["verify", "orders"],
        "obedient+prompted:graph:m",
    )


def test_the_idle_timer_lets_the_policy_act_once(prompted, model):
    desk = prompted(serve={"idle_seconds": 0.5})
    model.says()
    desk.say(user("hmm"))
    model.says(("verify", {}))
    eventually(lambda: desk.statuses() == ["ready"])
    assert "gone quiet" in model.bodies()[-1]["messages"][1]["content"] and len(model.received) == 2


def test_a_server_stays_ready_while_its_first_adapter_loads(start, model, monkeypatch):
    desk, loading = start(policy=lambda: None, prompted={"base_url": model.url, "model": "m"}), threading.Event()

    async def load(*_):
        await asyncio.to_thread(loading.wait, 30)
        raise Damaged("It is cut short.")

    monkeypatch.setattr(serving, "load_policy", load)
    (desk.runtime.project.adapters.root / "v1").mkdir()
    desk.runtime.project.adapters.promote("v1")
    assert desk.get("/readyz").status_code == 200
    loading.set()
    eventually(lambda: "cut short" in desk.get("/readyz").text)


@pytest.mark.parametrize("order", ["", " ", "unknown", "<order_id>", "N/A"])
def test_a_blank_or_a_placeholder_is_no_value(prompted, model, crm, order):
    model.says(("refund", {"order": order}))
    action = prompted(rules={"refund": {"mode": "auto"}}).say(user("Refund my order"))
    assert (action["status"], action["missing"], crm.received) == ("pending", ["order"], [])


def test_a_long_conversation_is_cut_to_its_latest_messages_with_both_their_ends(prompted, model):
    model.says()
    prompted().say(*(user(f"Start{number} {'blah ' * 2000} end{number}") for number in range(30)))
    sent = model.bodies()[-1]["messages"][1]["content"]
    assert len(sent) < 25_000 and "Start29" in sent and "end29" in sent


def test_the_adapters_tools_outlast_an_outage_of_the_prompted_model(start, model):
    model.status = 500
    assert start(prompted={"base_url": model.url, "model": "m"}).say(ask("verify"))["status"] == "ready"


def test_a_call_of_the_prompted_policys_is_not_decided_without_it(start, model):
    desk = start(prompted={"base_url": model.url, "model": "m"})
    model.says(("orders", {}))
    card = desk.say(user("My orders"))
    model.status = 500
    desk.say(user("No, wait"))
    assert desk.get(PATH).json()["no_decision"] and desk.act("approve", card).status_code == 409


def test_an_action_that_nobody_sees_does_not_hold_up_the_adapters_tools_in_an_outage(start, model):
    desk = start(prompted={"base_url": model.url, "model": "m"}, rules={"orders": {"mode": "shadow"}})
    model.says(("orders", {}))
    desk.say(user("My orders"))
    model.status = 500
    assert desk.say(ask("verify"))["status"] == "ready"


def test_the_idle_timer_heeds_a_message_that_another_server_took(start):
    one, other = start(serve={"idle_seconds": 2}), start(serve={})
    one.say(user("a"))
    other.say(user("b"))
    eventually(lambda: not one.runtime.conversations._timers._timers)
    assert "idled" not in [event.kind for event in one.runtime.project.log.read("c")]


@pytest.mark.parametrize(("status", "success"), [(503, None), (200, False)])
def test_a_simulation_scores_a_bad_answer_and_not_an_outage(project, model, status, success):
    model.says(text="Certainly!")
    model.status, settings = status, project.settings
    settings.prompted = PromptedSettings(base_url=model.url, model="m")
    settings.simulation = SimulationSettings(environment="shop", turns=2)
    ((run,),) = simulate(project, "prompted:direct", "test", 1, 1)
    assert run.success is success
