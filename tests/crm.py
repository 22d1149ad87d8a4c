"""A mock CRM on a real socket, and a policy that proposes whatever it is told to."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import yaml

from oncue.agent.decision import Candidate, Decision
from oncue.agent.timing import Calibration
from oncue.core.events import Decided, Source
from oncue.core.facts import from_user


def _operation(name, properties, required):
    schema = {"type": "object", "properties": properties, "required": required}
    return {"operationId": name, "requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


_TEXT = {"type": "string"}
SPEC = {
    "openapi": "3.1.0",
    "paths": {
        "/refunds": {"post": _operation("refund", {"order": _TEXT, "amount": {}, "customer": _TEXT}, ["order"])},
        "/checks": {"post": _operation("verify", {"name": _TEXT}, [])},
        "/orders": {"get": {"operationId": "orders", "parameters": [{"in": "query", "name": "page", "schema": {}}]}},
    },
}


class Received(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class Crm(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received = []
        self.status, self.answer, self.headers = 200, b'{"ok": true}', {}
        self.may_answer = threading.Event()
        self.may_answer.set()

    def bodies(self):
        return [json.loads(request.body) for request in self.received]

    def configure(self, folder, source=None, **settings):
        (folder / "crm.json").write_text(json.dumps(SPEC))
        tools = [{"openapi": "crm.json", "base_url": self.url, **(source or {})}]
        (folder / "oncue.yaml").write_text(yaml.safe_dump({"tools": tools, **settings}))


class _Handler(BaseHTTPRequestHandler):
    def _answer(self):
        crm, length = self.server, int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) < length:
            return
        crm.received.append(Received(self.command, self.path, dict(self.headers), body))
        crm.may_answer.wait(30)
        with suppress(OSError):
            self.send_response(crm.status)
            for name, value in {"Content-Length": len(crm.answer), **crm.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(crm.answer)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _answer

    def log_message(self, *_):
        pass


@contextmanager
def running_crm():
    with Crm() as crm:
        threading.Thread(target=crm.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield crm
        finally:
            crm.may_answer.set()
            crm.shutdown()


def ask(tool, **arguments):
    """A user message that `Obedient` understands."""
    return {"role": "user", "content": json.dumps([tool, arguments])}


class Obedient:
    """Insists on the last call that the user asked for, so that only the guards can stop it."""

    version, calibration = "obedient", Calibration()

    async def decide(self, graph, tools, exploration=None):
        decision = Decision(Decided(policy=self.version))
        if asked := [fact.text for fact in graph.facts if from_user(fact) and fact.text.startswith("[")]:
            tool, arguments = json.loads(asked[-1])
            decision.candidates[tool] = Candidate(True, arguments, [], dict.fromkeys(arguments, Source(kind="model")))
        return decision

    def knows(self, tool):
        return tool != "orders"

    def forget(self, conversation):
        pass

    async def retire(self):
        pass


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value
