import pytest
import yaml

from oncue.learner.doctor import examine


def failures(project, **changes):
    project.config.write_text(yaml.safe_dump(yaml.safe_load(project.config.read_text()) | changes))
    return {found.check: found for found in examine(project.config) if found.remedy}


def test_a_new_project_passes(project):
    assert failures(project) == {}


@pytest.mark.parametrize("check", ["model", "encoder"])
def test_a_model_that_learning_could_not_load_is_named(project, tmp_path, check):
    (empty := tmp_path / "empty").mkdir()
    changes = {"model": {"name": str(empty)}, "learn": {"second_opinion": {"encoder": str(empty)}}}
    section = "model" if check == "model" else "learn"
    found = failures(project, **{section: changes[section]})
    assert list(found) == [check] and str(empty) in found[check].found


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({"webhooks": [{"url": "http://127.0.0.1/hook", "secret": "${ONCUE_UNSET}"}]}, "ONCUE_UNSET"),
        ({"learn": {"grpo": {"rewards": {"timeing": 1}}}}, "timeing"),
        ({"simulation": {"environment": "shoop"}}, "shoop"),
        ({"webhooks": [{"url": "http://127.0.0.1", "secret": "not base64!"}]}, "base64"),
    ],
)
def test_a_name_that_would_fail_only_later_is_found(project, changes, name):
    assert name in failures(project, **changes)["settings"].found
