import pytest

from tests.crm import ask
from tests.desk import PATH, Desk
from tests.processes import oncue
from tests.shop import user

CALLS = {
    "post": ("POST", f"{PATH}/messages", {"messages": []}),
    "context": ("POST", f"{PATH}/messages", {"messages": [], "context": {"a": 1}}),
    "read": ("GET", PATH, None),
    "outcome": ("POST", f"{PATH}/outcome", {"score": 1}),
    "approve": ("POST", f"{PATH}/actions/ACTION/approve", {"revision": 9}),
    "settle": ("POST", f"{PATH}/actions/ACTION/settle", {"status": "done"}),
    "reject": ("POST", f"{PATH}/actions/ACTION/reject", {}),
    "metrics": ("GET", "/metrics", None),
    "pause": ("PUT", "/v1/automation", {"paused": False}),
    "timeline": ("GET", f"{PATH}/timeline", None),
    "windows": ("PUT", f"{PATH}/windows", {"turns": 1, "windows": []}),
    "undo": ("POST", f"{PATH}/actions/ACTION/undo", None),
    "figures": ("GET", "/v1/tools/figures", None),
    "learning": ("GET", "/v1/learning", None),
    "learn": ("POST", "/v1/learning/runs", None),
    "rollback": ("POST", "/v1/adapters/rollback", None),
    "erase": ("DELETE", PATH, None),
}
OVERVIEW = "timeline", "figures", "learning"


@pytest.mark.parametrize(
    ("role", "allowed"),
    [
        ("chat", set()),
        ("backend", {"post", "context", "read", "outcome", "reject", "metrics", "erase", *OVERVIEW}),
        ("approve", {"read", "outcome", "approve", "settle", "reject", "windows", "undo", *OVERVIEW}),
        ("metrics", {"metrics"}),
        ("admin", set(CALLS)),
    ],
)
def test_what_each_role_may_do_to_someone_elses_conversation(start, role, allowed):
    desk = start()
    action = desk.say(ask("verify"))["id"]
    other = desk.with_key("other", role)
    listed = other.get("/v1/inbox").json()["ready"] + other.get("/v1/conversations").json()["conversations"]
    assert len(listed) == 2 * ("read" in allowed)
    answers = {
        name: other.request(verb, path.replace("ACTION", action), json=body).status_code
        for name, (verb, path, body) in CALLS.items()
    }
    assert {name for name, status in answers.items() if status not in (403, 404)} == allowed


def test_a_chat_key_sees_its_own_conversation_without_the_context(start):
    desk = start()
    chat = desk.with_key("widget", "chat")
    action = chat.say(ask("verify"))
    desk.say(context={"risk": "high"})
    assert chat.get(PATH).json()["context"] is None
    assert chat.act("approve", action).status_code == 403
    assert desk.with_key("rival", "chat").get(f"{PATH}/events").status_code == 404
    assert desk.with_key("kim", "approve").act("approve", action).json()["actions"][0]["approved_by"] == "kim"


def test_a_key_works_until_it_is_revoked_and_its_name_is_never_reused(start, tmp_path):
    port = start().base_url.port
    desk = Desk(port, oncue(tmp_path, "keys", "create", "site", "--role", "backend").stdout.strip())
    assert desk.get("/metrics").status_code == 200
    oncue(tmp_path, "keys", "revoke", "site")
    assert desk.get("/metrics").status_code == 401
    assert oncue(tmp_path, "keys", "list").stdout.split()[-3:] == ["site", "backend", "revoked"]
    assert "taken" in oncue(tmp_path, "keys", "create", "site", "--role", "chat", expect=1).stderr


def test_a_chat_key_never_sees_an_argument_that_is_bound_from_the_context(start):
    desk = start(rules={"refund": {"bind": {"customer": "who"}}})
    (widget := desk.with_key("widget", "chat")).say(user("hi"))
    desk.say(context={"who": "internal-991"})
    assert widget.say(ask("refund", order="1"))["arguments"] == {"order": "1"}
    for reader, sees in ((widget, False), (desk, True)):
        with reader.sse(f"{PATH}/events") as events:
            streamed = next(event.data for event in events if event.event == "action")
        shown = [streamed, reader.get(PATH).text, reader.get("/v1/inbox").text]
        assert [("refund" in text, "internal-991" in text) for text in shown] == [(True, sees)] * 3


def test_a_binding_that_is_dropped_leaves_its_old_values_hidden(start):
    desk = start(rules={"refund": {"bind": {"customer": "who"}}})
    (widget := desk.with_key("widget", "chat")).say(user("hi"))
    desk.say(ask("refund", order="1"), context={"who": "internal-991"})
    desk.runtime.toolbox.rule("refund").bind.clear()
    assert [card["arguments"] for card in widget.get("/v1/inbox").json()["ready"]] == [{"order": "1"}]


def test_only_staff_read_why_an_action_was_rejected(start):
    action = (widget := (desk := start()).with_key("widget", "chat")).say(ask("refund", order="1"))
    desk.act("reject", action, reason="It may be fraud").raise_for_status()
    assert [reader.get(PATH).json()["actions"][0]["note"] for reader in (desk, widget)] == ["It may be fraud", None]
