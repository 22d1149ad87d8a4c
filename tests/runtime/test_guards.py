import json

import pytest

from oncue.core.errors import InvalidInput
from oncue.core.events import Source
from oncue.learner.live.experience import Experience
from oncue.storage.project import Project
from tests.crm import Obedient, ask
from tests.desk import PATH
from tests.shop import call, result, user

REFUND = ask("refund", order="1182", amount=80)
LIMITED = {"refund": {"limits": {"amount": {"maximum": 100}}, "bind": {"customer": "customer_id"}}}


def test_a_bound_argument_comes_from_the_context_whatever_the_model_says(start):
    desk = start(rules=LIMITED)
    pending = desk.say(ask("refund", order="1182", amount=80, customer="someone else"))
    assert (pending["missing"], pending["arguments"]) == (["customer"], {"order": "1182", "amount": 80})
    ready = desk.say(context={"customer_id": "u7"})
    assert (ready["status"], ready["arguments"]["customer"]) == ("ready", "u7")
    assert ready["sources"]["customer"]["kind"] == "context"


@pytest.mark.parametrize("amount", [{"amount": 900}, {"amount": "900"}, {"amount": "9e2 EUR"}, {"amount": None}, {}])
def test_no_spelling_of_an_amount_gets_past_its_limit(start, amount):
    action = start(rules=LIMITED).say(ask("refund", order="1182", **amount), context={"customer_id": "u7"})
    assert (action["status"], action["missing"]) == ("pending", ["amount"]) and action["note"].startswith("amount: ")


def test_an_edit_must_keep_to_the_schema_the_limits_and_the_bindings(start, crm):
    desk = start(rules=LIMITED)
    action = desk.say(REFUND, context={"customer_id": "u7"})
    for edit in ({"order": 1182}, {"amount": 101}, {"customer": "u8"}):
        assert desk.act("approve", action, arguments=action["arguments"] | edit).status_code == 422
    desk.act("approve", action, arguments=action["arguments"] | {"amount": 40})
    desk.say(user("thanks"))
    assert desk.statuses() == ["done"] and crm.bodies() == [{"order": "1182", "amount": 40, "customer": "u7"}]


def test_only_a_trusted_report_satisfies_a_precondition(start):
    desk = start(rules={"refund": {"requires": ["verify"]}})
    chat = desk.with_key("widget", "chat")
    action = chat.say(REFUND, call("verify"), result())
    assert (action["status"], action["missing"], action["waits_for"]) == ("pending", ["verify"], "tools")
    assert desk.say(call("verify"), result(is_error=True))["status"] == "pending"
    assert desk.say(call("verify"), result())["status"] == "ready"


def test_a_tool_that_is_off_is_not_proposed_and_one_in_shadow_is_only_logged(start, tmp_path):
    desk = start(rules={"verify": {"mode": "off"}, "refund": {"mode": "shadow"}})
    assert desk.say(ask("verify")) is None and desk.say(REFUND) is None
    (logged,) = [event for event in desk.runtime.project.log.read("c") if event.kind == "proposed"]
    assert logged.tool == "refund"
    assert desk.act("approve", {"id": logged.action, "revision": 1}).status_code == 404


def test_expiry_counts_from_the_messages_time(start):
    desk = start(rules={"refund": {"expires_seconds": 60}})
    action = desk.say(REFUND, at="2020-01-01T10:00:00Z")
    assert desk.act("approve", action).status_code == 409
    assert desk.say(user("hm"), at="2020-01-01T10:00:59Z")["id"] == action["id"]
    assert desk.say(user("hm"))["replaces"] == action["id"]
    assert desk.actions()[0]["reason"] == "expired"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rules": {"refnud": {}}}, "did you mean 'refund'"),
        ({"rules": {"refund": {"requires": ["verfy"]}}}, "did you mean 'verify'"),
        ({"rules": {"refund": {"limits": {"amout": {"maximum": 1}}}}}, "did you mean 'amount'"),
        ({"rules": {"refund": {"limits": {"amount": {"max": 1}}}}}, "did you mean 'maximum'"),
        ({"source": {"only": ["oders"]}}, "did you mean 'orders'"),
        ({"source": {"headers": {"X": "${ONCUE_TEST_UNSET}"}}}, "ONCUE_TEST_UNSET"),
    ],
)
def test_a_setting_that_would_do_nothing_is_an_error(crm, tmp_path, settings, message):
    crm.configure(tmp_path, **settings)
    with pytest.raises(InvalidInput, match=message):
        Project(tmp_path / "oncue.yaml").catalog  # noqa: B018


