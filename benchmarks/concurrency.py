"""Steps a second over HTTP with sixteen conversations at once, against one at a time. The last line is JSON."""

import argparse
import json
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from decision import over_http, trained_project
from servers import server

from oncue.learner.importing.files import read_rows
from oncue.learner.scoring.replay import Log


def replay(port: int, logs: Sequence[Log], at_once: int) -> tuple[int, float]:
    """The steps, and the seconds until the last conversation has ended."""
    started = time.perf_counter()
    with ThreadPoolExecutor(at_once) as pool:
        steps = sum(pool.map(lambda log: len(list(over_http(port, log))), logs))
    return steps, time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data/abcd"))
    parser.add_argument("--config", type=Path, help="a project already trained on that data; else one is trained")
    parser.add_argument("--conversations", type=int, default=128)
    options = parser.parse_args()
    rows = islice(read_rows(options.data / "valid.jsonl", sys.exit), options.conversations)
    logs = [row.transcript.events() for row in rows]
    with server(options.config or trained_project(options.data, 8), "--shadow") as port:
        replay(port, logs[:16], 16)  # to warm it up
        # Half of the lone conversations come before and half after, so that a drift in the machine's speed cancels.
        _, before = replay(port, logs[::2], 1)
        steps, together = replay(port, logs, 16)
        alone = before + replay(port, logs[1::2], 1)[1]
    figures = {"ratio": alone / together, "at_16": steps / together, "at_1": steps / alone}
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
