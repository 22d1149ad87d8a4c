import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from time import sleep

import httpx2

from tests.processes import oncue, serve
from tests.shop import user


def test_an_acknowledged_message_survives_kill_9(tmp_path, project):
    acknowledged = {name: [] for name in "abcd"}

    def write(client, name):
        with suppress(httpx2.TransportError):
            for number in range(5000):
                client.post(
                    f"/v1/conversations/{name}/messages", json={"messages": [user(str(number))]}
                ).raise_for_status()
                acknowledged[name].append(user(str(number)))

    with serve(tmp_path) as (client, process), ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, client, name) for name in acknowledged]
        while min(map(len, acknowledged.values())) < 20 and not any(writer.done() for writer in writers):
            sleep(0.01)
        process.kill()
    with serve(tmp_path) as (client, _):
        for name, messages in acknowledged.items():
            assert len(messages) >= 20
            assert client.get(f"/v1/conversations/{name}").json()["messages"][: len(messages)] == messages


def test_the_first_start_makes_a_key_that_is_stored_only_as_a_hash(tmp_path, project):
    project.keys.create("helpdesk", ["backend"])
    with serve(tmp_path, key="") as (client, process):
        key = process.stdout.readline().split()[-1]
        assert client.get("/metrics").status_code == 401
    with serve(tmp_path, key="") as (client, process):
        assert client.get("/metrics", headers={"Authorization": f"Bearer {key}"}).status_code == 200
    assert not any(key.encode() in path.read_bytes() for path in project.state.glob("oncue.db*"))


def test_errors_are_one_line_with_a_remedy(tmp_path, tools_file):
    assert "oncue init" in oncue(tmp_path, "serve", expect=1).stderr
    oncue(tmp_path, "init", "--tools", tools_file)
    assert "exists already" in oncue(tmp_path, "init", "--tools", tools_file, expect=1).stderr
    assert (
        oncue(tmp_path, "import", "gone.jsonl", expect=1).stderr
        == "Error: Cannot read gone.jsonl: No such file or directory.\n"
    )
    with (tmp_path / "oncue.yaml").open("a") as config:
        config.write("rules: {refnud: {mode: off}}")
    assert oncue(tmp_path, "serve", "--port", 0, expect=1).stderr.endswith("did you mean 'refund'?\n")
    assert "oncue learn" in oncue(tmp_path, "eval", "gone.jsonl", expect=1).stderr


def test_a_server_without_a_policy_does_not_import_torch():
    code = "import sys, oncue.cli.main, oncue.api.app, oncue.learner.importing; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_traces_go_out_when_asked_for_and_hold_no_message_text(crm, tmp_path, monkeypatch):
    crm.configure(tmp_path)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", crm.url)
    with serve(tmp_path) as (client, _):
        client.post("/v1/conversations/c/messages", json={"messages": [{"role": "user", "content": "zebra"}]})
    sent = b"".join(request.body for request in crm.received if request.path == "/v1/traces")
    assert b"decide" in sent and b"/v1/conversations/" in sent and b"zebra" not in sent