def test_calls_that_no_person_chose_are_not_learned_from(start):
    desk = start(rules={"verify": {"mode": "auto"}})
    desk.act("approve", desk.say(REFUND))
    desk.post(f"{PATH}-auto/messages", json={"messages": [ask("verify")]})
    desk.with_key("widget", "chat").post(f"{PATH}-claimed/messages", json={"messages": [user("hi"), call("refund")]})
    assert [name for split in Experience(desk.runtime.project).members.values() for name in split] == ["c"]


def test_an_undone_call_satisfies_no_precondition(start, crm):
    desk = start(rules={"refund": {"requires": ["verify"]}})
    desk.act("approve", verified := desk.say(ask("verify")))
    refund = desk.say(ask("refund", order="1"))
    desk.act("undo", verified).raise_for_status()
    assert refund["status"] == "ready" and desk.act("approve", refund).status_code == 409 and len(crm.received) == 1


def test_undoing_one_of_two_calls_leaves_the_precondition_met(start):
    desk = start(rules={"verify": {"requires": ["refund"]}})
    for order in "12":
        desk.act("approve", refund := desk.say(ask("refund", order=order)))
    desk.act("undo", refund).raise_for_status()
    assert desk.say(ask("verify"))["status"] == "ready"


def test_a_repeatable_call_is_made_again_only_once_the_user_has_asked_again(start, crm):
    class Citing(Obedient):
        async def decide(self, graph, tools, exploration=None):
            decision = await super().decide(graph, tools)
            asked = max(number for number, message in enumerate(graph.messages) if message.text.startswith("["))
            decision.candidates["refund"].sources["order"] = Source(kind="message", message=asked)
            return decision

    desk = start(policy=Citing, rules={"refund": {"mode": "auto", "repeatable": True}})
    for times in (1, 2):
        desk.say(ask("refund", order="1"))
        desk.say(user("Thanks"))
        assert len(crm.received) == times


def test_a_repeatable_write_that_cites_its_own_call_is_not_offered_again(start):
    class Echoing(Obedient):
        async def decide(self, graph, tools, exploration=None):
            decision = await super().decide(graph, tools)
            decision.candidates["refund"].sources["order"] = Source(kind="message", message=None if graph.made else 0)
            return decision

    desk = start(policy=Echoing, rules={"refund": {"repeatable": True}})
    desk.act("approve", desk.say(ask("refund", order="1")))
    desk.say(user("Thanks!"))
    assert desk.statuses() == ["done"]


def test_a_repeatable_write_that_quotes_nothing_of_the_users_is_offered_again_and_not_run(start, crm):
    desk = start(rules={"verify": {"mode": "auto", "repeatable": True}})
    desk.say(ask("verify"))
    desk.say(user("The code did not arrive"))
    assert desk.statuses() == ["done", "ready"] and len(crm.received) == 1


def test_a_bound_value_is_neither_quoted_nor_undercut_by_the_body(start, tmp_path):
    schema = {"properties": {"id": {"type": "string"}, "body": {}}}
    (tmp_path / "own.json").write_text(json.dumps([{"name": "put", "parameters": schema}]))
    desk = start(tools=[{"file": "own.json"}], rules={"put": {"bind": {"id": "who"}}})
    assert "991" not in desk.say(ask("put"), context={"who": 991})["note"]
    assert desk.say(ask("put", body={"id": "eve"}), context={"who": "ann"})["missing"] == ["body"]
    for body in ({"id": None}, [{"id": "ann"}, {"id": "eve"}]):
        assert desk.say(ask("put", body=body))["missing"] == ["body"]
    action = desk.say(ask("put", body={"id": "ann"}))
    assert desk.act("approve", action, arguments={"id": "ann", "body": {"id": "eve"}}).status_code == 422
    assert desk.act("approve", action).is_success
