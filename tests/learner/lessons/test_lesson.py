from random import Random
from unittest.mock import Mock

import pytest
import torch

from oncue.agent.embedded.attention import TRUNK
from oncue.agent.embedded.network import Network
from oncue.agent.timing import Timing
from oncue.learner.cases import Case
from oncue.learner.lessons.lesson import Lesson
from oncue.learner.student import hidden_states
from tests.shop import agent, call, conversation, graph_of, result, user


def test_served_and_trained_token_ids_are_equal_over_several_pages(post, engine, renderer):
    messages = [message for number in range(14) for message in conversation(number)["messages"]]
    steps = []
    for message in messages:
        steps += [[]] * (message["role"] != "tool")
        steps[-1] = [*steps[-1], message]
    for step in steps:
        post(*step)
    pages = Lesson(renderer, Case(graph_of(*messages).facts)).examples
    assert len(pages) > 1
    assert engine.prompts == [page.tokens[: probe.index + 1] for page in pages for probe in page.probes]


def test_a_branch_is_computed_as_if_it_were_the_only_continuation(curriculum, tiny_network, tiny_model):
    network: Network = tiny_network()
    stock = type(network.model).from_pretrained(tiny_model, use_kernels=False).get_decoder()
    examples = [example for number in range(20) for example in curriculum.teach(number, Random(number)).examples]
    checked = 0
    for example, states in zip(examples, hidden_states(network, examples), strict=True):
        for branch in set(example.branches):
            own = [index for index, owner in enumerate(example.branches) if owner == branch]
            path = example.tokens[: example.forks[own[0]]] + [example.tokens[index] for index in own]
            expected = stock(torch.tensor([path])).last_hidden_state[0, -len(own) :]
            torch.testing.assert_close(states[own].cpu(), expected, atol=1e-3, rtol=1e-3)
            checked += branch != TRUNK
    assert checked > 5


def test_an_operators_typo_is_not_taught(renderer):
    facts = graph_of(user("Refund 80 on 1182"), call("refund", order_id="1882", amount=80), result()).facts
    (example,) = Lesson(renderer, Case(facts)).examples
    assert renderer.decode([example.tokens[index] for index in example.written]) == " 80\n -\n"


def test_renaming_changes_every_mention_alike(curriculum):
    said = [user("I'm ADA STONE, order 1182"), agent("Thanks, Stone"), call("find_customer", name="Ada Stone")]
    facts = graph_of(*said, result('{"order": 1182}'), call("refund", order_id="1182", amount=1)).facts
    first, thanks, lookup, found, refund = curriculum._renamer.rename(facts, Random(0))
    name, order = lookup.arguments["name"], refund.arguments["order_id"]
    assert name != "Ada Stone" and order != "1182"
    assert first.text == f"I'm {name.upper()}, order {order}"
    assert (thanks.text, found.text) == (f"Thanks, {name.split()[1]}", f'{{"order": {order}}}')


def test_a_value_is_renamed_only_if_its_mention_is(curriculum):
    facts = graph_of(user("refund $65.00 on order:70413"), call("refund", order_id="70413", amount=65)).facts
    said, refund = curriculum._renamer.rename(facts, Random(0))
    assert said.text == f"refund $65.00 on order:{refund.arguments['order_id']}" != facts[0].text
    assert refund.arguments["amount"] == 65


def test_an_apology_that_may_open_a_call_off_is_also_taught_alone_as_harmless(curriculum):
    taught, renderer = {0: set(), 1: set()}, curriculum.renderer
    for seed in range(1500):
        for page in curriculum.teach(seed % len(curriculum), Random(seed)).examples:
            for probe in (probe for probe in page.probes if probe.withdraw in taught):
                said = renderer.decode(page.tokens[: probe.index]).rpartition("Customer:")[2]
                taught[probe.withdraw].add(said.strip(" !").lower())
    assert "sorry" in taught[0] - taught[1] and any(text.startswith("sorry") for text in taught[1])


def test_a_long_aside_keeps_an_optional_value_and_raises_nothing_and_the_value_can_be_taken_back(curriculum):
    renderer, said = curriculum.renderer, user("Refund 80 on order 1182, note: it leaks")
    facts = graph_of(said, call("refund", order_id="1182", amount=80, note="it leaks"), result()).facts
    notes = {"aside": set(), "retraction": set()}
    thoughts = Mock(correction=Mock(return_value=None), harmless=lambda _: "ok", acknowledgement=lambda _: "ok")
    thoughts.digression, thoughts.retraction = lambda _: "aside", lambda *_: "retraction"
    thoughts.call_off = lambda *_: "stop"
    for seed in range(200):
        (lesson := Lesson(renderer, Case(facts))).add_branches(thoughts, Random(seed))
        (page,) = lesson.examples
        for branch in set(page.branches) - {TRUNK}:
            own = [index for index, owner in enumerate(page.branches) if owner == branch]
            first, *_, last = renderer.decode([page.tokens[index] for index in own]).strip().split("\n") * 2
            if (kind := first.removeprefix("Customer: ")) in notes:
                notes[kind].add(last)
            if kind == "aside":
                (probe,) = [probe for probe in page.probes if probe.index in own]
                assert probe.timings == [Timing.NOW if tool == "refund" else Timing.WAIT for tool in renderer.slots]
    assert notes == {"aside": {"note: it leaks"}, "retraction": {"note: -"}}


@pytest.mark.parametrize(
    ("tool", "request_"),
    [
        ("cancel_subscription", "need the subscription"),
        ("close_account", "close this"),
        ("undo_payment", "undo that"),
        ("endContract", "cancel the contract"),
    ],
)
def test_a_request_is_not_taught_as_its_own_call_off(curriculum, tool, request_):
    assert not any(request_ in curriculum._thoughts.call_off(tool, Random(seed)).lower() for seed in range(500))
