"""The real server on a real socket, in this process, with the obedient policy."""

import socket
import threading
from contextlib import contextmanager

import httpx2

from oncue.api.app import create_app
from oncue.api.servers import HttpServer
from oncue.runtime.assembly import Runtime
from oncue.runtime.serving import Serving
from oncue.storage.project import Project
from tests.crm import Obedient, eventually
from tests.processes import KEY

PATH = "/v1/conversations/c"


class Desk(httpx2.Client):
    def __init__(self, port, key=KEY):
        headers = {"Authorization": f"Bearer {key}"}
        super().__init__(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=60, trust_env=False)

    def say(self, *messages, **more):
        """The latest action, after these messages."""
        state = self.post(f"{PATH}/messages", json={"messages": messages, **more}).raise_for_status().json()
        return state["actions"][-1] if state["actions"] else None

    def act(self, verb, action, **body):
        body = {"revision": action["revision"], **body} if verb == "approve" else body
        return self.post(f"{PATH}/actions/{action['id']}/{verb}", json=body)

    def actions(self):
        return self.get(PATH).raise_for_status().json()["actions"]

    def statuses(self):
        return [action["status"] for action in self.actions()]

    def with_key(self, name, *roles):
        return Desk(self.base_url.port, self.runtime.project.keys.create(name, roles))


def server_for(folder, shadow=False, policy=Obedient):
    runtime = Runtime(Project(folder / "oncue.yaml"), shadow=shadow, serving=Serving(policy()))
    return runtime, HttpServer(runtime, create_app(runtime, KEY), "127.0.0.1", 0)


@contextmanager
def open_desk(folder, shadow=False, policy=Obedient, port=0):
    runtime, server = server_for(folder, shadow, policy)
    with socket.create_server(("127.0.0.1", port)) as listener, Desk(listener.getsockname()[1]) as desk:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            eventually(lambda: server.started or not thread.is_alive())
            desk.runtime = runtime
            yield desk
        finally:
            server.should_exit = True
            thread.join()
