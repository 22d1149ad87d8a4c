"""No container runs here. These check the files with their own tools, and against the product."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families
from typer.main import get_command

import oncue.agent.embedded.engine
import oncue.agent.vllm.replica  # noqa: F401 - each engine declares its metrics
from oncue.cli.main import app
from oncue.core.settings import Settings
from tests.services import absent

DEPLOY = Path(__file__).parents[2] / "deploy"


def run(program, *arguments, **environment):
    if not shutil.which(program):
        absent(f"{program} is not installed")
    return subprocess.run(
        [program, *arguments], cwd=DEPLOY, env=os.environ | environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def parses(arguments):
    command = get_command(app).commands[arguments[0]]
    return command.make_context(arguments[0], arguments[1:])


@pytest.mark.parametrize(
    "path", [*DEPLOY.glob("configs/*"), DEPLOY / "compose/config/oncue.yaml"], ids=lambda path: path.name
)
def test_the_ready_settings_are_valid(path):
    assert Settings.model_validate(yaml.safe_load(path.read_text())).vllm


def test_compose_keeps_vllm_private_and_runs_real_commands():
    secrets = dict.fromkeys(["ONCUE_API_KEY", "POSTGRES_PASSWORD", "GRAFANA_PASSWORD", "ONCUE_METRICS_KEY"], "x")
    found = yaml.safe_load(run("docker-compose", "--file", "compose/compose.yaml", "config", **secrets))
    for name in ("vllm", "postgres"):
        assert list(found["services"][name]["networks"]) == ["private"] and "ports" not in found["services"][name]
    assert found["networks"]["private"]["internal"]
    assert all(parses(found["services"][name]["command"]) for name in ("api", "learner"))


def test_the_chart_renders_settings_and_commands_that_oncue_takes():
    run("helm", "lint", "--strict", "helm/oncue")
    rendered = run("helm", "template", "desk", "helm/oncue", "--set", "vllm.replicas=2,learner.gpus=8")
    found = {(one["kind"], one["metadata"]["name"]): one for one in yaml.safe_load_all(rendered) if one}
    settings = Settings.model_validate(yaml.safe_load(found["ConfigMap", "desk-config"]["data"]["oncue.yaml"]))
    assert settings.vllm.urls == [f"http://desk-vllm-{n}.desk-vllm:8000" for n in range(2)]
    pods = found["Deployment", "desk-api"]["spec"], found["CronJob", "desk-learner"]["spec"]["jobTemplate"]["spec"]
    api, learner = (pod["template"]["spec"]["containers"][0] for pod in pods)
    assert parses(api["args"]) and parses(learner["args"]) and learner["resources"]["limits"]["nvidia.com/gpu"] == 8
    allowed = [
        peer["podSelector"]["matchLabels"] for peer in found["NetworkPolicy", "desk-vllm"]["spec"]["ingress"][0]["from"]
    ]
    assert allowed == [pod["template"]["metadata"]["labels"] for pod in pods]


def test_a_tool_is_switched_off_although_helm_reads_off_as_false(tmp_path):
    (values := tmp_path / "values.yaml").write_text("settings: {rules: {refund: {mode: off}}}")
    rendered = run("helm", "template", "desk", "helm/oncue", "--values", values, "--show-only", "templates/config.yaml")
    config = next(yaml.safe_load_all(rendered))["data"]["oncue.yaml"]
    assert Settings.model_validate(yaml.safe_load(config)).rules["refund"].mode == "off"


def test_the_dashboard_and_the_alerts_name_metrics_that_exist(client):
    families = list(text_string_to_metric_families(client.get("/metrics").text))
    endings = {"counter": ["_total"], "histogram": ["_bucket", "_count", "_sum"]}
    exposed = {family.name + ending for family in families for ending in endings.get(family.type, [""])}
    panels = json.loads((DEPLOY / "monitoring/dashboard.json").read_text())["panels"]
    rules = yaml.safe_load((DEPLOY / "monitoring/alerts.yml").read_text())["groups"][0]["rules"]
    queries = [one["expr"] for one in [*rules, *(target for panel in panels for target in panel["targets"])]]
    used = set(re.findall(r"\b(?:oncue|process)_\w+", " ".join(queries)))
    assert len(used) > 10 and used - exposed == set()
