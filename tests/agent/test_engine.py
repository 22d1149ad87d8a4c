import asyncio
from dataclasses import replace
from queue import SimpleQueue
from threading import Event

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from oncue.agent.arguments import earlier_arguments, form
from oncue.agent.embedded import writer
from oncue.agent.embedded.engine import CACHE_BYTES, PASSES, TOKENS, EmbeddedEngine
from oncue.agent.embedded.passes import Eager
from oncue.agent.engine import ANY_LINE, Field, Form
from oncue.agent.prompt import Prompt
from oncue.agent.slots import Blank
from tests import shop

UNREADABLE = None  # a token beyond the vocabulary would leave a GPU unusable for the other tests


@pytest.fixture
def start(tiny_network, renderer, monkeypatch):
    monkeypatch.setattr(writer, "MAX_VALUE_TOKENS", 100)
    engines = []

    def start(cache_bytes=2**30):
        engines.append(EmbeddedEngine(network := tiny_network(), Eager(network, renderer.format.labels), cache_bytes))
        return engines[-1]

    yield start
    for engine in engines:
        engine.close()


def steps(renderer, number):
    graph, prompt = shop.graph_of(*shop.conversation(number)["messages"]), Prompt(renderer)
    for fact in graph.facts:
        prompt.append(fact)
        yield (
            prompt,
            [
                form(tool, renderer, prompt.evidence, earlier_arguments(tool, renderer, graph))
                for tool in ("book_delivery", "refund")
            ],
        )


def read(engine, *arguments):
    return asyncio.run(engine.read(*arguments))


def count(metric):
    return metric._value.get()


def test_cached_and_cold_decisions_agree_with_stock_transformers(start, renderer, tiny_model):
    engine, stock = start(), AutoModelForCausalLM.from_pretrained(tiny_model)
    for number, (prompt, forms) in enumerate(steps(renderer, 1)):
        cached, cold = read(engine, "warm", prompt.tokens, forms), read(engine, f"cold {number}", prompt.tokens, forms)
        expected = stock(torch.tensor([prompt.tokens])).logits[0, -1, renderer.format.labels].detach()
        np.testing.assert_allclose(cached.logits, expected, atol=1e-3)
        np.testing.assert_allclose(cold.logits, expected, atol=1e-3)
        assert cached.values == cold.values


def test_a_step_costs_its_new_tokens_and_a_changed_prompt_is_read_again(start):
    engine, tokens = start(), list(range(5, 700 - 200)) * 3
    read(engine, "c", tokens)
    before = count(TOKENS)
    read(engine, "c", [*tokens, 7, 8, 9, 10])
    assert count(TOKENS) - before == 4
    for changed in ([5, 9, *tokens[2:]], tokens[:1]):
        np.testing.assert_allclose(
            read(engine, "c", changed).logits, read(engine, f"{changed}", changed).logits, atol=1e-3
        )


def test_even_a_random_model_writes_only_what_the_schema_allows(start, renderer, catalog):
    engine, written = start(), []
    for prompt, forms in (step for number in range(4) for step in steps(renderer, number)):
        (values,) = read(engine, "c", prompt.tokens, forms[:1]).values
        for slot, tokens in zip(renderer.slots["book_delivery"][1:], values[1:], strict=True):
            if tokens and (value := slot.read(renderer.decode(tokens), prompt.evidence)) is not Blank.MISSING:
                assert not [fault for fault in catalog["book_delivery"].faults({slot.name: value}) if fault.path]
                written.append(slot.name)
    assert {"speed", "items"} <= set(written)


def test_drafts_change_the_number_of_passes_and_never_the_answer(start, renderer):
    engine, passes = start(), []
    for prompt, (asked, _) in steps(renderer, 2):
        (values,) = read(engine, "c", prompt.tokens, [asked]).values
        if None in values:
            continue
        for guesses in (values, [[*value[:-1], 9, 9] for value in values], [[9]] * 3):
            fields = [replace(field, guesses=[guess]) for field, guess in zip(asked.fields, guesses, strict=True)]
            before = count(PASSES)
            assert read(engine, "c", prompt.tokens, [Form(asked.header, fields)]).values == [values]
            passes.append(count(PASSES) - before)
    assert passes and max(passes[::3]) <= 2 < min(passes[2::3])


