"""Half an hour of traffic on the demo's adapter, with learning runs and swaps. The last line is JSON."""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import time
from collections import Counter
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import psutil
import yaml
from servers import KEY, ONCUE, free_port, listening
from stand_in import operate

from oncue.agent.manifest import Manifest
from oncue.client import Client
from oncue.demo.conversations import conversation
from oncue.demo.project import STARTER
from oncue.learner.importing.transcript import Transcript
from oncue.storage.project import Project


def soak(folder, minutes, pause):
    tools = [
        {"name": name, "inputSchema": tool.input_schema} for name, tool in Manifest.load(STARTER).format.tools.items()
    ]
    (folder / "tools.json").write_text(json.dumps(tools))
    learn = {"rank": 8, "max_minutes": 0.1, "grpo": {"max_minutes": 0.05}, "live": {"learning_rate": 1e-5}}
    settings = {"tools": [{"file": "tools.json"}], "learn": learn, "serve": {"cache_mb": 128}, "canary": {"share": 0}}
    (folder / "oncue.yaml").write_text(yaml.safe_dump(settings))
    project, port, counts, memory = Project(folder / "oncue.yaml"), free_port(), Counter(), []

    def swap():
        project.adapters.promote(project.adapters.publish(shutil.copytree(STARTER, project.state / "draft")))

    def customers():
        with Client(f"http://127.0.0.1:{port}", KEY) as client:
            for number in count():
                if time.monotonic() > deadline:
                    return
                try:
                    operate(client, Transcript.of(conversation(10**6 + number)))
                    counts["conversations"] += 1
                except Exception as error:
                    counts["failed"] += 1
                    print(repr(error), file=sys.stderr)
                time.sleep(pause)

    swap()
    learner = [*ONCUE, "learn", "--every", f"{minutes / 3}m"]
    with (
        listening([*ONCUE, "serve", "--port", port], port, cwd=folder) as process,
        subprocess.Popen(learner, cwd=folder, stdout=sys.stderr) as learning,
    ):
        deadline = time.monotonic() + 60 * minutes
        (traffic := Thread(target=customers)).start()
        try:
            for tick in range(1, 61):
                time.sleep(minutes)
                memory.append(psutil.Process(process.pid).memory_info().rss / 2**20)
                if tick % 4 == 0:
                    swap()
            traffic.join()
        finally:
            learning.terminate()
    return {
        "failed": counts["failed"],
        "conversations": counts["conversations"],
        "swaps": len(project.adapters.history()) - 1,
        "runs": [job.status for job in reversed(project.jobs.latest())],
        "median_mib_by_sixth": [round(statistics.median(memory[start : start + 10])) for start in range(0, 60, 10)],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--pause", type=float, default=3, help="seconds between conversations")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        print(json.dumps(soak(Path(scratch), options.minutes, options.pause)))
