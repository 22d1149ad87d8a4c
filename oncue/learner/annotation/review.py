"""A sample of windows as a spreadsheet for a person to correct, and how far the labels agreed with that person."""

import csv
import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from random import Random
from typing import IO, Any

from oncue.agent.labels import Labels, Mark, Status
from oncue.core.errors import InvalidInput
from oncue.core.facts import Call, Fact, Result, Speech, by_step
from oncue.learner.annotation.audit import share
from oncue.learner.annotation.survey import labelled
from oncue.learner.importing.sheets import Sheet, plain
from oncue.learner.importing.transcript import Complain
from oncue.runtime.notes import ORACLE, PERSON
from oncue.storage.project import Project

_COLUMNS = ("conversation", "turn", "speaker", "text", "pending", "ready", "checked", "source")
_STATUSES: tuple[Status, Status] = ("pending", "ready")
_CELL_CHARACTERS = 2000
_SIGN = r"""(?=[\s"']{0,2000}[=+\-@\uff1d\uff0b\uff0d\uff20])"""
_FORMULA, _DISARMED = re.compile(rf"(^|[;\t\r\n]){_SIGN}"), re.compile(rf"([;\t\r\n])'{_SIGN}")

Statuses = list[dict[str, Status]]


def for_the_oracle(project: Project, ids: Sequence[str], size: int) -> list[str]:
    """Enough for a sample, and first those that it has labelled already."""
    known = project.annotations.by(ORACLE)
    return sorted(_uncorrected(project, ids), key=lambda id: id not in known)[:size]


def _uncorrected(project: Project, ids: Sequence[str]) -> list[str]:
    fresh = sorted(set(ids) - project.annotations.by(PERSON).keys())
    Random(0).shuffle(fresh)
    return fresh


def export(project: Project, ids: Sequence[str], source: str, file: IO[str], size: int) -> int:
    """Conversations that nobody has corrected yet, at random. Returns how many."""
    sample = list(islice(labelled(project.database, project.catalog, _uncorrected(project, ids), source), size))
    file.write("\N{BYTE ORDER MARK}")  # or Excel would not read it as UTF-8
    rows = csv.writer(file)
    rows.writerow(_COLUMNS)
    for id, facts, labels in sample:
        stamp = f"{source} {_fingerprint(facts, labels)}"
        for turn, (step, statuses) in enumerate(zip(by_step(facts), labels.statuses(), strict=False), 1):
            speaker = step[0].role if isinstance(step[0], Speech) else "action"
            named = ("; ".join(tool for tool in statuses if statuses[tool] == status) for status in _STATUSES)
            cells = map(_as_text, [" ".join(map(_shown, step))[:_CELL_CHARACTERS], *named])
            rows.writerow([_as_text(f"[{id}]"), turn, speaker, *cells, "", stamp])  # or 007 would come back as 7
    return len(sample)


def read_back(project: Project, path: Path, complain: Complain) -> dict[str, Any]:
    """Store the conversations that were checked or changed, all or none, and report the agreement on them."""
    pairs: Counter[tuple[str | None, str | None]] = Counter()  # of ours and theirs, by turn and tool
    turns: Counter[bool] = Counter()
    corrected = {}
    for (id, stamp), (given, checked) in _read(project, path).items():
        source, _, fingerprint = stamp.partition(" ")
        found = next(labelled(project.database, project.catalog, [id], source), None)
        if not found or _fingerprint(*found[1:]) != fingerprint:
            complain(
                f"{path}: {id!r} is left out: it is not in this project, or has changed since the sample was made."
            )
            continue
        _, facts, labels = found
        shown = labels.statuses()
        unchanged = all(shown[turn - 1 : turn] == [given[turn]] for turn in given)
        if unchanged and not checked:
            continue
        earlier = project.annotations.get(id, PERSON)
        if unchanged and earlier and earlier.statuses() != shown:
            complain(f"{path}: {id!r} is left out: it is only checked here, and someone has corrected it since.")
            continue
        if sorted(given) != list(range(1, labels.turns + 1)):
            raise InvalidInput(f"{path}: {id!r} must have one row for each of its {labels.turns} turns.")
        theirs = _before_calls([given[turn] for turn in sorted(given)], shown, facts)
        for ours, right in zip(shown, theirs, strict=True):
            turns[ours == right] += 1
            pairs.update((ours.get(tool), right.get(tool)) for tool in project.catalog)
        corrected[id] = Labels(source="person", turns=labels.turns, windows=list(_marks(theirs, facts, labels)))
    if not corrected:
        raise InvalidInput(f"Nothing in {path} was changed or checked. Put an x under `checked` where you agree.")
    project.annotations.put(PERSON, corrected)
    both = pairs["ready", "ready"]
    return {
        "conversations": len(corrected),
        "turns": turns.total(),
        "turn_agreement": share(turns[True], turns.total()),
        "kappa": _kappa(pairs),
        "ready_precision": share(both, sum(count for pair, count in pairs.items() if pair[0] == "ready")),
        "ready_recall": share(both, sum(count for pair, count in pairs.items() if pair[1] == "ready")),
    }


