from pathlib import Path

import pytest
import yaml

from oncue.core.errors import InvalidInput
from oncue.core.settings import Settings
from oncue.storage.project import Project


def test_an_unknown_key_suggests_the_nearest(tmp_path):
    (tmp_path / "oncue.yaml").write_text("tools: [{file: t.json}]\nlearn:\n  epoch: 2\n")
    with pytest.raises(InvalidInput, match="learn: unknown key 'epoch'; did you mean 'epochs'"):
        Project(tmp_path / "oncue.yaml")


def test_the_documented_defaults_are_the_defaults():
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    documented = yaml.safe_load(page.split("```yaml")[1].split("```")[0])
    assert documented == Settings(tools=documented["tools"]).model_dump() | {"tools": documented["tools"]}
