"""Servers as child processes, on loopback."""

import os
import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress

ONCUE = [sys.executable, "-m", "oncue"]
KEY = uuid.uuid4().hex


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def listening(command, port, **options):
    with subprocess.Popen(
        list(map(str, command)), env=os.environ | {"ONCUE_API_KEY": KEY}, stdout=sys.stderr, **options
    ) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            yield process
        finally:
            process.terminate()


@contextmanager
def server(config, *flags):
    with listening([*ONCUE, "serve", *flags, "--port", port := free_port(), "--config", config], port):
        yield port
