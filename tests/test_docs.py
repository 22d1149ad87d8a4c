"""The docs' examples, against the product."""

import json
import re
import shlex
from pathlib import Path

import pytest
import yaml
from typer.main import get_command

from oncue.cli.main import app
from oncue.core.settings import Settings
from tests.processes import KEY, oncue
from tests.runtime.test_faults import texts
from tests.shop import user

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_settings_and_links_are_real(page):
    for line in re.findall(r"^oncue (.*)", "".join(blocks(page, "sh")).replace("\\\n", ""), re.M):
        command, arguments = get_command(app), shlex.split(line.partition("&&")[0], comments=True)
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        command.make_context("oncue", arguments)
    for settings in map(yaml.safe_load, blocks(page, "yaml")):
        if "messages" not in settings:  # that is a mapping of columns
            Settings.model_validate({"tools": [{"file": "tools.json"}]} | settings)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall("^#+ (.*)", linked.read_text(), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], (
            target,
            anchor,
        )


def test_the_two_clients_examples_run(start):
    desk = start()
    given = {"key": KEY, "history": [user("hello")], "operator_agrees": bool}
    for page in ("docs/agent-mode.md", "docs/api.md"):
        exec(blocks(page, "python")[0].replace(":8000", f":{desk.base_url.port}"), given)
    assert texts(desk, "/v1/conversations/42") == ["hello", "How can I help?", "Please refund $65 on order 70413"]


def test_the_example_environment_runs(project, judge):
    (project.home / "hotel.py").write_text(blocks("docs/simulation.md", "python")[0])
    judge.script = lambda lines: {"actions": [{"tool": "switch_on", "status": "ready"}]}
    with project.config.open("a") as settings:
        settings.write(f"prompted: {{base_url: '{judge.settings.base_url}', model: m}}\n")
    assert (
        json.loads(oncue(project.home, "simulate", "--environment", "hotel.py:Hotel", "--json").stdout)["pass^4"] == 1
    )
