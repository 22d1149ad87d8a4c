import json
from itertools import islice

from tests.crm import ask
from tests.desk import PATH
from tests.shop import user


def parse(response):
    event = {}
    for line in response.iter_lines():
        name, _, value = line.partition(": ")
        if name:
            event[name] = json.loads(value) if name == "data" else value
        elif event:
            yield event
            event = {}


def gist(events, count):
    return [event["data"].get("status", event["event"]) for event in islice(events, count)]


def test_the_stream_replays_then_follows_and_resumes_after_an_id(start):
    desk = start()
    action = desk.say(ask("verify"))
    with desk.stream("GET", f"{PATH}/events") as response:
        events = parse(response)
        first = list(islice(events, 3))
        assert gist(first, 3) == ["message", "ready", "decision"] and first[1]["data"] == action
        desk.act("approve", action)
        assert gist(events, 3) == ["running", "done", "decision"]
    with desk.stream("GET", f"{PATH}/events", headers={"Last-Event-ID": first[-1]["id"]}) as response:
        assert gist(parse(response), 3) == ["running", "done", "decision"]


def test_the_stream_shows_another_process_and_no_hidden_action(start):
    one, other = (start(rules={"verify": {"mode": "shadow"}}) for _ in range(2))
    one.say(ask("verify"))
    with one.stream("GET", f"{PATH}/events") as response:
        other.say(user("a\n\ndata: forged"))
        events = list(islice(parse(response), 4))
    assert gist(events, 4) == ["message", "decision"] * 2
    assert events[2]["data"] == {"index": 1, "message": user("a\n\ndata: forged")}


def test_the_stream_ends_when_its_key_is_revoked(start):
    desk = start()
    chat = desk.with_key("widget", "chat")
    chat.say(user("hello"))
    with chat.stream("GET", f"{PATH}/events") as response:
        events = parse(response)
        assert gist(events, 2) == ["message", "decision"]
        desk.runtime.project.keys.revoke("widget")
        desk.say(user("private"))
        assert list(events) == []
