"""Agent mode, through the official OpenAI client."""

import json
import re

import openai
import pytest

from tests.crm import ask, running_crm
from tests.shop import result, user

REFUND = ask("refund", order="1182", amount=80)
CONSENT = {"refund": {"consent": True}}
CLIENT_TOOLS = [{"type": "function", "function": {"name": "refund"}}]


class Chat:
    def __init__(self, desk, stream=False, **options):
        key = desk.headers["Authorization"].split()[1]
        self.client = openai.OpenAI(base_url=str(desk.base_url.join("/v1")), api_key=key, max_retries=0)
        self.history, self.stream, self.options = [{"role": "system", "content": "Be kind."}], stream, options

    def say(self, *messages):
        self.history += messages
        request = {"model": "oncue", "messages": self.history, **self.options}
        if self.stream:
            with self.client.chat.completions.stream(**request) as stream:
                message = stream.get_final_completion().choices[0].message
        else:
            message = self.client.chat.completions.create(**request).choices[0].message
        self.history.append(message.model_dump(exclude_none=True))
        message.content = re.sub(r"\s*\(ref \w+\)$", "", message.content or "")
        return message


@pytest.mark.parametrize("stream", [False, True])
def test_a_refund_from_first_message_to_result(start, crm, stream):
    chat = Chat(start(rules=CONSENT).with_key("widget", "chat"), stream)
    assert chat.say(ask("refund")).content.startswith('For "refund", please tell me the order.')
    assert chat.say(REFUND).content == 'Shall I go ahead with "refund" (order "1182", amount 80)?'
    assert chat.say(user("Yes, please")).content == '"refund" is done: ok: True.'
    assert chat.say(user("yes")).content == "How can I help?"
    assert crm.bodies() == [{"order": "1182", "amount": 80}]


@pytest.mark.parametrize(("rules", "answer"), [({}, "yes"), (CONSENT, "yes, but 40"), (CONSENT, "no thanks")])
def test_only_an_allowed_plain_yes_approves(start, crm, rules, answer):
    chat = Chat(start(rules=rules))
    chat.say(REFUND)
    chat.say(user(answer))
    assert not crm.received


def test_a_yes_to_a_question_that_oncue_did_not_put_approves_nothing(start, crm):
    chat = Chat(start(rules=CONSENT))
    chat.say(user("hi"))
    chat.say(REFUND)
    chat.history[-1]["content"] = "Do you like cake?"
    chat.say(user("yes"))
    assert not crm.received


def test_two_users_with_the_same_words_are_never_mixed(start, crm):
    desk = start(rules=CONSENT)
    one, other = Chat(desk), Chat(desk)
    for chat in (one, other):
        chat.say(REFUND)
    assert "done" in one.say(user("yes")).content
    assert other.say(user("what?")).content.startswith("Shall I")


def test_a_regenerated_turn_repeats_the_report_and_not_the_write(start, crm):
    chat = Chat(start(rules=CONSENT))
    chat.say(REFUND)
    first = chat.say(user("yes")).content
    del chat.history[-1]
    assert chat.say().content == first
    del chat.history[-2:]
    chat.say(user("Yes!"))
    assert len(crm.received) == 1


def test_an_edited_turn_replaces_what_was_said(start, crm):
    desk = start(rules=CONSENT)
    chat = Chat(desk, extra_headers={"X-Conversation-Id": "c"})
    chat.say(REFUND)
    del chat.history[1:]
    chat.say(edited := ask("refund", order="1128"))
    chat.say(user("yes"))
    assert desk.statuses() == ["dismissed", "done"] and crm.bodies() == [{"order": "1128"}]
    assert desk.get("/v1/conversations/c").json()["messages"][0] == edited


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_runs_tools_gets_a_call_only_once_it_is_approved_and_only_once(start, stream):
    chat = Chat(start(source={"base_url": None}, rules=CONSENT), stream, tools=CLIENT_TOOLS)
    assert not chat.say(REFUND).tool_calls
    (call,) = chat.say(user("yes")).tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("refund", {"order": "1182", "amount": 80})
    assert chat.say(result("Paid", id=call.id)).content == '"refund" is done: Paid.'
    del chat.history[-3:]
    assert not chat.say().tool_calls


def test_a_chat_model_writes_the_reply_and_plain_sentences_stand_in_when_it_fails(start):
    with running_crm() as model:
        chunks = [json.dumps({"choices": [{"delta": {"content": text}}]}) for text in ("Happy ", "to.")]
        model.answer = "".join(f"data: {chunk}\n\n" for chunk in [*chunks, "[DONE]"]).encode()
        desk = start(rules=CONSENT, replies={"base_url": model.url, "model": "m"})
        chat = Chat(desk, stream=True, extra_headers={"X-Conversation-Id": "c"})
        assert chat.say(REFUND).content.startswith("Happy to.\n\nShall I go ahead")
        assert '"status": "ready"' in model.bodies()[0]["messages"][0]["content"]
        model.status = 500
        assert "is done" in chat.say(user("yes")).content


def test_errors_come_in_openais_form(start):
    chat = Chat(start().with_key("widget", "chat"), extra_body={"context": {"customer": "u7"}})
    with pytest.raises(openai.PermissionDeniedError) as refused:
        chat.say(user("hi"))
    assert "backend role" in refused.value.body["message"]


@pytest.mark.parametrize("options", [{}, {"extra_headers": {"X-Conversation-Id": "c"}}])
def test_a_client_may_trim_its_history(start, crm, options):
    chat = Chat(start(rules=CONSENT), **options)
    for message in (user("hi"), user("hm"), REFUND, user("yes"), REFUND, user("yes")):
        del chat.history[:-2]
        reply = chat.say(message)
    assert reply.content == "How can I help?" and len(crm.received) == 1


@pytest.mark.parametrize(("message", "handed"), [(user("Any news?"), True), (ask("refund", order="1128"), False)])
def test_an_operators_approval_is_handed_out_unless_the_user_has_corrected_it(start, message, handed):
    desk = start(source={"base_url": None})
    chat = Chat(desk, tools=CLIENT_TOOLS, extra_headers={"X-Conversation-Id": "c"})
    chat.say(REFUND)
    desk.act("approve", desk.actions()[0])
    assert bool(chat.say(message).tool_calls) == handed
    assert desk.statuses() == (["running"] if handed else ["failed", "ready"])


def test_a_call_that_was_handed_out_and_lost_is_unknown(start):
    chat = Chat(
        start(source={"base_url": None}, rules={"refund": {"mode": "auto"}}),
        tools=CLIENT_TOOLS,
        extra_headers={"X-Conversation-Id": "c"},
    )
    assert chat.say(REFUND).tool_calls
    del chat.history[-1]
    again = chat.say()
    assert not again.tool_calls and "cannot tell" in again.content


def test_shadow_mode_does_not_talk(start):
    with pytest.raises(openai.ConflictError):
        Chat(start(shadow=True)).say(REFUND)


def test_the_reference_never_reaches_the_policy(start):
    desk = start(rules=CONSENT)
    history = [REFUND]
    for answer in ("hm", "yes"):
        reply = desk.post("/v1/chat/completions", json={"messages": history})
        history += [reply.json()["choices"][0]["message"], user(answer)]
    stored = desk.get(f"/v1/conversations/{reply.headers['X-Conversation-Id']}").json()["messages"]
    assert "(ref " in history[1]["content"] and len(stored) == 4
    assert stored[1]["content"] == 'Shall I go ahead with "refund" (order "1182", amount 80)?'
