import json

import pytest

from oncue.learner.importing import Tally, import_file
from tests.shop import call, conversation, user


@pytest.fixture
def load(project, tmp_path):
    def load(content):
        (tmp_path / "in.jsonl").write_bytes(content if isinstance(content, bytes) else lines(*content).encode())
        tally, problems = Tally(), []
        import_file(tmp_path / "in.jsonl", project.log, project.catalog, problems.append, tally)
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
    old_form = {"messages": [{"role": "assistant", "function_call": {"name": "refund"}}]}
    content = f"{lines(conversation(1))}\n{{oops\n{lines({'id': 'x'}, old_form)}".encode() + b'["caf\xe9"]\n'
    tally, problems = load(content + lines(conversation(2)).encode())
    assert (tally.added, tally.bad) == (2, 4)
    starts = ["3: not JSON", "4: messages: Field required", "5: messages.0: function_call", "6: not UTF-8"]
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
