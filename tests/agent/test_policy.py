"""What the policy makes of the model's answers, seen through the HTTP API."""

import pytest

from oncue.learner.lessons.second_thoughts import _RETRACTIONS
from tests.shop import agent, call, result, user

ASKED = user("Refund 80 on order 1182")


@pytest.fixture
def refund(engine, post):
    engine.believe("refund", order_id="1182", amount="80")
    (action,) = post(ASKED)["actions"]
    return action


@pytest.fixture
def act(client, refund):
    return lambda verb, **body: client.post(f"/v1/conversations/c/actions/{refund['id']}/{verb}", json=body)


def statuses(state):
    return [action["status"] for action in state["actions"]]


def test_a_ready_action_has_typed_arguments_and_their_sources(refund):
    assert (refund["status"], refund["revision"], refund["missing"]) == ("ready", 1, [])
    assert refund["arguments"] == {"order_id": "1182", "amount": 80}
    assert refund["sources"]["order_id"] == {"kind": "message", "message": 0, "derived": False, "words": "1182"}
    assert refund["confidence"] == pytest.approx(0.982, abs=0.001)


@pytest.mark.parametrize("order", ["12345", "?", None], ids=["invented", "not given", "cut at the limit"])
def test_an_unsupported_identifier_keeps_the_action_pending(engine, post, order):
    engine.believe("refund", order_id=order, amount="80")
    (action,) = post(user("Refund 80 on my order"))["actions"]
    assert (action["status"], action["missing"], action["arguments"]) == ("pending", ["order_id"], {"amount": 80})


RAIN = "It has rained here all week. " * 9


@pytest.mark.parametrize(
    ("texts", "order", "kept"),
    [
        ([RAIN], "1182", True),
        ([RAIN, "No rush"], "1182", True),
        ([f"{RAIN} Please note that it leaks."], "1182", True),
        ([RAIN, "No, don't include that"], "1182", False),
        ([f"{RAIN} Leave the note out."], "1182", False),
        ([RAIN, "Sorry, 1128"], "1128", False),
        (["Sin la nota"], "1182", False),
        ([RAIN, "Don't worry, thanks anyway"], "1182", True),
        *(
            ([RAIN, text], "1182", True)
            for text in ("Thanks, that's all", "Thanks for all your help", "Any news?", "I don't need a receipt")
        ),
        ([RAIN, "Don't put leaks"], "1182", False),
        *(([RAIN, text.format(name="note")], "1182", False) for text in _RETRACTIONS),
    ],
)
def test_an_optional_value_does_not_vanish_in_a_long_aside(engine, post, texts, order, kept):
    engine.believe("refund", order_id="1182", amount="80", note="leaks")
    post(user("Refund 80 on order 1182, it leaks"))
    engine.believe("refund", order_id=order, amount="80")
    (action,) = [post(user(text)) for text in texts][-1]["actions"]
    assert ("note" in action["arguments"]) == kept


def test_a_value_outside_the_schema_is_missing(engine, post):
    engine.believe("refund", order_id="1182", amount="900")
    assert post(user("Refund 900 on order 1182"))["actions"][0]["missing"] == ["amount"]


def test_a_pending_action_becomes_ready_under_the_same_id(engine, post, client):
    engine.believe("refund", "coming", order_id="1182", amount="80")
    (pending,) = post(ASKED)["actions"]
    assert (pending["status"], pending["waits_for"]) == ("pending", "cue")
    assert client.post(f"/v1/conversations/c/actions/{pending['id']}/approve", json={"revision": 1}).status_code == 409
    engine.believe("refund", order_id="1182", amount="80")
    assert [(a["id"], a["status"]) for a in post(agent("One moment"))["actions"]] == [(pending["id"], "ready")]


def test_a_correction_raises_the_revision_and_the_old_card_gets_409(engine, post, act):
    engine.believe("refund", order_id="1128", amount="80")
    (action,) = post(user("sorry, 1128"))["actions"]
    assert (action["arguments"]["order_id"], action["revision"]) == ("1128", 2)
    assert act("approve", revision=1).status_code == 409
    assert statuses(act("approve", revision=2).json()) == ["running"]
    assert act("approve", revision=2).status_code == 409


@pytest.mark.parametrize("after", [[], [agent("Okay")]])
def test_a_call_off_dismisses_the_action_and_it_stays_away(engine, post, act, after):
    engine.believe("refund", "faint", withdraw=True, order_id="1182", amount="80")
    assert post(user("never mind"), *after)["actions"][0]["reason"] == "withdrawn"
    assert act("approve", revision=1).status_code == 409
    engine.believe("refund", order_id="1182", amount="80")
    assert statuses(post(agent("Anything else?"))) == ["dismissed"]
    assert statuses(post(user("Go ahead after all"))) == ["dismissed", "ready"]


def test_a_suggestion_stands_through_a_dip_until_it_is_stale(engine, post, refund):
    engine.believe("refund", "faint", order_id="1182", amount="80")
    assert [statuses(post(agent("Hm"))) for _ in range(4)] == [["ready"]] * 3 + [["dismissed"]]


def test_a_rejected_call_is_not_proposed_again(post, act):
    assert act("reject", reason="no").json()["actions"][0]["note"] == "no"
    assert statuses(post(user("well?"))) == ["dismissed"]


def test_neither_an_edited_amount_nor_the_original_comes_back(engine, post, act, refund):
    (edited,) = act("approve", revision=1, arguments={"order_id": "1182", "amount": 40}).json()["actions"]
    assert (edited["revision"], edited["sources"]["amount"]["kind"]) == (2, "edit")
    assert statuses(post(result("paid", id=refund["id"]), user("thanks"))) == ["done"]
    engine.believe("refund", order_id="1182", amount="40")
    assert statuses(post(user("bye"))) == ["done"]


@pytest.mark.parametrize("edit", [{"amount": 501}, {"amount": "40"}, {"noet": "x"}])
def test_an_edit_that_breaks_the_schema_is_refused(act, refund, edit):
    assert act("approve", revision=1, arguments=refund["arguments"] | edit).status_code == 422
    assert act("approve", revision=1).status_code == 200


def test_a_failed_write_may_be_proposed_again(post, refund):
    state = post(call("refund", **refund["arguments"]), result("timeout", is_error=True))
    assert statuses(state) == ["failed", "ready"]


@pytest.mark.parametrize("engine_fails", [False, True])
def test_a_call_off_is_heard_although_more_messages_came_before_a_decision(
    engine, post, refund, renderer, engine_fails
):
    async def read(conversation, tokens, forms=(), plain=engine.read):
        engine.withdraw = renderer.decode(tokens).endswith("never mind\n")
        return await plain(conversation, tokens, forms)

    engine.read, messages = read, [user("never mind"), user("thanks")]
    if engine_fails:
        engine.error = MemoryError()
        post(messages.pop(0))
        engine.error = None
    assert post(*messages)["actions"][0]["reason"] == "withdrawn"
