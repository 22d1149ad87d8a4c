import json

import pytest

from oncue.core.events import Opened, Posted, Scored
from oncue.learner.importing.files import read_rows
from oncue.learner.importing.inference import infer_catalog
from oncue.learner.importing.store import Tally, store
from oncue.storage.log import Addition
from oncue.tools.catalog import read_tools
from tests.shop import call, conversation, user


@pytest.fixture
def load(project, tmp_path):
    def load(content, **options):
        (tmp_path / "in.jsonl").write_bytes(content if isinstance(content, bytes) else lines(*content).encode())
        tally, problems = Tally(), []
        rows = read_rows(tmp_path / "in.jsonl", problems.append)
        store(rows, project.log, project.catalog, problems.append, tally, **options)
        return tally, [problem.split("in.jsonl:")[1] for problem in problems]

    return load


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_a_repeat_changes_nothing_with_or_without_ids(load):
    rows = [conversation(1), {"messages": [user("hi")]}, conversation(1)]
    assert load(rows) == (Tally(added=2, unchanged=1), [])
    assert load(rows) == (Tally(unchanged=3), [])


def test_a_longer_export_extends_and_a_different_one_is_refused(load, project):
    load([{"id": 7, "messages": [user("a")]}])
    assert load([{"id": "7", "messages": [user("a"), user("b")]}])[0] == Tally(extended=1)
    assert "different conversation" in load([{"id": 7, "messages": [user("z")]}])[1][0]
    assert [event.message.text for event in project.log.read("7")] == ["a", "b"]


def test_bad_rows_are_named_by_line_and_the_rest_are_kept(load):
    nameless = {"messages": [{"role": "assistant", "function_call": "refund"}]}
    content = f"{lines(conversation(1))}\n{{oops\n{lines({'id': 'x'}, nameless)}".encode() + b'["caf\xe9"]\n'
    tally, problems = load(content + lines(conversation(2)).encode())
    assert tally.added == 2
    starts = ["3: not JSON", "4: messages: Field required", "5: messages.0: a call must", "6: not UTF-8"]
    assert [problem[: len(start)] for problem, start in zip(problems, starts, strict=True)] == starts


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same_file(load, encoding):
    clean = lines(conversation(1), conversation(2))
    load(clean.encode())
    saved = clean.replace("\n", "\r\n\r\n").replace('"user"', '"User"').replace('"messages"', '"Messages"')
    assert load(saved.encode(encoding)) == (Tally(unchanged=2), [])


def test_unknown_tools_and_parameters_are_counted(load):
    assert load([{"messages": [user("hi"), call("Refund", id=""), call("refund", orderId=1)]}])[0].unknown == {
        "Refund": 1,
        "refund.orderId": 1,
    }


def test_only_an_imported_conversation_can_be_replaced(load, project):
    project.log.append(Addition("live", 0, [Opened(by="k"), Posted(message=user("a"))]))
    load([{"id": "old", "messages": [user("a"), user("b")]}])
    tally, (problem,) = load([{"id": id, "messages": [user("z")]} for id in ("old", "live")], replace=True)
    assert tally == Tally(replaced=1) and "served conversation" in problem
    assert [project.log.read(id)[-1].message.text for id in ("old", "live")] == ["z", "a"]


def test_a_served_conversation_takes_an_outcome_but_no_more_messages(load, project):
    project.log.append(Addition("live", 0, [Opened(by="k"), Posted(message=user("a"))]))
    tally, (problem,) = load([{"id": "live", "messages": [user("a"), call("refund", order_id="1")]}])
    assert tally == Tally() and "served conversation" in problem and len(project.log.read("live")) == 2
    assert load([{"id": "live", "messages": [user("a")], "outcome": 1}]) == (Tally(extended=1), [])


def test_an_outcome_is_kept_once(load, project):
    rows = [{"id": "a", "outcome": 0.0, "messages": [user("a")]}, {"outcome": "solved", "messages": [user("a")]}]
    assert [load(rows), load(rows)] == [(Tally(added=2), []), (Tally(unchanged=2), [])]
    assert project.log.read("a")[1:] == [Scored(score=0)]


def test_a_parameter_is_required_if_every_imported_call_has_it(load, project, tmp_path):
    load([{"messages": [call("pay", to="a", sum=1, items=[{"n": 1}])]}])
    load([{"messages": [call("pay", to="b", sum=2.5, note="x"), call("ping")]}])
    project.log.append(Addition("live", 0, [Posted(message=call("planted"))]))
    assert infer_catalog(project.log, tmp_path / "found.json") == 2
    pay, ping = read_tools(tmp_path / "found.json")
    assert (pay.required, ping.parameters) == ({"to", "sum"}, {})
    types = {name: schema["type"] for name, schema in pay.parameters.items()}
    assert types == {"to": "string", "sum": "number", "items": "array", "note": "string"}


def test_an_outcome_on_another_scale_is_reported(load):
    assert "5 is not from 0 to 1" in load([{"outcome": 5, "messages": [user("a")]}])[1][0]


def test_sharegpt_keeps_words_under_any_usual_key_and_reads_tagged_results(load, project):
    tagged = "<tool_response>\nok\n</tool_response>"
    turns = [
        {"from": "human", "content": tagged},
        {"from": "gpt", "text": '<tool_call>{"name": "call_manager", "arguments": {}}</tool_call>'},
        {"from": "human", "value": tagged},
    ]
    _, problems = load([{"id": "a", "conversations": turns}, {"conversations": [{"from": "human", "said": "hi"}]}])
    stored = [(event.message.role, event.message.text) for event in project.log.read("a")]
    assert stored == [("user", tagged), ("assistant", ""), ("tool", "ok")] and "under `value`" in problems[0]
