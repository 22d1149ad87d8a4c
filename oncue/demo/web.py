"""The demo in a browser: a server, a learner that waits to be asked, and a link that signs in."""

import secrets
import socket
import subprocess
import sys
import webbrowser
from threading import Thread

from oncue.api.app import create_app
from oncue.api.console import Tickets
from oncue.api.servers import HttpServer
from oncue.demo import visitors
from oncue.demo.shop import ORDERS
from oncue.runtime.assembly import Runtime
from oncue.storage.project import Project

_TO_TRY = [
    "My kettle leaks, I want my money back",
    "Can order 2047 come next Friday?",
    "Do you have backpacks?",
    "Please cancel order 3391",
    "Ring me on 555 0134 221",
]


def has_browser() -> bool:
    try:
        return webbrowser.get().name not in ("lynx", "w3m", "links", "elinks", "www-browser")
    except webbrowser.Error:
        return False


def serve(project: Project, port: int) -> None:
    runtime, tickets, key = Runtime(project), Tickets(), secrets.token_urlsafe(24)
    orders = [f"{id}: {item}, ${total}, {email}" for id, email, item, total, _ in ORDERS]
    app = create_app(runtime, key, tickets, {"try": _TO_TRY, "orders": orders})
    app.include_router(visitors.routes(runtime))
    learner = [sys.executable, "-m", "oncue", "learn", "--on-request", "--config", str(project.config)]
    with socket.create_server(("127.0.0.1", port)) as listener, subprocess.Popen(learner) as process:
        link = f"http://127.0.0.1:{listener.getsockname()[1]}/#ticket={tickets.issue(key)}"

        def announce() -> None:
            print(f"The console is at {link}\nThe link signs in once. After that, use the key {key}", flush=True)
            Thread(target=webbrowser.open, args=(link,), daemon=True).start()

        try:
            HttpServer(runtime, app, "127.0.0.1", port, announce, process.terminate).run([listener])
        finally:
            process.terminate()
