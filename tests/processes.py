"""The real command and the real server, as child processes."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx2

ONCUE = [sys.executable, "-m", "oncue"]
KEY = "test-key"


def oncue(folder, *arguments, expect=0, command=ONCUE):
    done = subprocess.run([*command, *map(str, arguments)], cwd=folder, capture_output=True, text=True)
    assert done.returncode == expect, done.stderr
    return done


@contextmanager
def serve(folder, *arguments, key=KEY):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*ONCUE, "serve", "--port", str(port), *arguments]
    environment = os.environ | {"ONCUE_API_KEY": key}
    with (
        subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as process,
        httpx2.Client(
            base_url=f"http://127.0.0.1:{port}", headers={"Authorization": f"Bearer {KEY}"}, timeout=60, trust_env=False
        ) as client,
    ):
        try:
            deadline = time.monotonic() + 120
            while True:
                with suppress(httpx2.TransportError):
                    client.get("/healthz")
                    break
                assert process.poll() is None and time.monotonic() < deadline, "the server did not start"
                time.sleep(0.1)
            yield client, process
        finally:
            process.terminate()
