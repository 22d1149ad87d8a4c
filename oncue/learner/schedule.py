"""`oncue learn --every`. Each run is a process of its own, so that its memory goes back and its crash ends only it."""

import logging
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from math import isfinite
from typing import NoReturn

from oncue.core.errors import Conflict, InvalidInput, Unavailable
from oncue.storage.jobs import Job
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
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda *_: sys.exit())
    due = time.monotonic() if isfinite(seconds) else seconds
    while True:
        if time.monotonic() >= due or _asked(project):
            due = time.monotonic() + seconds
            if not _run_once(project, options):
                time.sleep(min(seconds, _AFTER_FAILURE_SECONDS))
        time.sleep(_POLL_SECONDS)


def _run_once(project: Project, options: list[str]) -> bool:
    """Says whether it ended well."""
    asked = _asked(project)
    command = [sys.executable, "-m", "oncue", "learn", "--config", str(project.config), *options]
    with subprocess.Popen(command, start_new_session=True) as run:  # so that Ctrl-C reaches it once, from here
        try:
            code = run.wait()
        finally:
            run.terminate()  # and not a kill, so that it wakes a sleeping vLLM
    if code:
        killed = f"it was ended by signal {-code}"
        if code == -signal.SIGKILL:
            killed += ", perhaps for want of memory"
        reason = killed if code < 0 else "it stopped with an error; see the learner's log"
        with suppress(Conflict, Unavailable), project.database.claim("learn"):
            project.jobs.fail_running(reason)
            for job in (job for job in _asked(project) if job in asked):
                project.jobs.fail(job, reason)
        if code < 0:
            logger.error("The run failed: %s.", reason)
    return code == 0


def _asked(project: Project) -> list[Job]:
    try:
        return project.jobs.latest(1, status="queued")
    except Unavailable as error:
        logger.error("%s", error)
        return []
