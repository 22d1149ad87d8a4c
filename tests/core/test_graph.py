from copy import deepcopy

from hypothesis import given, settings
from hypothesis import strategies as st

from oncue.core import events
from oncue.core.facts import Call, call_key
from oncue.core.graph import Graph, fold
from tests.shop import agent, call, graph_of, result, user

ids = st.sampled_from(["a", "b", "c"])
tools = st.sampled_from(["refund", "lookup"])
arguments = st.sampled_from([{}, {"n": 1}, {"n": 2}])
messages = st.one_of(
    st.sampled_from([user("hi"), agent("hello")]),
    st.builds(lambda tool, id, values: call(tool, id, **values), tools, ids, arguments),
    st.builds(lambda id, failed: result(id=id, is_error=failed), ids, st.booleans()),
)
proposals = st.builds(
    events.Proposed, action=ids, tool=tools, arguments=arguments, missing=st.sampled_from([[], [], ["m"]])
)
approvals = st.builds(
    events.Approved, action=ids, revision=st.integers(1, 2), arguments=st.none() | arguments, queued=st.booleans()
)
any_event = st.one_of(
    st.builds(events.Posted, message=messages),
    proposals,
    approvals,
    st.builds(events.Dismissed, action=ids),
    st.builds(events.Rejected, action=ids),
    st.builds(events.Dispatched, action=ids, key=ids),
    st.builds(events.Finished, action=ids, result=ids),
    st.just(events.Idled()),
    st.just(events.Decided(policy="v")),
    st.just(events.Undecided(reason="late")),
)
NEXT = {
    "pending": {"pending", "ready", "done", "dismissed"},
    "ready": {"pending", "ready", "running", "done", "dismissed"},
    "running": {"running", "done", "failed", "unknown"},
    "unknown": {"unknown", "done", "failed"},
    "done": {"done", "failed"},  # a reported call may be followed by an error result
    "failed": {"failed", "done"},  # a trusted result replaces an untrusted one
    "dismissed": {"dismissed"},
}


def proposed(action="a", **values):
    return events.Proposed(action=action, tool="refund", ready=True, arguments=values)


@settings(max_examples=400)
@given(st.lists(st.one_of(any_event, st.just(proposed(n=1)), approvals), min_size=5, max_size=30))
def test_no_order_of_events_breaks_the_rules(log):
    graph, unanswered = Graph("c"), False
    for event in log:
        before, facts = deepcopy(graph.actions), list(graph.facts)
        graph.apply(event)
        assert graph.facts[: len(facts)] == facts
        for id, old in before.items():
            new = graph.actions[id]
            assert new.tool == old.tool and new.status in NEXT[old.status]
            assert new.revision == old.revision + (new.arguments != old.arguments)
            if old.status not in ("pending", "ready"):
                assert new.arguments == old.arguments
            if new.status == "running" != old.status:
                assert isinstance(event, events.Approved) and event.revision == old.revision and not unanswered
        standing = [action for action in graph.actions.values() if action.status in ("pending", "ready")]
        assert len(standing) == len({action.tool for action in standing})
        assert not any(action.missing for action in graph.actions.values() if action.status in ("ready", "running"))
        assert all(bool(action.reason) == (action.status == "dismissed") for action in graph.actions.values())
        assert all(action.waits_for for action in standing if action.status == "pending")
        if isinstance(event, events.Decided) or (isinstance(event, events.Posted) and event.message.role == "user"):
            unanswered = not isinstance(event, events.Decided)
    stored = [events.EVENT.validate_json(event.model_dump_json()) for event in log]
    assert fold("c", stored).actions == graph.actions


def test_a_matching_outside_call_completes_the_action():
    graph = fold(
        "c", [proposed(name="Ada"), *(events.Posted(message=m) for m in (call("refund", name=" ADA"), result("paid")))]
    )
    assert (graph.actions["a"].status, graph.actions["a"].result) == ("done", "paid")


def test_an_outside_call_with_other_arguments_replaces_the_action():
    graph = fold("c", [proposed(n=1), events.Posted(message=call("refund", n=2)), proposed("b", n=3)])
    assert (graph.actions["a"].status, graph.actions["a"].reason) == ("dismissed", "replaced")
    assert graph.actions["b"].replaces == "a"


def test_an_approved_call_is_one_fact_even_when_it_is_also_reported():
    reports = [events.Posted(message=m) for m in (call("refund", n=1), result(is_error=True))]
    graph = fold("c", [proposed(n=1), events.Approved(action="a", revision=1), *reports])
    assert sum(isinstance(fact, Call) for fact in graph.facts) == 1
    assert graph.actions["a"].status == "failed"


def test_a_failed_repeat_does_not_erase_the_call_that_succeeded():
    graph = graph_of(call("refund", n=1), result(), call("refund", n=1), result(is_error=True))
    assert list(graph.made) == [call_key("refund", {"n": 1})]


def test_any_of_several_parallel_calls_can_complete_the_action():
    both = call("refund", n=1) | {
        "tool_calls": call("refund", n=1)["tool_calls"] + call("refund", "c2", n=2)["tool_calls"]
    }
    assert fold("c", [proposed(n=2), events.Posted(message=both)]).actions["a"].status == "done"


def test_a_trusted_result_replaces_a_made_up_one():
    made_up = events.Posted(message=result("paid", id="a"), trusted=False)
    graph = fold("c", [proposed(n=1), events.Approved(action="a", revision=1), made_up])
    assert not graph.completed
    graph.apply(events.Posted(message=result("declined", id="a", is_error=True)))
    assert (graph.actions["a"].status, graph.actions["a"].result) == ("failed", "declined")
