import pytest

from oncue.core.errors import InvalidInput
from oncue.storage.project import Project


def test_an_unknown_key_suggests_the_nearest(tmp_path):
    (tmp_path / "oncue.yaml").write_text("tools: [{file: t.json}]\nlearn:\n  epoch: 2\n")
    with pytest.raises(InvalidInput, match="learn: unknown key 'epoch'; did you mean 'epochs'"):
        Project(tmp_path / "oncue.yaml")
