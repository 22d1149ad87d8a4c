"""Agent mode, through the official OpenAI client."""

import json
import re

import openai
import pytest

from oncue.agent.decision import Candidate, Decision
from oncue.core.events import Decided
from tests.crm import Obedient, ask, running_crm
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


def test_a_corrected_reaction_does_not_pass_to_a_turn_that_the_user_has_edited(start):
    chat = Chat(desk := start(), extra_headers={"X-Conversation-Id": "c"})
    for text in ("Hello", "Well", "That is wrong"):
        chat.say(user(text))
    for segment in (0, 1):
        desk.put(f"/v1/conversations/c/reactions/{segment}", json={"kind": "challenges"}).raise_for_status()
    del chat.history[-2:]
    chat.say(user("Thank you"))
    segments = desk.get("/v1/conversations/c/timeline").json()["segments"]
    assert [segment["corrected"] for segment in segments] == [True, False, False]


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


def test_a_client_may_keep_its_opening_and_drop_what_followed(start, crm):
    chat = Chat(desk := start(rules=CONSENT), extra_headers={"X-Conversation-Id": "c"})
    for message in (user("hi"), user("hm"), user("so"), REFUND, user("yes")):
        del chat.history[2:-2]
        chat.say(message)
    assert len(crm.received) == 1 and len(desk.get("/v1/conversations/c").json()["messages"]) == 10
    del chat.history[1:]
    with pytest.raises(openai.UnprocessableEntityError, match="nothing but instructions"):
        chat.say()


def test_an_approval_does_not_outlive_the_request_that_the_user_edits_away(start):
    desk = start(source={"base_url": None})
    chat = Chat(desk, tools=CLIENT_TOOLS, extra_headers={"X-Conversation-Id": "c"})
    chat.say(REFUND)
    desk.act("approve", desk.actions()[0])
    del chat.history[1:]
    assert not chat.say(user("What are your hours?")).tool_calls and desk.statuses() == ["failed"]


def test_a_call_that_failed_at_the_client_is_offered_again_but_not_run_unasked(start):
    desk = start(source={"base_url": None}, rules={"refund": {"mode": "auto"}})
    chat = Chat(desk.with_key("widget", "chat"), tools=CLIENT_TOOLS, extra_headers={"X-Conversation-Id": "c"})
    (call,) = chat.say(REFUND).tool_calls
    assert not chat.say(result("Down", id=call.id) | {"is_error": True}).tool_calls
    assert desk.statuses() == ["failed", "ready"]


def test_a_call_that_was_handed_out_and_never_answered_can_be_settled(start):
    desk = start(source={"base_url": None}, rules={"refund": {"mode": "auto"}})
    Chat(desk, tools=CLIENT_TOOLS, extra_headers={"X-Conversation-Id": "c"}).say(REFUND)
    assert desk.act("settle", desk.actions()[0], status="done").json()["actions"][0]["status"] == "done"


def test_a_call_that_a_lookup_leads_to_is_handed_out_in_the_same_reply(start, crm, tmp_path):
    class InTurn(Obedient):
        async def decide(self, graph, tools, exploration=None):
            tool = "show" if graph.completed else "verify"
            return Decision(Decided(policy=self.version), {tool: Candidate(True)})

    (tmp_path / "own.json").write_text('[{"name": "show"}]')
    tools = [{"openapi": "crm.json", "base_url": crm.url}, {"file": "own.json"}]
    desk = start(policy=InTurn, tools=tools, rules={tool: {"mode": "auto"} for tool in ("verify", "show")})
    chat = Chat(desk, tools=[{"type": "function", "function": {"name": "show"}}])
    assert [call.function.name for call in chat.say(user("hi")).tool_calls] == ["show"]


def test_the_user_hears_what_a_complete_action_waits_for(start):
    class Hesitant(Obedient):
        async def decide(self, graph, tools, exploration=None):
            return Decision(Decided(policy=self.version), {"verify": Candidate(False)})

    waiting = Chat(start(rules={"refund": {"requires": ["verify"]}}))
    assert waiting.say(REFUND).content == 'Before "refund", I need to do "verify".'
    assert Chat(start(policy=Hesitant)).say(user("hi")).content == 'Would you like me to do "verify"?'


PATH, NAMED = "/v1/conversations/c", {"extra_headers": {"X-Conversation-Id": "c"}}
WAITING = '"refund" is waiting for approval.'


@pytest.mark.parametrize("no", ["No, thanks", "No, cancel that", "Never mind", "No, don't go ahead"])
def test_after_a_plain_no_an_ok_approves_nothing(start, crm, no):
    chat = Chat(start(rules=CONSENT))
    chat.say(REFUND)
    assert chat.say(user(no)).content == 'I will not go ahead with "refund".'
    chat.say(user("ok thanks"))
    assert crm.bodies() == []


def test_a_note_from_the_backend_takes_nothing_back(start):
    chat, note = Chat(desk := start(), **NAMED), {"role": "system", "content": "Identity checked by phone"}
    chat.say(REFUND)
    action = desk.say(note)
    assert chat.say(user("Any news?")).content == WAITING
    assert note in desk.get(PATH).json()["messages"] and desk.act("approve", action).status_code == 200


def test_the_user_hears_how_a_waiting_action_stands(start):
    chat = Chat(desk := start(), **NAMED)
    assert chat.say(REFUND).content == chat.say(ask("refund", order="1182", amount=40)).content == WAITING
    desk.act("reject", desk.get(PATH).json()["actions"][-1], cause="too_early").raise_for_status()
    assert chat.say(user("Any news?")).content == WAITING
    desk.act("approve", action := desk.get(PATH).json()["actions"][-1]).raise_for_status()
    assert "is done" in chat.say(user("And now?")).content
    desk.post(f"{PATH}/actions/{action['id']}/undo").raise_for_status()
    assert chat.say(user("Thanks")).content == '"refund" has been undone.'


def test_the_user_hears_that_a_waiting_action_has_lapsed(start):
    class Fickle(Obedient):
        async def decide(self, graph, tools, exploration=None):
            return await super().decide(graph, tools) if graph.spoken == 1 else Decision(Decided(policy="fickle"))

    chat = Chat(start(policy=Fickle))
    chat.say(REFUND)
    assert chat.say(user("Nice weather")).content == 'I will not go ahead with "refund".'


def test_a_value_over_a_limit_is_not_asked_for_as_if_unheard(start):
    chat = Chat(start(rules={"refund": {"limits": {"amount": {"maximum": 50}}}}))
    assert chat.say(ask("refund", order="1182")).content == 'For "refund", please tell me the amount.'
    assert chat.say(REFUND).content.startswith("Sorry, I cannot accept that amount. For")


def test_a_retry_with_a_gap_in_its_history_takes_back_only_the_lost_reply(start):
    chat = Chat(desk := start(), **NAMED)
    for message in (user("Hello"), user("It came broken"), REFUND, user("Thanks")):
        chat.say(message)
    trimmed = chat.history[:3] + chat.history[-2:]
    for _ in range(2):
        chat.history = list(trimmed)
        chat.say(user("Any news?"))
        assert len(desk.get(PATH).json()["messages"]) == 10 and desk.statuses() == ["ready"]
