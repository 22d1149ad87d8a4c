"""Erasing conversations, on request or by age, from all that was derived from them but the adapters' weights."""

import logging
import shutil
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from oncue.core.errors import Conflict
from oncue.storage.database import stamp
from oncue.storage.lineage import lineage, may_hold
from oncue.storage.project import Project

_AT_ONCE = 500  # a transaction is short enough that a running server does not feel it

logger = logging.getLogger("oncue")


class Erased(NamedTuple):
    conversations: list[str]
    adapters: list[str]  # those that learned from any of them


def erase(project: Project, ids: Collection[str], if_untouched_since: datetime | None = None) -> Erased:
    """Events, suggestions, credit, windows and undelivered webhooks go with a conversation's row."""
    listed = list(ids)
    parts = (listed[start : start + _AT_ONCE] for start in range(0, len(listed), _AT_ONCE))
    gone = [id for part in parts for id in project.log.erase(part, if_untouched_since)]
    if not gone:
        return Erased([], [])
    # A run that is under way ends with an adapter that is named like any other. A stopped one must not resume.
    in_run = may_hold(lineage(project.run)[1], set(map(hash, gone)))
    for folder, holds in ((project.run, in_run), (project.unpacked, project.unpacked.exists())):
        if holds:
            with suppress(Conflict, FileNotFoundError), project.database.claim("learn"):
                shutil.rmtree(folder)
    return Erased(gone, project.adapters.learned_from(gone))


def expire(project: Project) -> list[str]:
    """Erase those that nobody has touched for the retention period."""
    gone: list[str] = []
    adapters: set[str] = set()
    if days := project.settings.retention_days:
        while old := project.log.untouched_since(moment := stamp() - timedelta(days), 10 * _AT_ONCE):
            erased = erase(project, old, moment)
            gone, adapters = gone + erased.conversations, adapters.union(erased.adapters)
    if gone:
        named = ", ".join(sorted(adapters)) or "none"
        logger.info("Erased %d old conversations. Adapters that learned from them: %s.", len(gone), named)
    return gone
