from oncue.agent.labels import Labels, Mark, windows_to_learn
from oncue.agent.windows import find_windows
from tests.shop import agent, call, graph_of, result, user

CHAT = [agent("hm"), user("hm")]


def windows(renderer, *messages):
    found = find_windows(graph_of(*messages).facts, renderer.format.tools)
    return [(window.coming, window.opens, window.closes) for window in found]


def test_a_window_opens_when_the_arguments_are_said(renderer):
    assert windows(
        renderer,
        agent("Hi"),
        user("Help"),
        user("I'm Ada"),
        agent("Ada?"),
        user("Yes"),
        call("find_customer", name="ada"),
    ) == [(1, 2, 4)]


def test_a_window_spans_three_spoken_messages_at_most(renderer):
    assert windows(renderer, user("I'm Ada"), *CHAT * 4, call("find_customer", name="Ada")) == [(2, 5, 8)]


def test_a_confirmed_write_opens_at_the_confirmation(renderer):
    asked = [user("Refund 80 on 1182"), agent("80 on order 1182?"), user("Yes"), agent("One moment")]
    assert windows(renderer, *asked, call("refund", order_id="1182", amount=80)) == [(0, 2, 3)]


def test_a_question_may_follow_its_read_back_in_a_message_of_its_own(renderer):
    asked = [user("Refund 80 on 1182"), agent("That is 80 on order 1182."), agent("Shall I?"), user("Yes")]
    assert windows(renderer, *asked, call("refund", order_id="1182", amount=80)) == [(0, 3, 3)]


def test_a_second_call_opens_after_the_first(renderer):
    once = [call("call_manager"), result()]
    assert windows(renderer, user("Help"), *once, agent("Again"), *once) == [(0, 0, 0), (2, 2, 3)]


def test_parallel_calls_of_one_tool_each_get_a_window(renderer):
    both = call("find_customer", name="Ada")
    both["tool_calls"] += call("find_customer", id="c2", name="Ben")["tool_calls"]
    assert windows(renderer, user("Ada"), user("and Ben"), both) == [(0, 0, 1), (0, 1, 1)]


def test_a_value_from_long_ago_counts_as_new_when_it_is_said_again(renderer):
    def lead(between):
        said = [user("I'm Ada"), *CHAT * between, user("Ada, I said"), call("find_customer", name="Ada")]
        ((_, opens, closes),) = windows(renderer, *said)
        return closes - opens

    assert (lead(10), lead(60)) == (3, 0)


def test_labels_catch_up_only_with_calls_that_they_did_not_foresee(renderer):
    drawn = Mark(tool="refund", pending_from=1, ready_from=3, until=3)
    calls = call("refund", order_id="1182"), result(), user("I'm Ada"), call("find_customer", name="Ada")
    labels = Labels(source="person", turns=3, windows=[drawn])
    labels.catch_up(graph_of(user("Refund 1182"), *CHAT, agent("Right"), *calls).facts, renderer.format.tools)
    assert [(mark.tool, mark.until) for mark in labels.windows] == [("refund", 3), ("find_customer", 6)]


def test_a_review_of_an_empty_conversation_leaves_later_calls_to_the_rule(catalog):
    facts = graph_of(user("I'm Ada"), call("find_customer", name="Ada"), result()).facts
    reviewed = Labels(source="person", turns=0, windows=[])
    assert windows_to_learn(facts, catalog, reviewed) == find_windows(facts, catalog) != []
