"""Every endpoint, command and console page, at the usual size and at a large one. The last line is JSON, in ms.

The policy is the demo's starter adapter. Stored conversations are copies of 500 made-up logs of served ones.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
from playwright.sync_api import sync_playwright
from servers import KEY, ONCUE, server

from oncue.agent.manifest import Manifest
from oncue.core.events import Approved, Decided, Opened, Posted, Proposed, Rejected, Source
from oncue.core.graph import fold
from oncue.demo.conversations import conversation
from oncue.demo.project import STARTER
from oncue.learner.importing.transcript import Transcript
from oncue.storage.log import Addition
from oncue.storage.project import Project

PAGES = ("playground", "inbox", "conversations", "conversations/n7", "learning", "tools")
COMMANDS = (
    *("--help", "tools list", "keys list", "adapters list", "adapters show", "doctor", "credit", "erase n3"),
    *("eval twenty.jsonl", "import twenty.jsonl", "reactions twenty.jsonl", "annotate --limit 1000"),
    *("backup saved.tar", "restore saved.tar --replace", "learn"),
)
LEARN = "learn: {rank: 8, max_minutes: 0.1, grpo: {epochs: 0}}\n"  # what is timed is all but the training itself


def served(number, repeats=1):
    """A log in which each call was suggested and approved. One conversation in ten ends with a card still ready."""
    log = [Opened(by="desk")]
    for event in (event for n in range(repeats) for event in Transcript.of(conversation(number + n)).events()):
        if calls := event.message.tool_calls:
            tool, arguments, id = calls[0].function.name, calls[0].function.parsed(), f"a{len(log)}"
            card = Proposed(
                action=id,
                tool=tool,
                ready=True,
                arguments=arguments,
                sources=dict.fromkeys(arguments, Source(kind="model")),
            )
            log += [card, Decided(policy="v", probabilities={tool: (0.8, 0.1, 0)})]
            if number % 10 == 0 and repeats == 1:
                break
            log.append(Approved(action=id, revision=1, by="desk") if len(log) % 7 else Rejected(action=id, by="desk"))
        else:
            log += [
                Posted(
                    at=event.at,
                    message=event.message.model_copy(update={"tool_call_id": id})
                    if event.message.role == "tool"
                    else event.message,
                ),
                Decided(policy="v"),
            ]
    return Addition("", 0, log, suggestions=fold("", log).trail.suggestions)


def build(folder, conversations, tools):
    known = [
        {"name": name, "inputSchema": tool.input_schema} for name, tool in Manifest.load(STARTER).format.tools.items()
    ]
    (folder / "tools.json").write_text(
        json.dumps(known + [known[0] | {"name": f"other_{n}"} for n in range(tools - len(known))])
    )
    project, kinds = Project.create(folder / "oncue.yaml", [folder / "tools.json"]), list(map(served, range(500)))
    project.config.write_text(project.config.read_text() + LEARN)
    (folder / "twenty.jsonl").write_text("".join(f"{json.dumps(conversation(10**6 + n))}\n" for n in range(20)))
    for start in range(0, conversations, 500):
        project.log.append(*(replace(kind, conversation=f"n{start + n}") for n, kind in enumerate(kinds)))
    project.adapters.promote(project.adapters.publish(shutil.copytree(STARTER, project.state / "draft")))
    return project


def timed(work, repeats=5):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - started))
    return round(statistics.median(times), 1)


def endpoints(http):
    def get(path, **query):
        return lambda: http.get(path, params=query).raise_for_status()

    def turn():
        assert not http.post(
            "/v1/conversations/long/messages", json={"messages": [{"role": "user", "content": "Thanks for that"}]}
        ).json()["no_decision"]

    doomed = iter(range(100, 200))
    return {
        "first turn after a restart": timed(turn, 1),
        "turn": timed(turn, 9),
        "outcome": timed(lambda: http.post("/v1/conversations/long/outcome", json={"score": 1}).raise_for_status()),
        "state": timed(get("/v1/conversations/long")),
        "timeline": timed(get("/v1/conversations/long/timeline"), 3),
        "search": timed(get("/v1/conversations", text="nobody says this")),
        "filter": timed(get("/v1/conversations", fate="undone")),
        "thresholds": timed(get("/v1/tools/thresholds", tool="refund_order"), 3),
        **{
            path: timed(get(path))
            for path in ("/v1/inbox", "/v1/tools", "/v1/tools/figures", "/v1/learning", "/metrics", "/readyz")
        },
        **verdicts(http),
        "correct a reaction": timed(
            lambda: http.put("/v1/conversations/long/reactions/1", json={"kind": "confirms"}).raise_for_status()
        ),
        "erase": timed(lambda: http.delete(f"/v1/conversations/n{next(doomed)}").raise_for_status()),
    }


def verdicts(http):
    """On the cards that were left standing."""
    cards = iter(http.get("/v1/inbox").json()["ready"])

    def give(verdict):
        card = next(cards)
        body = {"revision": card["revision"]} if verdict != "seen" else None
        http.post(
            f"/v1/conversations/{card['conversation']}/actions/{card['action']}/{verdict}", json=body
        ).raise_for_status()

    return {verdict: timed(partial(give, verdict)) for verdict in ("seen", "approve", "reject")}


def console(url, http):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.add_init_script(f"sessionStorage.setItem('key', {KEY!r})")
        figures = {}
        for name in ("inbox", *PAGES):  # each is a whole load of the page; the first warms the browser up
            page.goto("about:blank")
            page.goto(f"{url}/#/{name}", wait_until="commit")
            figures[f"page {name}"] = round(
                page.wait_for_function("() => document.querySelector('[data-ready]') && performance.now()").json_value()
            )
        page.goto(f"{url}/#/inbox")
        page.wait_for_timeout(2000)
        page.evaluate(
            "new MutationObserver(() => document.body.textContent.includes('90210') && (window.shown ??= Date.now()))"
            ".observe(document.body, {childList: true, subtree: true})"
        )
        started = time.time()
        http.post(
            "/v1/conversations/live/messages",
            json={"messages": [{"role": "user", "content": "Please refund order 90210"}]},
        )
        figures["from a message to its card"] = round(
            page.wait_for_function("() => window.shown").json_value() - 1000 * started
        )
    return figures


def measure(folder, conversations, tools, repeats):
    project = build(folder, conversations, tools)
    project.log.append(long := replace(served(1, repeats), conversation="long"))
    figures = {"messages": len(fold("", long.events).messages)}
    with server(project.config) as port:
        http = httpx2.Client(
            base_url=(url := f"http://127.0.0.1:{port}"), headers={"Authorization": f"Bearer {KEY}"}, timeout=60
        )
        figures |= console(url, http) | endpoints(http)
        for command in COMMANDS:
            run = partial(subprocess.run, [*ONCUE, *command.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL)
            figures[f"oncue {command}"] = timed(run, 1)
            print(conversations, command, figures[f"oncue {command}"], file=sys.stderr)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=500_000, help="at the large size")
    sizes, found = {"usual": (5000, 30, 3), "large": (parser.parse_args().conversations, 300, 290)}, {}
    for name, size in sizes.items():
        with TemporaryDirectory() as scratch:
            found[name] = measure(Path(scratch), *size)
    print(json.dumps({key: [found[name][key] for name in sizes] for key in found["usual"]}))
