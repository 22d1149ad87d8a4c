"""`oncue learn --every`. Each run is a process of its own, so that its memory goes back and its crash ends only it."""

import logging
import re
import signal
import subprocess
import sys
import time
from math import isfinite
from typing import NoReturn

from oncue.core.errors import InvalidInput, Unavailable
from oncue.storage.project import Project

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_POLL_SECONDS = 1
_AFTER_FAILURE_SECONDS = 30

logger = logging.getLogger("oncue")


def seconds_in(period: str) -> float:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", period.strip().lower())) or not float(match[1]):
        raise InvalidInput(f"--every needs a period such as 90s, 30m, 6h or 1d, not {period!r}.")
    return float(match[1]) * _UNITS[match[2]]


def keep_learning(project: Project, seconds: float, options: list[str]) -> NoReturn:
    """At that interval from the start of one run to the next, and whenever one is queued."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # `subprocess.run` then ends its child
    due = time.monotonic() if isfinite(seconds) else seconds
    while True:
        if time.monotonic() >= due or _is_asked(project):
            due = time.monotonic() + seconds
            done = subprocess.run([sys.executable, "-m", "oncue", "learn", "--config", project.config, *options])
            time.sleep(min(seconds, _AFTER_FAILURE_SECONDS) * bool(done.returncode))
        time.sleep(_POLL_SECONDS)


def _is_asked(project: Project) -> bool:
    try:
        return bool(project.jobs.latest(1, status="queued"))
    except Unavailable as error:
        logger.error("%s", error)
        return False
