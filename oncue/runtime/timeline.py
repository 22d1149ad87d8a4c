"""One conversation for a reviewer, turn by turn, and the corrections that they make to it."""

from typing import Any

from pydantic import BaseModel, Field

from oncue.agent.labels import Labels, Mark, Status
from oncue.agent.lines import fact_line
from oncue.agent.reactions import Kind, segments
from oncue.core.errors import Conflict, InvalidInput, NotFound
from oncue.core.events import Decided, Event
from oncue.core.facts import by_step
from oncue.core.graph import Graph
from oncue.runtime.credit import Entry, Read, correction_key, stored_credit_log
from oncue.runtime.notes import CORRECTIONS, ORACLE, PERSON
from oncue.storage.project import Project
from oncue.tools.catalog import Catalog

TURNS = 100  # on a page


class TimelineTurn(BaseModel):
    turn: int
    step: int
    facts: list[dict[str, Any]]
    policy: str | None = Field(description="That decided after it, if any did.")
    probabilities: dict[str, tuple[float, float, float]] = Field(description="By tool: now, soon and coming.")
    windows: dict[str, Status]


class Timeline(BaseModel):
    id: str
    length: int = Field(description="In turns.")
    outcome: float | None
    learn: bool
    labels: Labels
    turns: list[TimelineTurn]
    segments: list[Entry]


def decisions(id: str, log: list[Event]) -> tuple[Graph, dict[int, Decided]]:
    """The graph, and the last decision after each step."""
    graph, found = Graph(id), {}
    for event in log:
        graph.apply(event)
        if isinstance(event, Decided):
            found[graph.step] = event
    return graph, found


def timeline(
    project: Project, tools: Catalog, graph: Graph, decided: dict[int, Decided], read: Read, first: int
) -> Timeline:
    steps = by_step(graph.facts)
    labels = _labels(project, tools, graph)
    statuses = dict(enumerate(labels.statuses(), 1))
    turns = [
        TimelineTurn(
            turn=number,
            step=step[0].step,
            facts=list(map(fact_line, step)),
            policy=decision.policy if (decision := decided.get(step[0].step)) else None,
            probabilities=decision.probabilities if decision else {},
            windows=statuses.get(number, {}),
        )
        for number, step in enumerate(steps[first - 1 : first - 1 + TURNS], first)
    ]
    shown = range(turns[0].step, turns[-1].step + 1) if turns else range(0)
    entries = stored_credit_log(graph, project.annotations, read, shown)
    entries = [e for e in entries if e.last_step in shown or any(one.step in shown for one in e.suggestions)]
    known = {"id": graph.id, "length": len(steps), "outcome": graph.outcome, "learn": graph.learn}
    return Timeline(**known, labels=labels, turns=turns, segments=entries)


def _labels(project: Project, tools: Catalog, graph: Graph) -> Labels:
    stored = project.annotations.get(graph.id, PERSON) or project.annotations.get(graph.id, ORACLE)
    labels = stored or Labels.by_rule(graph.facts, tools)
    labels.catch_up(graph.facts, tools)  # or saving what is shown would say that the later calls were not wanted
    return labels


def correct_windows(
    project: Project, tools: Catalog, graph: Graph, turns: int, marks: list[Mark], replaces: list[Mark] | None
) -> None:
    if turns != len(by_step(graph.facts)):
        raise Conflict("The conversation has changed since these windows were drawn. Look at it again.")
    if replaces is not None and replaces != _labels(project, tools, graph).windows:
        raise Conflict("Someone else has corrected these windows meanwhile. Look at them again.")
    for mark in marks:
        if mark.tool not in tools or mark.until > turns:
            raise InvalidInput(f"A window needs a tool of the catalog, and turns from 1 to {turns}.")
    project.annotations.put(PERSON, {graph.id: Labels(source="person", turns=turns, windows=marks)})


def correct_reaction(project: Project, graph: Graph, segment: int, kind: Kind) -> None:
    if segment >= len(parts := list(segments(graph.facts))):
        raise NotFound(f"This conversation has no segment {segment}.")
    corrections = project.annotations.get(graph.id, CORRECTIONS) or {}
    corrections[correction_key(graph, parts[segment])] = kind
    project.annotations.put(CORRECTIONS, {graph.id: corrections})
