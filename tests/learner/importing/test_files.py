"""One conversation, in every dialect and container."""

import gzip
import json

import pytest
import yaml

from oncue.core.errors import InvalidInput
from oncue.core.graph import fold
from oncue.learner.importing.files import read_rows
from tests.shop import agent, call, graph_of, result, user

ARGUMENTS = {"order_id": "007", "amount": 80}
CALL = {"name": "refund", "arguments": ARGUMENTS}
OPENAI = [user("Refund é"), call("refund", **ARGUMENTS), result("Sent"), agent("Done")]


def sharegpt(*turns):
    return {"conversations": [{"from": who, "value": text} for who, text in turns]}


DIALECTS = {
    "openai": {"messages": OPENAI},
    "bare": OPENAI,
    "request_log": {"messages": OPENAI[:3], "response": {"choices": [{"message": OPENAI[3]}]}},
    "args": [
        OPENAI[0],
        {"role": "assistant", "tool_calls": [{"id": "c1", "name": "refund", "args": ARGUMENTS}]},
        *OPENAI[2:],
    ],
    "function_call": {
        "messages": [
            OPENAI[0],
            {"role": "assistant", "function_call": CALL | {"arguments": json.dumps(ARGUMENTS)}},
            {"role": "function", "name": "refund", "content": "Sent"},
            OPENAI[3],
        ]
    },
    "anthropic": {
        "messages": [
            user([{"type": "text", "text": "Refund é"}]),
            agent(
                [
                    {"type": "thinking", "thinking": "hm"},
                    {"type": "tool_use", "id": "t", "name": "refund", "input": ARGUMENTS},
                ]
            ),
            user([{"type": "tool_result", "tool_use_id": "t", "content": [{"type": "text", "text": "Sent"}]}]),
            OPENAI[3],
        ]
    },
    "sharegpt": sharegpt(
        ("human", "Refund é"), ("function_call", json.dumps(CALL)), ("observation", "Sent"), ("gpt", "Done")
    ),
    "tagged": sharegpt(
        ("Human", "Refund é"),
        ("gpt", f"<tool_call>\n{json.dumps(CALL)}\n</tool_call>"),
        ("tool", "Sent"),
        ("GPT", "Done"),
    ),
    "abcd": {
        "convo_id": 1,
        "original": [["customer", "Refund é"], ["action", "Sent"], ["agent", "Done"]],
        "delexed": [
            {"targets": ["x", None, tool, values, -1]}
            for tool, values in [(None, []), ("refund", ["007", "80"]), (None, [])]
        ],
    },
}
CONTAINERS = {
    "a.jsonl": lambda record: f"{json.dumps(record)}\n\n".encode() * 2,
    "lines.json": lambda record: f"{json.dumps({'data': [record]})}\n".encode() * 2,
    "a.JSON": lambda record: json.dumps([record] * 2, indent=1, ensure_ascii=False).encode("utf-16"),
    "splits.json.gz": lambda record: gzip.compress(
        json.dumps({"test": [record], "train": [record]}).encode("utf-8-sig")
    ),
    "a.yaml": lambda record: yaml.safe_dump({"conversations": [record] * 2}, default_style="'").encode(),
}


@pytest.fixture
def read(tmp_path, catalog):
    def read(name, content, complain=pytest.fail, **options):
        (tmp_path / name).write_bytes(content)
        return [fold("", row.transcript.events()) for row in read_rows(tmp_path / name, complain, catalog, **options)]

    return read


@pytest.mark.parametrize(
    ("dialect", "container"),
    [(one, "a.jsonl") for one in DIALECTS] + [(d, c) for d in ("sharegpt", "abcd") for c in CONTAINERS],
)
def test_every_form_gives_the_same_facts(read, dialect, container):
    graphs = read(container, CONTAINERS[container](DIALECTS[dialect]))
    assert [graph.facts for graph in graphs] == [graph_of(*OPENAI, at=None).facts] * 2
    assert graphs[0].completed == {"refund"}


def test_anthropics_parallel_calls_errors_and_words_keep_their_order(read):
    uses = [{"type": "tool_use", "id": id, "name": id, "input": {}} for id in "ab"]
    results = [
        {"type": "tool_result", "tool_use_id": "b", "is_error": True},
        {"type": "tool_result", "tool_use_id": "a"},
    ]
    text = {"type": "text", "text": "hi"}
    (graph,) = read(
        "a.json", json.dumps({"system": "Be kind", "messages": [agent([text, *uses]), user([*results, text])]}).encode()
    )
    assert [type(fact).__name__ for fact in graph.facts] == [
        "Speech",
        "Speech",
        "Call",
        "Call",
        "Result",
        "Result",
        "Speech",
    ]
    assert graph.completed == {"a"}


def test_one_split_can_be_chosen(read):
    assert len(read("a.json.gz", CONTAINERS["splits.json.gz"](DIALECTS["abcd"]), split="test")) == 1


def test_a_cut_file_keeps_what_came_before_the_cut(read):
    problems = []
    assert (
        len(read("a.json", json.dumps([DIALECTS["openai"], 7, DIALECTS["openai"]]).encode()[:-9], problems.append)) == 1
    )
    assert "conversation 2: a conversation must be an object" in problems[0] and "not JSON after" in problems[1]


@pytest.mark.parametrize(
    ("name", "message"), [("a.jsonl", "ending .json"), ("a.xlsx", "workbook"), ("a.json.gz", "gzip")]
)
def test_a_misnamed_file_says_what_to_do(read, name, message):
    with pytest.raises(InvalidInput, match=message):
        read(name, json.dumps([DIALECTS["openai"]], indent=1).encode())


@pytest.mark.parametrize(
    "message",
    [
        agent([{"type": "mcp_tool_use", "name": "refund"}]),
        agent([{"toolUse": {"name": "refund"}}]),
        agent("<functioncall> {...}"),
        agent("Sure") | {"toolCalls": [CALL]},
        {"role": "model", "parts": [{"functionCall": CALL}]},
    ],
)
def test_a_call_in_an_unknown_form_is_refused_and_not_learned_as_silence(read, message):
    assert not read("a.json", json.dumps([user("Hi"), message]).encode(), (problems := []).append)
    assert len(problems) == 1 and "messages.1: " in problems[0] and "not read" in problems[0]


def test_a_split_that_cannot_apply_is_refused(read):
    with pytest.raises(InvalidInput, match="no split 'test'"):
        read("a.json", json.dumps([DIALECTS["openai"]]).encode(), split="test")
