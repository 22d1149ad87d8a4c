"""Each faster forward pass, against the model's own layers."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import torch
from transformers import LlamaConfig, LlamaForCausalLM, Qwen2Config, Qwen2ForCausalLM

from oncue.agent.blueprint import Blueprint
from oncue.agent.embedded import compiled, rounding
from oncue.agent.embedded.attention import Span, visibility
from oncue.agent.embedded.compiled import Compiled
from oncue.agent.embedded.engine import PASSES, TOKENS, EmbeddedEngine, fastest
from oncue.agent.embedded.network import load_network
from oncue.agent.embedded.passes import Row
from oncue.core.settings import ModelSettings

SIZES = {"hidden_size": 96, "intermediate_size": 128, "num_attention_heads": 6, "num_key_value_heads": 2}
MODELS = {
    "llama": (LlamaForCausalLM, LlamaConfig, {}),
    "biased": (LlamaForCausalLM, LlamaConfig, {"attention_bias": True, "mlp_bias": True, "head_dim": 32}),
    "qwen": (Qwen2ForCausalLM, Qwen2Config, {}),
}
LABELS = list(range(256))


@pytest.fixture
def start(tiny_network, tmp_path, monkeypatch):
    """Gives the engine that a server on two cores would open, and the model that it was made from."""
    monkeypatch.setattr(compiled, "_THREADS", 2)

    def start(kind="llama", dtype="auto", outlier=1, common=0):
        build, config, more = MODELS[kind]
        (tokenizer := tiny_network().tokenizer).save_pretrained(tmp_path)
        torch.manual_seed(0)
        stock = build(config(vocab_size=len(tokenizer), num_hidden_layers=2, initializer_range=0.1, **SIZES, **more))
        for weight in stock.requires_grad_(False).parameters():
            weight += 0.2 * torch.randn_like(weight) * (weight.ndim == 1)  # gains start at 1, and biases at 0
        for mlp in (layer.mlp for layer in stock.model.layers):  # the same function, with one huge unit
            mlp.up_proj.weight[0] *= outlier
            mlp.down_proj.weight[:, 0] /= outlier
        stock.model.embed_tokens.weight[:, 0] += common
        stock.save_pretrained(tmp_path)
        network = load_network(settings := ModelSettings(name=str(tmp_path), device="cpu", dtype=dtype))
        passes = fastest(network, LABELS, prompt(0, 1)[0], settings)
        assert isinstance(passes, Compiled) == (dtype == "auto" and kind != "qwen")
        return closing(EmbeddedEngine(network, passes, 2**30)), stock

    return start


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def prompt(seed, length):
    return np.random.default_rng(seed).integers(5, 400, length).tolist()


@pytest.mark.parametrize(
    ("kind", "dtype", "vnni", "allowed"),
    [
        ("llama", "auto", True, 0.08),
        ("llama", "auto", False, 0.08),
        ("biased", "auto", True, 0.08),
        ("qwen", "auto", True, 0.08),
        ("llama", "float32", True, 1e-4),
    ],
)
def test_cached_and_cold_logits_are_those_of_stock_transformers(start, monkeypatch, kind, dtype, vnni, allowed):
    if not vnni:
        monkeypatch.setattr(rounding, "_sums_safely", lambda: False)
    opened, stock = start(kind, dtype)
    with opened as engine:
        for length in (1, 7, 30, 70, 600):
            tokens = prompt(0, 600)[:length]
            expected = stock(torch.tensor([tokens])).logits[0, -1, LABELS].numpy()
            for name in ("cached", f"cold {length}"):
                assert error(asyncio.run(engine.read(name, tokens)).logits, expected) < allowed


@pytest.mark.parametrize(("oddity", "allowed"), [({"outlier": 100}, 0.1), ({"common": 30}, 0.2)])
def test_a_huge_unit_or_a_part_that_all_tokens_share_does_not_round_the_rest_away(start, oddity, allowed):
    (opened, stock), prompts = start(**oddity), [prompt(seed, 30) for seed in range(20)]
    with opened as engine:
        found = np.stack([asyncio.run(engine.read("c", tokens)).logits for tokens in prompts])
    expected = stock(torch.tensor(prompts)).logits[:, -1, LABELS].numpy()
    assert error(found - expected.mean(0), expected - expected.mean(0)) < allowed


def test_large_neighbouring_weights_do_not_overflow_on_this_processor():
    matrix, op = rounding._rounded(torch.tensor([[1.0], [-1.0]]).expand(2, 64), None), Blueprint()
    product = op("MatMulIntegerToFloat", "inputs", matrix.whole, np.float32(1), matrix.steps, np.uint8(128))
    (found,) = op.open({"inputs": np.uint8}, [product], 1).run(None, {"inputs": np.full((5, 64), 218, np.uint8)})
    np.testing.assert_allclose(found, [[64 * 90, -64 * 90]] * 5, rtol=0.01)


def test_the_opening_token_is_read_once_for_all_conversations_that_start_with_it(start):
    opened, stock = start()
    with opened as engine:
        for name, (tokens, cost) in enumerate([(prompt(0, 2), 1), (prompt(1, 2), 2), (prompt(0, 3), 2)]):
            before, expected = TOKENS._value.get(), stock(torch.tensor([tokens])).logits[0, -1, LABELS].numpy()
            assert error(asyncio.run(engine.read(str(name), tokens)).logits, expected) < 0.08
            assert TOKENS._value.get() - before == cost


@pytest.mark.parametrize("dtype", ["auto", "float32"])
def test_answers_are_the_same_while_a_loading_model_has_changed_the_default_dtype(start, dtype):
    with start(dtype=dtype)[0] as engine:
        expected = asyncio.run(engine.read("before", prompt(0, 9))).logits
        torch.set_default_dtype(torch.bfloat16)
        try:
            found = asyncio.run(engine.read("during", prompt(0, 9))).logits
        finally:
            torch.set_default_dtype(torch.float32)
    np.testing.assert_array_equal(found, expected)


def test_compiled_conversations_share_passes_and_do_not_affect_each_other(start):
    prompts = [prompt(number, 3 + 4 * number) for number in range(Compiled.most_spans + 3)]

    async def together():
        return await asyncio.gather(*(engine.read(f"again {tokens}", tokens) for tokens in prompts))

    with start()[0] as engine:
        alone = [asyncio.run(engine.read(str(tokens), tokens)) for tokens in prompts]
        before = PASSES._value.get()
        for expected, reading in zip(alone, asyncio.run(together()), strict=True):
            assert error(reading.logits, expected.logits) < 1e-3
        assert PASSES._value.get() - before < len(prompts) / 2


def test_a_compiled_model_gives_the_next_token_probabilities_of_stock_transformers(start):
    (opened, stock), tokens, rows = start(), prompt(0, 20), [0, 7, 19]
    with opened as engine, torch.inference_mode():
        (sheet := engine._passes.sheet()).reserve(20)
        bias = visibility([0] * 20, [0] * 20, 0)
        _, logits = engine._passes(Row(tokens, range(20), [Span(bias, sheet.states)], [19], rows), alone=True)
    expected = stock(torch.tensor([tokens])).logits[0, rows]
    assert error(*((one - one.mean(1, keepdim=True)).numpy() for one in (logits, expected))) < 0.08


def test_models_that_load_at_the_same_time_keep_their_tied_weights(tiny_network, tmp_path):
    (tokenizer := tiny_network().tokenizer).save_pretrained(tmp_path)
    config = LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=12, tie_word_embeddings=True, **SIZES)
    LlamaForCausalLM(config).save_pretrained(tmp_path)
    with ThreadPoolExecutor(4) as pool:
        for network in pool.map(load_network, [ModelSettings(name=str(tmp_path), device="cpu")] * 12):
            assert network.model.get_output_embeddings().weight is network.model.get_input_embeddings().weight
