import pytest

from oncue.cli.output import output_file
from oncue.core.errors import Conflict
from tests.processes import oncue
from tests.shop import write_conversations


def test_a_file_appears_whole_and_private_or_not_at_all(tmp_path):
    with pytest.raises(KeyError), output_file(path := tmp_path / "out") as file:
        file.write("half")
        raise KeyError
    assert not list(tmp_path.iterdir())
    with output_file(path) as file:
        file.write("whole")
    with pytest.raises(Conflict), output_file(path):
        pytest.fail("it exists")
    assert path.read_text() == "whole" and not path.stat().st_mode & 0o077


@pytest.mark.parametrize("command", [["annotate", "--output"], ["reactions", "past.jsonl", "--output"]])
def test_a_command_replaces_its_own_output_and_never_the_conversations(project, command):
    write_conversations(past := project.home / "past.jsonl", range(2))
    past.write_text(past.read_text().replace(', "', ', "segments": [{}], "statuses": [], "', 1))
    before = past.read_bytes()
    oncue(project.home, "import", past)
    for _ in range(2):
        oncue(project.home, *command, "out.jsonl")
    for refused in (command, ["eval", past, "--policy", "never", "--html"]):
        assert "is not overwritten" in oncue(project.home, *refused, past, expect=1).stderr
    assert past.read_bytes() == before
