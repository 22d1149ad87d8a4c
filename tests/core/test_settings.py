from pathlib import Path

import pytest
import yaml

from oncue.core.errors import InvalidInput
from oncue.core.settings import Settings
from oncue.storage.project import Project


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("rules: {refund: {mode: off}}\nlearn: {}\nrules: {cancel: {mode: off}}", "rules"),
        ("rules:\n  refund: {consent: true}\n  'refund': {mode: auto}", "refund"),
    ],
)
def test_a_key_given_twice_is_refused_and_does_not_replace_the_first(tmp_path, text, key):
    (tmp_path / "oncue.yaml").write_text(f"tools: [{{file: t.json}}]\n{text}")
    with pytest.raises(InvalidInput, match=f"oncue.yaml: the key '{key}' appears twice"):
        Project(tmp_path / "oncue.yaml")


def test_a_merged_key_may_be_overridden(tmp_path):
    rules = "rules:\n  refund: &strict {mode: auto, consent: true}\n  cancel: {<<: *strict, consent: false}"
    (tmp_path / "oncue.yaml").write_text(f"tools: [{{file: t.json}}]\n{rules}")
    rule = Project(tmp_path / "oncue.yaml").settings.rules["cancel"]
    assert (rule.mode, rule.consent) == ("auto", False)


def test_an_unknown_key_suggests_the_nearest(tmp_path):
    (tmp_path / "oncue.yaml").write_text("tools: [{file: t.json}]\nlearn:\n  epoch: 2\n")
    with pytest.raises(InvalidInput, match="learn: unknown key 'epoch'; did you mean 'epochs'"):
        Project(tmp_path / "oncue.yaml")


def test_the_documented_defaults_are_the_defaults():
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    documented = yaml.safe_load(page.split("```yaml")[1].split("```")[0])
    assert documented == Settings(tools=documented["tools"]).model_dump() | {"tools": documented["tools"]}
