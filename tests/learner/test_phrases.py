from random import Random

import numpy as np
import pytest

from oncue.agent.phrases import Clues, Phrases
from oncue.agent.policy import Policy
from oncue.agent.timing import Calibration, Timing
from oncue.core.errors import Damaged
from oncue.learner.calibration import Observed, calibrate
from oncue.learner.cases import Case
from oncue.learner.phrase_training import keys_by_step, train_phrases
from oncue.runtime.serving import Serving
from tests.shop import agent, call, graph_of, result, user

ANGRY, CALM = "let me speak to your boss", "just looking around"


def chat(text, calls):
    return graph_of(agent("Hello"), user(text), *([call("call_manager"), result()] * calls), agent("Anything else?"))


@pytest.fixture(scope="module")
def cases():
    rng = Random(0)
    return [Case(chat(f"{(CALM, ANGRY)[n % 2]} {rng.randrange(10**5)}", n % 2).facts) for n in range(120)]


@pytest.fixture(scope="module")
def phrases(renderer, cases):
    return train_phrases(renderer, cases, 0)


@pytest.fixture
def serving(renderer, engine, phrases):
    """Its language model has no say."""
    return Serving(Policy("v1", renderer, engine.readout, Calibration(scale=0, phrases=1), engine, phrases))


@pytest.mark.parametrize(("text", "expected"), [(CALM, []), (ANGRY.upper(), [("call_manager", "ready")])])
def test_a_served_policy_acts_on_the_second_opinion(post, text, expected):
    assert not post(agent("Hello"))["actions"]
    assert [(one["tool"], one["status"]) for one in post(user(text))["actions"]] == expected


def test_it_is_repeatable_and_survives_saving(renderer, cases, phrases, tmp_path):
    train_phrases(renderer, cases, 0).save(tmp_path)
    for keys in keys_by_step(cases[1].facts):
        np.testing.assert_allclose(Phrases.load(tmp_path)(keys), phrases(keys), atol=1e-4)
    (tmp_path / Phrases.file).write_text("broken")
    with pytest.raises(Damaged, match=r"phrases\.safetensors"):
        Phrases.load(tmp_path)


def test_it_keeps_nothing_of_one_persons_words_or_digits(renderer, cases):
    def known(text):
        return train_phrases(renderer, [*cases[:6], Case(chat(text, 0).facts)], 0).known.tolist()

    def keys(text):
        return list(keys_by_step(chat(text, 0).facts))[-1].tolist()

    assert known("Ada Stone") == known("Ben Okri") and keys("card 4111") == keys("card 5500") != keys("card 5")
    assert train_phrases(renderer, cases[:2], 0) is None


def test_its_cost_does_not_grow_with_the_conversation():
    clues, sizes = Clues(), []
    for fact in graph_of(*(user("x" * number) for number in range(1, 300))).facts:
        clues.add(fact)
        sizes.append(len(clues.keys()))
    assert max(sizes) == sizes[50]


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
