"""Every conversation's windows, audited and written out, on all cores."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import IO

from oncue.agent.labels import Labels
from oncue.core.facts import Fact
from oncue.learner.annotation.audit import Audit
from oncue.runtime.notes import ORACLE
from oncue.storage.annotations import Annotations
from oncue.storage.database import Database
from oncue.storage.log import EventLog
from oncue.storage.project import Project
from oncue.tools.catalog import Catalog

_CHUNK = 1000
_MOST_PROCESSES = 4


def labelled(
    database: Database, tools: Catalog, ids: Sequence[str], source: str
) -> Iterator[tuple[str, list[Fact], Labels]]:
    """By the rule, or as the oracle gave them, less the conversations that it has not labelled."""
    log, annotations = EventLog(database), Annotations(database)
    for id in ids:
        if facts := log.graph(id).facts:
            if source == "rule":
                yield id, facts, Labels.by_rule(facts, tools)
            elif source == ORACLE.name and (labels := annotations.get(id, ORACLE)):
                yield id, facts, labels


def survey(
    project: Project, ids: Sequence[str], source: str, output: IO[str] | None, advance: Callable[[int], None]
) -> Audit:
    chunks = [ids[start : start + _CHUNK] for start in range(0, len(ids), _CHUNK)]
    work = partial(_audit, project.database.place, project.catalog, source, bool(output))
    audit = Audit()
    with ProcessPoolExecutor(min(os.cpu_count() or 1, _MOST_PROCESSES), get_context("spawn")) as pool:
        for number, (part, lines) in enumerate((pool.map if len(chunks) > 2 else map)(work, chunks), 1):
            audit += part
            if output:
                output.writelines(lines)
            advance(min(len(ids), number * _CHUNK))
    return audit


def _audit(
    place: Path | str, tools: Catalog, source: str, written: bool, ids: Sequence[str]
) -> tuple[Audit, list[str]]:
    audit, lines = Audit(), []
    with closing(Database(place)) as database:
        for id, facts, labels in labelled(database, tools, ids, source):
            audit.add(facts, labels)
            if written:
                lines.append(json.dumps({"id": id, **labels.model_dump(), "statuses": labels.statuses()}) + "\n")
    return audit, lines
