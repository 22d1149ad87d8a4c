"""Steps a second over HTTP with sixteen conversations at once, against one at a time. The last line is JSON."""

import argparse
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from decision import over_http, trained_project
from servers import server

from oncue.learner.importing.files import read_rows

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data/abcd"))
    parser.add_argument("--config", type=Path, help="a project already trained on that data; else one is trained")
    options = parser.parse_args()
    logs, rates = [row.transcript.events() for row in islice(read_rows(options.data / "valid.jsonl", sys.exit), 48)], {}
    with server(options.config or trained_project(options.data, 8), "--shadow") as port:
        for at_once in (16, 1, 16):  # the first warms it up
            started = time.perf_counter()
            with ThreadPoolExecutor(at_once) as pool:
                steps = sum(pool.map(lambda log: len(list(over_http(port, log))), logs if rates else logs[:16]))
            rates[at_once] = steps / (time.perf_counter() - started)
    print(
        json.dumps(
            {"ratio": round(rates[16] / rates[1], 2), **{f"at_{n}": round(rate, 1) for n, rate in rates.items()}}
        )
    )
