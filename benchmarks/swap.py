"""Thirty swaps on two real vLLM replicas under traffic, with one replica killed and restarted half-way.

Three sets of weights take turns under new versions. A decision is stale if its probabilities are nearer to another
set's, as the embedded engine computes them, than to those of the version that it names. ONCUE_TEST_VLLM names the
`vllm` command. The last line is JSON.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import httpx2
import numpy as np
from servers import KEY, server

from oncue.agent.manifest import Manifest
from oncue.demo.project import STARTER
from oncue.runtime.offline import serving_alone

sys.path.append(str(root := Path(__file__).parents[1]))
from tests.agent.test_vllm import LONG, REFUND, open_project
from tests.services import Vllm
from tests.shop import TODAY, graph_of
from tests.variants import publish_variant

SWAPS, CLIENTS = 30, 2
SCALES = (1, 0.5, 0.2)
MESSAGES = [*LONG, REFUND]  # longer than a block of the prefix cache


def vector(decided, tools):
    return np.array([decided.probabilities.get(tool, (0, 0, 0)) for tool in tools]).flatten()


async def expected(project, version):
    """Its probabilities on the traffic's prompt, and its fingerprint."""
    known = Manifest.load(STARTER).fingerprint
    async with serving_alone(project, version) as serving:
        logits = (await serving.policy.engine.read("", known.tokens)).logits.tolist()
        decided = (await serving.decide(graph_of(*MESSAGES), project.catalog)).record
    return vector(decided, project.catalog), known.model_copy(update={"logits": logits})


def traffic(http, name, stop):
    """Conversations outlive swaps, so that their prompts are warm under the adapter before."""
    failed = 0
    for number in count():
        if stop.is_set():
            return number, failed
        body = {"messages": [] if number % 10 else MESSAGES, "at": TODAY}
        answer = http.post(f"/v1/conversations/{name}-{number // 10}/messages", json=body)
        failed += not answer.is_success or bool(answer.json()["no_decision"])
        time.sleep(0.2)


def measure(folder, stack):
    replicas = [Vllm(folder / f"vllm-{number}.log").start() for number in range(2)]
    for replica in replicas:
        stack.callback(replica.stop)
    project = open_project(folder)
    references, prints = zip(
        *(asyncio.run(expected(project, publish_variant(project, STARTER, s))) for s in SCALES), strict=True
    )
    references = np.array(references)
    versions = [publish_variant(project, STARTER, SCALES[n % 3], fingerprint=prints[n % 3]) for n in range(SWAPS + 1)]
    project = open_project(folder, *(replica.url for replica in replicas if replica.wait() is not None))
    project.adapters.promote(versions[0])
    port, stop, seconds = stack.enter_context(server(project.config)), Event(), []
    http = httpx2.Client(base_url=f"http://127.0.0.1:{port}", headers={"Authorization": f"Bearer {KEY}"}, timeout=300)
    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(traffic, http, name, stop) for name in range(CLIENTS)]
        try:
            for number, version in enumerate(versions[1:]):
                if number == SWAPS // 2:
                    replicas[0].stop()
                    replicas[0].start()
                if number == SWAPS - 5:
                    replicas[0].wait()
                started = time.perf_counter()
                http.post(f"/v1/adapters/{version}/promote").raise_for_status()
                seconds.append(time.perf_counter() - started)
                time.sleep(0.7)
        finally:
            stop.set()
    time.sleep(15)  # for the reconciler to tidy up
    decisions = [
        event for entry in project.log.learnable() for event in project.log.read(entry.id) if event.kind == "decided"
    ]
    gaps = [np.abs(references - vector(one, project.catalog)).sum(1) for one in decisions]
    return {
        "failed": sum(client.result()[1] for client in clients),
        "stale": sum(
            int(gap.argmin()) != versions.index(one.policy) % 3 for gap, one in zip(gaps, decisions, strict=True)
        ),
        "requests": sum(client.result()[0] for client in clients),
        "versions_that_answered": len({one.policy for one in decisions}),
        "left_loaded": [len(replica.adapters()) for replica in replicas],
        "swap_p50_s": round(statistics.median(seconds), 2),
        "largest_error": round(max(float(gap.min()) for gap in gaps), 3),
        "least_difference": round(min(float(np.abs(references[n] - references[n - 1]).sum()) for n in range(3)), 3),
    }


if __name__ == "__main__":
    if "ONCUE_TEST_VLLM" not in os.environ:
        tools = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "oncue-ci")
        subprocess.run([root / ".ci/services", tools], check=True, stdout=sys.stderr)
        os.environ["ONCUE_TEST_VLLM"] = str(tools / "vllm/run")
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, os.cpu_count() // 2)))
    with TemporaryDirectory() as scratch, ExitStack() as running:
        figures = measure(Path(scratch), running)
    print(json.dumps(figures))