def _called(facts: Sequence[Fact]) -> list[set[str]]:
    return [{fact.tool for fact in step if isinstance(fact, Call)} for step in by_step(facts)]


def _fingerprint(facts: Sequence[Fact], labels: Labels) -> str:
    """Of what the person was shown."""
    return hashlib.sha256(json.dumps([list(map(_shown, facts)), labels.statuses()]).encode()).hexdigest()[:8]


def _before_calls(theirs: Statuses, shown: Statuses, facts: Sequence[Fact]) -> Statuses:
    """A status holds after its turn. So `ready`, added to the row of the tool's own call, means the row above."""
    called = _called(facts)
    for turn in range(1, len(theirs)):
        for tool in called[turn].difference(*called[turn + 1 : turn + 2]):
            if theirs[turn].get(tool) == "ready" and shown[turn].get(tool) != "ready":
                theirs[turn - 1][tool] = theirs[turn].pop(tool)
    return theirs


def _shown(fact: Fact) -> str:
    if isinstance(fact, Call):
        return f"{fact.tool} {json.dumps(fact.arguments, ensure_ascii=False)}"
    return f"→ {fact.text}" if isinstance(fact, Result) else getattr(fact, "text", "(a suggestion was rejected)")


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula. Many split cells at semicolons or tabs instead."""
    return _FORMULA.sub(r"\1'", cell)


def _read(project: Project, path: Path) -> dict[tuple[str, str], tuple[dict[int, dict[str, Status]], bool]]:
    wanted = [name for name in _COLUMNS if name not in ("speaker", "text")]
    sheet = Sheet(path, {name: [name] for name in wanted}, wanted)
    tools = {plain(tool): tool for tool in project.catalog} | {tool: tool for tool in project.catalog}
    given: dict[tuple[str, str], dict[int, dict[str, Status]]] = defaultdict(dict)
    checked = set()
    for number, cells, _ in sheet:
        row = {name: cells[place] for name, place in sheet.columns.items()}
        key = _DISARMED.sub(r"\1", row["conversation"]).removeprefix("[").removesuffix("]"), row["source"].lower()
        if not (turn := re.fullmatch(r"(\d{1,9})([.,]0+)?", row["turn"])) or int(turn[1]) in given[key]:
            raise InvalidInput(f"{path}:{number}: the turn {row['turn']!r} is repeated, or is not a number.")
        statuses = given[key][int(turn[1])] = {}
        for status in _STATUSES:
            for name in filter(None, map(str.strip, re.split("[;,\n]", row[status]))):
                if not (tool := tools.get(name) or tools.get(plain(name))):
                    raise InvalidInput(f"{path}:{number}: there is no tool {name!r}. Put ; between the names of tools.")
                statuses[tool] = status
        if row["checked"].lower() in ("x", "y", "yes", "ok", "true", "1", "✓", "✔"):
            checked.add(key)
    return {key: (rows, key in checked) for key, rows in given.items()}


def _marks(statuses: Statuses, facts: Sequence[Fact], shown: Labels) -> Iterator[Mark]:
    """A window is a run of pending turns, then ready ones. A call of its tool ends it."""
    marks: list[Mark] = []
    latest: dict[str, Mark] = {}
    for turn, (row, called) in enumerate(zip(statuses, _called(facts), strict=False), 1):
        for tool, status in row.items():
            mark = latest.get(tool)
            if not mark or mark.until != turn - 1 or tool in called or (mark.ready_from and status == "pending"):
                marks.append(mark := Mark(tool=tool, pending_from=turn, ready_from=None, until=turn))
            mark.until, latest[tool] = turn, mark
            mark.ready_from = mark.ready_from or (turn if status == "ready" else None)
    for mark in marks:  # calls that were made together each keep a window
        same = [o for o in shown.windows if o.tool == mark.tool and mark.pending_from <= o.until]
        same = [o for o in same if o.pending_from <= mark.until]
        for arguments in [o.arguments for o in same if o.until == same[0].until] or [{}]:
            yield mark.model_copy(update={"arguments": arguments})


def _kappa(pairs: Counter[tuple[str | None, str | None]]) -> float | None:
    """Cohen's: nearly every tool has no status at nearly every turn, so plain agreement would flatter."""
    size, ours, theirs = pairs.total(), Counter[str | None](), Counter[str | None]()
    for (first, second), count in pairs.items():
        ours[first] += count
        theirs[second] += count
    by_chance = sum(ours[status] * theirs[status] for status in ours) / size
    return share(sum(pairs[status, status] for status in ours) - by_chance, size - by_chance)
