"""What a real vLLM cannot be made to do here on demand: overload, and sleep."""

import asyncio
import json

import pytest

from oncue.agent.vllm.pool import Pool
from oncue.agent.vllm.sleep import asleep
from oncue.core.errors import Down, Unavailable
from oncue.core.settings import VllmSettings
from tests.crm import running_crm

ANSWER = {"data": [{"id": "oncue-v"}], "usage": {}, "choices": [{}]}


@pytest.fixture
def pair():
    with running_crm() as one, running_crm() as other:
        for mock in (one, other):
            mock.answer, mock.headers = json.dumps(ANSWER).encode(), {"Content-Type": "application/json"}
        yield one, other


def asked(mock):
    found = [json.loads(request.body)["prompt"][0] for request in mock.received if request.path == "/v1/completions"]
    mock.received.clear()
    return sorted(found)


def test_a_conversation_keeps_its_replica_until_that_is_overloaded(pair):
    async def run():
        pool = Pool(VllmSettings(urls=[mock.url for mock in pair]), "/adapters")
        await pool.install("v", lambda *_: asyncio.sleep(0))

        async def everyone():
            for number in range(40):
                await pool.complete("v", str(number), [number])
            return list(map(asked, pair))

        shares = await everyone()
        assert all(shares) and await everyone() == shares
        pair[0].status = 429
        assert (await everyone())[1] == list(range(40)) and [int(one.limit) for one in pool.replicas] == [1, 16]
        pair[0].status = 200
        assert await everyone() == shares and pool.replicas[0].limit >= 2
        await pool.aclose()

    asyncio.run(run())


def test_replicas_wake_up_even_if_training_fails(pair):
    with pytest.raises(ZeroDivisionError), asleep(settings := VllmSettings(urls=[mock.url for mock in pair])):
        raise ZeroDivisionError
    assert [[request.path for request in mock.received] for mock in pair] == [["/sleep?level=1", "/wake_up"]] * 2
    pair[0].status = 404
    with pytest.raises(Unavailable, match="--enable-sleep-mode"), asleep(settings):
        pytest.fail("training began")


def test_a_replica_that_cannot_load_holds_up_no_other_and_a_private_adapter_always_goes(pair, monkeypatch):
    async def refuse(*_, **__):
        raise Down("It is overloaded.")

    async def disprove(*_):
        raise Unavailable("It answers as the base model does.")

    async def run():
        pool = Pool(VllmSettings(urls=[mock.url for mock in pair]), "/adapters", "own-")
        monkeypatch.setattr(pool.replicas[0], "command", refuse)
        await pool.install("good", lambda *_: asyncio.sleep(0))
        with pytest.raises(Unavailable, match="base model"):
            await pool.install("bad", disprove)
        await pool.aclose()

    asyncio.run(run())
    unloaded = {json.loads(one.body)["lora_name"] for one in pair[1].received if "unload" in one.path}
    assert unloaded == {"own-good", "own-bad"}
