import pytest

from tests.shop import call, result, user

MESSAGES = "/v1/conversations/c/messages"


def problem(response, status):
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert response.json()["status"] == status
    return response.json()["detail"]


@pytest.mark.parametrize("header", ["", "Bearer ", "Bearer wrong", "Basic test-key"])
def test_only_health_and_docs_are_open(client, header):
    client.headers["Authorization"] = header
    paths = client.get("/openapi.json").json()["paths"]
    opened = {path for path, verbs in paths.items() for verb in verbs if client.request(verb, path).status_code != 401}
    assert opened == {"/healthz", "/readyz"}
    assert "Bearer" in problem(client.post(MESSAGES, content="not json"), 401)


def test_messages_read_back_as_they_came(client, post):
    messages = [user("Grüße 👋") | {"name": "kim"}, call("lookup", id="7"), result("[]", id="7")]
    post(*messages, context={"plan": "gold"})
    state = client.get("/v1/conversations/c").json()
    assert (state["id"], state["policy"], state["messages"], state["context"]) == (
        "c",
        "v1",
        messages,
        {"plan": "gold"},
    )


def test_without_a_policy_messages_are_stored_and_the_answer_says_so(client, post, serving):
    serving.policy = None
    state = post(user("hello"))
    assert (state["policy"], state["actions"]) == (None, []) and "no policy yet" in state["no_decision"]
    assert client.get("/v1/conversations/c").json()["messages"] == [user("hello")]
    assert client.get("/readyz").json() == {"status": "ready", "policy": None}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("{", "JSON"),
        ('{"messages": [{"role": "robot", "content": "x"}]}', "messages.0.role"),
        ('{"messages": [{"role": "user", "text": "x"}]}', "needs content"),
        ('{"messages": [{"role": "user", "content": "\\ud83d"}]}', "surrogate"),
        ('{"messages": [], "context": {"n": NaN}}', "NaN"),
        ('{"messages": [], "context": {"n": %s}}' % ("[" * 100 + "]" * 100), "nested"),
        ('{"messages": [], "lern": false}', "lern"),
        ('{"messages": [], "at": "9999-12-31T00:00:00Z"}', "year"),
        (
            '{"messages": [{"role": "assistant", "tool_calls": [{"function": {"name": "t", "arguments": "{"}}]}]}',
            "not JSON",
        ),
    ],
)
def test_a_bad_body_names_the_cause_and_stores_nothing(client, body, cause):
    assert cause in problem(client.post(MESSAGES, content=body, headers={"Content-Type": "application/json"}), 422)
    problem(client.get("/v1/conversations/c"), 404)


def test_an_oversized_body_is_refused_even_in_chunks(client):
    problem(client.post(MESSAGES, content=b" " * 5_000_000), 413)
    problem(client.post(MESSAGES, content=iter([b" " * 5_000_000])), 413)


def test_an_outcome_needs_a_conversation_and_a_score_in_range(client, post):
    problem(client.post("/v1/conversations/c/outcome", json={"score": 1}), 404)
    post(user("hello"))
    problem(client.post("/v1/conversations/c/outcome", json={"score": 1.5}), 422)
    problem(client.post("/v1/conversations/c/actions/nope/reject"), 404)
    assert client.post("/v1/conversations/c/outcome", json={"score": 0.5}).json()["outcome"] == 0.5


def test_an_erased_conversation_is_gone_and_its_id_starts_afresh(client, post, engine, renderer, project):
    post(user("secret"))
    assert client.delete("/v1/conversations/c").status_code == 204
    assert not any(b"secret" in path.read_bytes() for path in project.state.glob("oncue.db*"))
    problem(client.delete("/v1/conversations/c"), 404)
    post(user("hello"))
    assert client.get("/v1/conversations/c").json()["messages"] == [user("hello")]
    assert "secret" not in renderer.decode(engine.prompts[-1])


def test_metrics_count_requests_without_ids_or_text(client):
    client.post("/v1/conversations/private-id/messages", json={"messages": [user("private words")]})
    metrics = client.get("/metrics").text
    assert 'oncue_request_seconds_count{route="post_messages",status="200"}' in metrics
    assert "private" not in metrics
