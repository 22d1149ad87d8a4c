"""Kill the server at random moments while it takes approvals. Usage: python -m tests.crashes [KILLS]

Fails if the CRM received any write twice, or if anything that was acknowledged is missing afterwards.
"""

import json
import multiprocessing
import socket
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from uuid import uuid4

import httpx2

from tests.crm import Obedient, ask, eventually, running_crm
from tests.desk import Desk, server_for

PROCESSES = multiprocessing.get_context("forkserver")


def _serve(folder, listener, policy):
    server_for(folder, policy=policy)[1].run([listener])


@contextmanager
def killable(folder, policy=Obedient):
    """A server in a process of its own, which gets SIGKILL when the block ends."""
    PROCESSES.set_forkserver_preload(["tests.desk", "alembic.runtime.migration", "sqlalchemy.dialects.sqlite"])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = PROCESSES.Process(target=_serve, args=(folder, listener, policy))
        process.start()
        desk = Desk(listener.getsockname()[1])
        desk.process = process
    try:
        desk.get("/readyz").raise_for_status()
        yield desk
    finally:
        process.kill()
        process.join()


def _customer(desk, posted, approved):
    with suppress(httpx2.TransportError):
        for _ in range(1000):
            path = f"/v1/conversations/{(order := uuid4().hex)}"
            state = desk.post(f"{path}/messages", json={"messages": [ask("refund", order=order)]}).json()
            posted.append(order)
            desk.post(f"{path}/actions/{state['actions'][0]['id']}/approve", json={"revision": 1}).raise_for_status()
            approved.append(order)


def main(kills):
    rng, posted, approved = Random(0), [], []
    with running_crm() as crm, TemporaryDirectory() as name, ThreadPoolExecutor() as pool:
        crm.configure(Path(name), serve={"wait_seconds": 0})
        for _ in range(kills):
            with killable(Path(name)) as desk:
                customers = [pool.submit(_customer, desk, posted, approved) for _ in range(4)]
                time.sleep(rng.uniform(0.02, 0.25))
            for customer in customers:
                customer.result()
        with killable(Path(name)) as desk:

            def status(order):
                return desk.get(f"/v1/conversations/{order}").raise_for_status().json()["actions"][0]["status"]

            ended = {order: eventually(lambda order=order: status(order).replace("running", "")) for order in posted}
    writes = Counter(body["order"] for body in crm.bodies())
    figures = {
        "kills": kills,
        "approved": len(approved),
        "statuses": Counter(ended.values()),
        "sent_twice": sum(count > 1 for count in writes.values()),
        "approvals_lost": sum(ended[order] not in ("done", "unknown") for order in approved),
        "done_but_unsent": sum(status == "done" and order not in writes for order, status in ended.items()),
        "sent_but_unrecorded": sum(ended[order] not in ("done", "unknown") for order in writes),
    }
    print(json.dumps(figures))
    return not approved or any(list(figures.values())[3:])


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 200))
