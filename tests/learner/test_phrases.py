import logging
from random import Random

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from oncue.agent.clues import RECENT, Clues
from oncue.agent.phrases import Phrases
from oncue.agent.policy import Policy
from oncue.agent.timing import Calibration, Timing
from oncue.core.errors import Damaged, InvalidInput, Unavailable
from oncue.core.settings import LearnSettings, SecondOpinionSettings
from oncue.learner.calibration import Observed, calibrate
from oncue.learner.cases import Case
from oncue.learner.second_opinion import encoders, phrase_training
from oncue.learner.second_opinion.encoders import fetch_encoder
from oncue.learner.second_opinion.phrase_training import opinions, train_phrases
from oncue.runtime.serving import Serving
from tests.shop import agent, call, graph_of, result, user

ANGRY = ["let me speak to your boss", "I want the manager", "get me whoever is in charge", "put your superior on"]
CALM = ["just looking around", "I want the blue one", "get me a price for socks", "nice weather today"]
SETTINGS = LearnSettings(second_opinion=SecondOpinionSettings(networks=2))


def chat(text, calls):
    return graph_of(agent("Hello"), user(text), *([call("call_manager"), result()] * calls), agent("Anything else?"))


@pytest.fixture(scope="module", autouse=True)
def briefly():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(phrase_training, "_MOST_UPDATES", 60)
        yield


@pytest.fixture(scope="module")
def cases():
    rng = Random(0)
    texts = (f"{rng.choice((CALM, ANGRY)[n % 2])} {rng.randrange(10**5)}" for n in range(120))
    return [Case(chat(text, n % 2).facts) for n, text in enumerate(texts)]


@pytest.fixture(scope="module")
def encoder():
    return fetch_encoder(SecondOpinionSettings())


@pytest.fixture(scope="module")
def phrases(renderer, cases, encoder):
    return train_phrases(renderer, cases, SETTINGS, encoder)


@pytest.fixture
def serving(renderer, engine, phrases):
    """Its language model has no say."""
    return Serving(Policy("v1", renderer, engine.readout, Calibration(scale=0, phrases=1), engine, phrases))


@pytest.mark.parametrize(
    ("text", "acts"),
    [(CALM[0], False), (ANGRY[0].upper(), True), ("Talk with supervisor", True), ("Browsing green shoes", False)],
)
def test_a_served_policy_acts_on_the_second_opinion_even_in_words_that_it_never_met(post, text, acts):
    assert not post(agent("Hello"))["actions"]
    assert [(one["tool"], one["status"]) for one in post(user(text))["actions"]] == [("call_manager", "ready")] * acts


@pytest.mark.parametrize("text", ["Where is my order?", "?", "Grüße 😀 [SEP] " + "and so on " * 200])
def test_the_encoder_agrees_with_the_stock_model(encoder, text):
    name = SecondOpinionSettings().encoder
    tokenizer = AutoTokenizer.from_pretrained(name, split_special_tokens=True)
    states = AutoModel.from_pretrained(name)(**tokenizer(text, truncation=True, max_length=64, return_tensors="pt"))[0]
    assert torch.cosine_similarity(states.mean(1), torch.from_numpy(encoder(text))[None]) > 0.96


@pytest.mark.parametrize("meanings", [True, False])
def test_serving_computes_what_was_trained(renderer, cases, encoder, monkeypatch, meanings):
    long = Case(graph_of({"role": "system", "content": "Help"}, *map(user, ANGRY * RECENT)).facts[:RECENT])
    fit, trained = phrase_training._fit, []

    def watched(network, stretches):
        yield from fit(network, stretches)
        trained.append(network.eval()([max(stretches, key=lambda one: len(one.ends))])[0].detach())

    monkeypatch.setattr(phrase_training, "_fit", watched)
    served = train_phrases(renderer, [long, *cases[:8]], SETTINGS, encoder if meanings else None)
    np.testing.assert_allclose(opinions(served, long.facts), torch.stack(trained).mean(0), atol=0.01)


def test_it_is_repeatable_and_survives_saving(renderer, cases, phrases, encoder, tmp_path):
    train_phrases(renderer, cases, SETTINGS, encoder).save(tmp_path)
    facts = cases[1].facts
    np.testing.assert_allclose(opinions(Phrases.load(tmp_path), facts), opinions(phrases, facts), atol=1e-3)
    for name in ("encoder", "phrases"):
        (tmp_path / f"{name}.safetensors").write_text("broken")
        with pytest.raises(Damaged, match=rf"{name}\.safetensors"):
            Phrases.load(tmp_path)


def test_a_short_time_limit_leaves_one_network(renderer, cases, phrases):
    hurried = train_phrases(renderer, cases[:3], SETTINGS.model_copy(update={"max_minutes": 1e-9}), None)
    assert (len(hurried.weights.table), len(phrases.weights.table)) == (1, 2)


