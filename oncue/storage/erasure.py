"""Erasing conversations, on request or by age, from all that was derived from them but the adapters' weights."""

import json
import shutil
from collections.abc import Collection
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from oncue.core.errors import Conflict
from oncue.storage.database import stamp
from oncue.storage.project import Project

_AT_ONCE = 500  # a transaction is short enough that a running server does not feel it


class Erased(NamedTuple):
    conversations: list[str]
    adapters: list[str]  # those that learned from any of them


def erase(project: Project, ids: Collection[str]) -> Erased:
    """Events, suggestions, credit, windows and undelivered webhooks go with a conversation's row."""
    listed = list(ids)
    gone = [
        id for start in range(0, len(listed), _AT_ONCE) for id in project.log.erase(listed[start : start + _AT_ONCE])
    ]
    # A run that is under way ends with an adapter that is named like any other. A stopped one must not resume.
    with suppress(FileNotFoundError, Conflict):
        if json.loads((project.run / "plan.json").read_bytes())["splits"]["train"].keys() & gone:
            with project.database.claim("learn"):
                shutil.rmtree(project.run)
    return Erased(gone, project.adapters.learned_from(gone) if gone else [])


def expire(project: Project) -> Erased:
    """Erase those that nobody has touched for the retention period."""
    gone: list[str] = []
    adapters: set[str] = set()
    if days := project.settings.retention_days:
        while old := project.log.untouched_since(stamp() - timedelta(days), 10 * _AT_ONCE):
            erased = erase(project, old)
            gone, adapters = gone + erased.conversations, adapters.union(erased.adapters)
    return Erased(gone, sorted(adapters))
