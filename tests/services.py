"""A real PostgreSQL and a real vLLM, started on loopback. Tests that need one are skipped where it is absent."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import httpx2
import psycopg
import pytest
import torch

from oncue.agent.embedded.network import fastest_dtype

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def absent(reason):
    """CI sets ONCUE_TEST_ALL, so that nothing is skipped there unnoticed."""
    (pytest.fail if os.environ.get("ONCUE_TEST_ALL") else pytest.skip)(reason)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._folder, self._port = programs, folder, free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "--auth=trust", "--username=oncue", "--encoding=UTF8", "--locale=C", "--no-sync")

    def start(self):
        self._run("pg_ctl", "start", "--log=log", f"--options=-h 127.0.0.1 -p {self._port} -k {self._folder}")

    def stop(self):
        """As in a crash: it must recover from its write-ahead log."""
        self._run("pg_ctl", "stop", "--mode=immediate")

    def new_database(self):
        url, name = f"postgresql://oncue@127.0.0.1:{self._port}", f"test_{uuid4().hex}"
        with psycopg.connect(f"{url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{url}/{name}"

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments, "--pgdata=data"]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def running_postgres():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    if not found[0]:
        absent("PostgreSQL is not installed")
    with TemporaryDirectory() as folder:
        (server := Postgres(Path(found[0]).parent, folder)).start()
        try:
            yield server
        finally:
            server.stop()


class Vllm:
    """ONCUE_TEST_VLLM is the path of a `vllm` command."""

    def __init__(self, log, slots=2):
        self.port, self._log, self._slots = free_port(), log, slots
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        if not (command := os.environ.get("ONCUE_TEST_VLLM")):
            absent("ONCUE_TEST_VLLM does not name a vllm command")
        dtype = str(fastest_dtype(torch.device("cpu"))).removeprefix("torch.")
        flags = (
            f"--host 127.0.0.1 --port {self.port} --enable-lora --max-loras {self._slots} --max-model-len 2560 "
            f"--dtype {dtype} --enforce-eager --structured-outputs-config.backend guidance --generation-config vllm "
            "--enable-prompt-tokens-details --block-size 32"
        )
        with self._log.open("a") as log:
            environment = os.environ | {"VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1"}
            self.process = subprocess.Popen(
                [command, "serve", MODEL, *flags.split()],
                env=environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self

    def wait(self):
        deadline = time.monotonic() + 400
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx2.TransportError):
                return self.adapters()
            time.sleep(0.5)
        raise AssertionError(f"vLLM did not start: {self._log.read_text()[-3000:]}")

    def adapters(self):
        cards = httpx2.get(f"{self.url}/v1/models", trust_env=False).json()["data"]
        return [card["id"] for card in cards if card["parent"]]

    def stop(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
