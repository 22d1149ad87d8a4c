"""A scripted judge: an OpenAI-compatible server on a real socket, which answers with a test's function."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from oncue.core.settings import JudgeSettings


class ScriptedJudge(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.settings = JudgeSettings(
            base_url=f"http://127.0.0.1:{self.server_port}", model="judge", requests_per_minute=10**6
        )
        self.script = None  # from the lines of a question to an answer, or to an HTTP status
        self.questions, self.instructions, self.times = [], [], []


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        system, question = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        lines = [json.loads(line) for line in question["content"].split("\n")]
        self.server.questions.append(lines)
        self.server.instructions.append(system["content"])
        self.server.times.append(time.monotonic())
        answer = self.server.script(lines)
        message = {"role": "assistant", "content": answer if isinstance(answer, str) else json.dumps(answer)}
        body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(answer if isinstance(answer, int) else 200)
        for name, value in {
            "Content-Length": len(body),
            "Content-Type": "application/json",
            "Retry-After": 0.01,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def running_judge():
    with ScriptedJudge() as judge:
        threading.Thread(target=judge.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield judge
        finally:
            judge.shutdown()