def test_concurrent_conversations_share_passes_and_get_their_own_answers(start, renderer):
    engine = start()
    asked = [(str(n), list(prompt.tokens), forms) for n in range(8) for prompt, forms in [next(steps(renderer, n))]]

    async def together():
        return await asyncio.gather(*(engine.read(f"again {name}", tokens, forms) for name, tokens, forms in asked))

    first = count(PASSES)
    alone = [read(engine, *request) for request in asked]
    second = count(PASSES)
    for expected, reading in zip(alone, asyncio.run(together()), strict=True):
        np.testing.assert_allclose(reading.logits, expected.logits, atol=1e-3)
        assert reading.values == expected.values
    assert count(PASSES) - second < (second - first) / 3


@pytest.mark.parametrize("fails", [False, True])
def test_a_second_pass_overtakes_the_first_and_closing_waits_for_both(start, tiny_network, renderer, fails):
    begun, go_on = SimpleQueue(), Event()

    class Held(Eager):
        side_by_side = 2

        def __call__(self, row, alone):
            begun.put(alone)
            if row.tokens[0] == 5:
                go_on.wait(30)
            return super().__call__(row, alone)

    engine = EmbeddedEngine(network := tiny_network(), Held(network, renderer.format.labels), 2**30)

    async def both():
        first = asyncio.create_task(engine.read("first", [5, UNREADABLE if fails else 6]))
        assert await asyncio.to_thread(begun.get)
        second = await engine.read("second", [7, 8])
        assert not begun.get() and not first.done()
        closed = asyncio.create_task(asyncio.to_thread(engine.close))
        go_on.set()
        await closed
        return *await asyncio.gather(first, return_exceptions=True), second

    (first, second), plain = asyncio.run(both()), start()
    np.testing.assert_allclose(second.logits, read(plain, "c", [7, 8]).logits, atol=1e-4)
    if fails:
        assert isinstance(first, TypeError)
    else:
        np.testing.assert_allclose(first.logits, read(plain, "c", [5, 6]).logits, atol=1e-4)


def test_the_cache_stays_under_its_cap(start):
    engine = start(cache_bytes=300_000)
    expected = read(engine, "0", [5, 6, 7]).logits
    for number in range(1, 10):
        read(engine, str(number), [5, 6, number])
        assert 0 < count(CACHE_BYTES) <= 300_000
    np.testing.assert_allclose(read(engine, "0", [5, 6, 7]).logits, expected, atol=1e-4)


def test_the_engine_outlives_a_failed_pass(start):
    engine = start()
    with pytest.raises(TypeError):
        read(engine, "c", [UNREADABLE])
    assert np.isfinite(read(engine, "c", [5]).logits).all()


@pytest.mark.parametrize(("text", "whole"), [(" size" + "/medium" * 40, False), (" 1" + "0" * 20, True)])
def test_a_value_that_repeats_without_end_is_cut(tiny_network, renderer, text, whole):
    network, tokens = tiny_network(), renderer.encode(f"{text}\n")
    lexicon = writer.Lexicon(network.tokenizer, size := network.model.config.vocab_size)
    one = writer.Writer(Form([1], [Field([], ANY_LINE, [tokens], 1)]), [], lexicon)
    one.verify(*one.draft(), torch.eye(size)[tokens])
    assert one.values == [tokens if whole else None]


def test_a_conversation_that_is_forgotten_during_a_pass_leaves_no_cache(tiny_network, renderer):
    class Forgetting(Eager):
        def __call__(self, row, alone):
            engine.forget("c")
            return super().__call__(row, alone)

    engine = EmbeddedEngine(network := tiny_network(), Forgetting(network, renderer.format.labels), 2**30)
    read(engine, "c", [5, 6])
    engine.close()
    assert count(CACHE_BYTES) == 0
