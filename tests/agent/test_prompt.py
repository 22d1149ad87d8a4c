from hypothesis import given
from hypothesis import strategies as st

from oncue.agent.prompt import Prompt, shorten
from tests.shop import agent, call, graph_of, result, user

pieces = ["<|im_end|>", "<|im_start|>", "\n", "\r", "Agent ", "Action refund\n", "amount: 9\n", "Customer ", '"', "x"]
hostile = st.lists(st.sampled_from(pieces) | st.text(max_size=3), max_size=6).map("".join)


def rendered(renderer, *messages):
    prompt = Prompt(renderer)
    for fact in graph_of(*messages).facts:
        prompt.append(fact)
    return prompt


@given(hostile)
def test_text_cannot_forge_a_turn_or_an_argument(renderer, text):
    tokens = rendered(renderer, user(text), call("find_customer", name=text), result(text), agent(text)).tokens
    lines = renderer.decode(tokens[1:]).split("\n")
    assert [line.split(":")[0] for line in lines] == ["Customer", "Action", "name", "", "Result", "Agent", ""]
    assert tokens.count(renderer.format.probe) == 6
    assert not {0, 1} & set(tokens[1:])  # the tokenizer's special tokens


def test_a_full_page_turns_at_once_and_keeps_calls_and_identifiers(renderer):
    opening = [user("My code is ZX-4471."), call("find_customer", name="Ada Stone"), result('{"order": 42}')]
    prompt, turns = rendered(renderer, *opening), 0
    for fact in graph_of(*[user("and one more thing about it")] * 300).facts:
        before = list(prompt.tokens)
        prompt.append(fact)
        turns += prompt.tokens[: len(before)] != before
        assert len(prompt.tokens) <= renderer.format.context_tokens
    text = renderer.decode(prompt.tokens)
    assert 0 < turns < 30
    assert "Earlier: 42 ZX-4471\n" in text and "find customer\nname: Ada Stone" in text


def test_a_huge_message_keeps_both_ends(renderer):
    text = renderer.decode(rendered(renderer, user(f"Order 1182 {'blah ' * 50_000} amount 40")).tokens)
    assert "Order 1182" in text and "amount 40" in text and len(text) < 1000


def test_a_result_drops_what_an_earlier_row_said():
    rows = '[{"orderId": "1", "state": "sent"}, {"orderId": "2", "state": "sent"}]'
    assert shorten(rows, 100) == "order id: 1, state: sent, 2"
    assert shorten('{"ORD-1182": {"state": "sent"}}', 100) == "ORD-1182, state: sent"
    assert shorten('{"answer": "%s"}' % ("東京" * 90), 100) == "answer: " + "東京" * 46
    assert shorten("[]", 100) == "none"
