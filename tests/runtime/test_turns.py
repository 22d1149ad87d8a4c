import asyncio

import pytest

from oncue.core.access import ADMIN
from oncue.core.errors import Conflict, Unavailable
from oncue.core.settings import ServeSettings
from oncue.runtime.deciding import Decider
from oncue.runtime.journal import Durable
from oncue.runtime.turns import Conversations, Turn
from oncue.tools.toolbox import Toolbox
from tests.shop import user


@pytest.fixture
def runtime(stored, serving):
    project = stored

    def start(seconds=5):
        settings = ServeSettings(decision_seconds=seconds)
        return Conversations(
            Durable(project.log), Decider(serving, Toolbox.of(project.catalog), project.pause, settings, False)
        )

    return start


def say(text, **more):
    return Turn(messages=[user(text)], **more)


def texts(stored):
    return [event.message.text for event in stored.log.read("c") if event.kind == "posted"]


def test_messages_of_one_conversation_apply_in_order(runtime, stored, engine):
    engine.delay = 0.002

    async def burst(conversations):
        await asyncio.gather(*(conversations.post(ADMIN, "c", say(str(number))) for number in range(20)))

    asyncio.run(burst(runtime()))
    assert texts(stored) == [str(number) for number in range(20)]


def test_a_retry_changes_nothing_even_after_a_restart(runtime, stored):
    first = asyncio.run(runtime().post(ADMIN, "c", say("hello"), "key"))
    before = stored.log.read("c")
    assert asyncio.run(runtime().post(ADMIN, "c", say("hello"), "key")) == first
    with pytest.raises(Conflict, match="different request"):
        asyncio.run(runtime().post(ADMIN, "c", say("other"), "key"))
    assert stored.log.read("c") == before


def test_two_processes_on_one_conversation_lose_nothing(runtime, stored):
    one, other = runtime(), runtime()
    for number, conversations in enumerate([one, other, one, other]):
        asyncio.run(conversations.post(ADMIN, "c", say(str(number))))
    assert texts(stored) == ["0", "1", "2", "3"]


@pytest.mark.parametrize(("fault", "reason"), [({"delay": 60}, "did not answer"), ({"error": MemoryError()}, "failed")])
def test_without_a_decision_the_message_is_stored_and_approval_waits(runtime, stored, engine, fault, reason):
    conversations = runtime(seconds=0.5)
    engine.believe("call_manager")
    (action,) = asyncio.run(conversations.post(ADMIN, "c", say("a manager"))).actions
    vars(engine).update(fault)
    assert reason in asyncio.run(conversations.post(ADMIN, "c", say("no, wait"))).no_decision
    assert texts(stored) == ["a manager", "no, wait"]
    with pytest.raises(Conflict, match="no decision"):
        asyncio.run(conversations.approve(ADMIN, "c", action.id, 1))
    engine.delay, engine.error = 0, None
    assert asyncio.run(conversations.post(ADMIN, "c", Turn(messages=[]))).no_decision is None
    assert asyncio.run(conversations.approve(ADMIN, "c", action.id, 1)).actions[0].status == "running"


def test_a_message_that_was_not_stored_leaves_no_trace(runtime, stored, engine, renderer, monkeypatch):
    def full(*_):
        raise Unavailable("The disk is full.")

    conversations = runtime()
    asyncio.run(conversations.post(ADMIN, "c", say("one")))
    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(stored.log, "append", full)
        asyncio.run(conversations.post(ADMIN, "c", say("lost")))
    asyncio.run(conversations.post(ADMIN, "c", say("two")))
    assert texts(stored) == ["one", "two"]
    assert "lost" not in renderer.decode(engine.prompts[-1])


def test_a_process_notices_that_its_conversation_was_erased_and_begun_again(runtime, stored, engine, renderer):
    one, other = runtime(), runtime()
    asyncio.run(one.post(ADMIN, "c", say("erased", at="2027-01-01")))
    stored.log.erase(["c"])
    asyncio.run(other.post(ADMIN, "c", say("anew", at="2027-01-01")))
    asyncio.run(one.post(ADMIN, "c", say("more")))
    assert texts(stored) == ["anew", "more"] and "erased" not in renderer.decode(engine.prompts[-1])


def test_learn_false_holds_for_good(runtime, stored):
    conversations = runtime()
    for turn in (say("a"), say("b", learn=False), say("c")):
        asyncio.run(conversations.post(ADMIN, "c", turn))
    asyncio.run(conversations.post(ADMIN, "other", say("a")))
    assert [entry.id for entry in stored.log.learnable()] == ["other"]