def test_it_keeps_nothing_of_one_persons_words_or_digits(renderer, cases):
    def known(text):
        return train_phrases(renderer, [*cases[:3], Case(chat(text, 0).facts)], SETTINGS, None).weights.known.tolist()

    def keys(text):
        (clues := Clues()).add(chat(text, 0).facts[1])
        return clues.notes[-1].keys().tolist()

    assert known("Ada Stone") == known("Ben Okri") and keys("card 4111") == keys("card 5500") != keys("card 5")
    assert train_phrases(renderer, cases[:2], SETTINGS, None) is None


def test_a_long_conversation_is_read_by_its_end_and_each_message_once(phrases, encoder, monkeypatch):
    facts, clues, read = graph_of(*(user(f"note {number}") for number in range(3 * RECENT))).facts, Clues(), []
    expected = opinions(phrases, facts)[-2:]
    monkeypatch.setattr(phrases, "_encoder", lambda text: read.append(text) or encoder(text))
    for fact in facts[:-1]:
        clues.add(fact)
    before = phrases(clues.notes)
    clues.add(facts[-1])
    np.testing.assert_allclose([before, phrases(clues.notes)], expected)
    assert len(read) == RECENT + 1


def test_with_no_networks_nothing_is_fetched_or_trained(renderer, cases, tmp_path):
    settings = LearnSettings(second_opinion=SecondOpinionSettings(networks=0, encoder=str(tmp_path)))
    assert fetch_encoder(settings.second_opinion) is None and train_phrases(renderer, cases, settings, None) is None


def test_only_the_default_encoder_may_be_done_without(tiny_model, tmp_path, monkeypatch, caplog):
    assert fetch_encoder(SecondOpinionSettings(encoder="")) is None
    with pytest.raises(InvalidInput, match="must be a BERT model"):
        fetch_encoder(SecondOpinionSettings(encoder=str(tiny_model)))
    with pytest.raises(Unavailable, match=r"learn\.second_opinion\.encoder"):
        fetch_encoder(SecondOpinionSettings(encoder=str(tmp_path)))

    def offline(name):
        raise OSError("no network")

    monkeypatch.setattr(encoders.transformers.AutoConfig, "from_pretrained", offline)
    with caplog.at_level(logging.WARNING, "oncue"):
        assert fetch_encoder(SecondOpinionSettings()) is None
    assert "no network" in caplog.text


@pytest.mark.parametrize("informed", [True, False])
def test_calibration_weighs_it_by_what_it_adds(informed):
    rng = np.random.default_rng(0)

    def observed(calls):
        facts = graph_of(user("hi"), *([call("t"), result()] if calls else [user("bye")])).facts
        first, second = rng.normal([2 * calls - 1, informed * (2 * calls - 1)])
        scores = np.array([[0, first, -9, -9], [0, -9, -9, -9]], np.float32)
        opinion = np.array([[[second, 0, 0]], [[0, 0, 0]]], np.float32)
        return Observed(Case(facts), scores, [[Timing.NOW if calls else Timing.WAIT], [Timing.WAIT]], opinion)

    weight = calibrate(["t"], [observed(number % 2) for number in range(200)]).phrases
    assert weight > 1 if informed else abs(weight) < 0.4


def statuses(state):
    return [action["status"] for action in state["actions"]]


class TestWhatItWasNeverTaught:
    @pytest.fixture
    def serving(self, renderer, engine):
        def eager(notes):
            return np.array([[9 if tool == "call_manager" else -9, -9, -9] for tool in renderer.format.tools])

        return Serving(Policy("v1", renderer, engine.readout, Calibration(scale=0.2, phrases=0.7), engine, eager))

    def test_it_brings_back_nothing_that_was_called_off(self, post, engine):
        assert statuses(post(user(ANGRY[0]))) == ["ready"]
        engine.believe(withdraw=True)
        assert statuses(post(user("never mind"))) == ["dismissed"]
        engine.believe()
        assert statuses(post(user("thanks"))) == ["dismissed"]
        engine.believe("call_manager")
        assert statuses(post(user("no, do get them"))) == ["dismissed", "ready"]

    def test_nor_what_was_rejected(self, client, post, serving, monkeypatch):
        (action,) = post(user(ANGRY[0]))["actions"]
        assert client.post(f"/v1/conversations/c/actions/{action['id']}/reject", json={}).status_code == 200
        decide, decisions = serving.policy.decide, []

        async def watched(*arguments):
            decisions.append(await decide(*arguments))
            return decisions[-1]

        monkeypatch.setattr(serving.policy, "decide", watched)
        post(user("well?"))
        assert not decisions[-1].candidates
