"""The runtime alone against LangGraph with its SQLite checkpointer, both behind FastAPI and both durable.

Thirty-two conversations at once replay ABCD, against a policy that answers at once. The last line is JSON.
"""

import argparse
import asyncio
import json
import operator
import statistics
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, TypedDict

import uvicorn
import uvloop
from servers import KEY, free_port, listening

AT_ONCE = 32
ROUNDS = 6  # the servers take turns, so that a drift in the machine's speed reaches both


def suggestion(text):
    """The policy of both: a card after about one message in five, which stands for one turn."""
    return {"customer_name": text[:20]} if text and len(text) % 5 == 0 else None


def serve_ours(folder, port, key):
    from oncue.agent.decision import Candidate, Decision
    from oncue.api.app import create_app
    from oncue.api.servers import HttpServer
    from oncue.core.events import Decided, Source
    from oncue.runtime.assembly import Runtime
    from oncue.runtime.serving import Serving
    from oncue.storage.project import Project

    class Instant:
        version = "instant"

        async def decide(self, graph, tools, exploration):
            decision = Decision(Decided(policy=self.version))
            if arguments := suggestion(graph.messages[-1].text):
                decision.candidates["lookup"] = Candidate(True, arguments, [], {"customer_name": Source(kind="model")})
            return decision

        def forget(self, conversation):
            pass

        async def retire(self):
            pass

    schema = {"type": "object", "properties": {"customer_name": {"type": "string"}}, "required": ["customer_name"]}
    (folder / "tools.json").write_text(json.dumps([{"name": "lookup", "inputSchema": schema}]))
    runtime = Runtime(Project.create(folder / "oncue.yaml", [folder / "tools.json"]), serving=Serving(Instant()))
    HttpServer(runtime, create_app(runtime, key), "127.0.0.1", port).run()


class GraphState(TypedDict):
    messages: Annotated[list, operator.add]
    actions: list


def serve_theirs(folder, port, _):
    from fastapi import FastAPI
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.graph import START, StateGraph

    async def decide(state):
        arguments = suggestion(state["messages"][-1].get("content"))
        return {"actions": [{"tool": "lookup", "status": "ready", "arguments": arguments}] if arguments else []}

    @asynccontextmanager
    async def lifespan(app):
        async with AsyncSqliteSaver.from_conn_string(str(folder / "graph.db")) as saver:
            app.state.graph = StateGraph(GraphState).add_node(decide).add_edge(START, "decide").compile(saver)
            yield

    app = FastAPI(lifespan=lifespan)

    @app.post("/v1/conversations/{id}/messages")
    async def post(id: str, body: dict):
        # One checkpoint a turn, written before the call returns: its fastest way to be durable.
        config = {"configurable": {"thread_id": id}}
        state = await app.state.graph.ainvoke({"messages": body["messages"]}, config, durability="exit")
        return {"id": id, "actions": state["actions"]}

    uvicorn.run(app, port=port, access_log=False, log_level="warning")


async def load(port, conversations, seconds):
    """Each turn's time. The client is bare sockets, so that it takes little of the machine."""
    queue, times, deadline = enumerate(conversations * 100), [], time.perf_counter() + seconds

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number, bodies in queue:
            for body in bodies:
                if (started := time.perf_counter()) > deadline:
                    return writer.close()
                head = f"POST /v1/conversations/{deadline}-{number}/messages HTTP/1.1\r\nHost: localhost\r\n"
                head += f"Authorization: Bearer {KEY}\r\nContent-Type: application/json\r\n"
                head += f"Content-Length: {len(body)}\r\n\r\n"
                writer.write(head.encode() + body)
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                answer = await reader.readexactly(int(head.partition(b"content-length: ")[2].partition(b"\r")[0]))
                assert head.startswith(b"http/1.1 200") and b'"no_decision":"' not in answer, answer
                times.append(time.perf_counter() - started)

    await asyncio.gather(*(client() for _ in range(AT_ONCE)))
    return times


def bodies_of(path):
    from oncue.learner.importing.files import read_rows
    from oncue.learner.scoring.replay import turns

    logs = (row.transcript.events() for row in read_rows(path, sys.exit))
    return [
        [turn.model_dump_json(include={"messages"}, exclude_unset=True).encode() for turn, _ in turns(log)]
        for log in logs
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data/abcd"))
    parser.add_argument("--seconds", type=float, default=5, help="of each round")
    options = parser.parse_args()
    conversations, ports, times = (
        bodies_of(options.data / "valid.jsonl"),
        {"ours": free_port(), "theirs": free_port()},
        {},
    )
    with TemporaryDirectory() as folder:
        ours, theirs = (listening([sys.executable, __file__, name, folder, port], port) for name, port in ports.items())
        with ours, theirs:
            for seconds in (1, *[options.seconds] * ROUNDS):  # the first warms them up
                for name, port in ports.items():
                    found = uvloop.run(load(port, conversations, seconds))
                    times[name] = times[name] + found if name in times else []
    rates = {name: len(found) / ROUNDS / options.seconds for name, found in times.items()}
    p99 = {name: 1000 * statistics.quantiles(found, n=100)[98] for name, found in times.items()}
    figures = {"speedup": rates["ours"] / rates["theirs"], "p99_ratio": p99["ours"] / p99["theirs"]}
    figures |= {
        f"{name}_{unit}": found[name] for unit, found in (("turns_per_s", rates), ("p99_ms", p99)) for name in ports
    }
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}))


if __name__ == "__main__":
    if sys.argv[1:2] in (["ours"], ["theirs"]):
        import os

        (serve_ours if sys.argv[1] == "ours" else serve_theirs)(
            Path(sys.argv[2]), int(sys.argv[3]), os.environ["ONCUE_API_KEY"]
        )
    else:
        main()
