"""Progress and tables for the terminal."""

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn
from rich.table import Column, Table
from rich.text import Text

from oncue.learner.workers import Report

if TYPE_CHECKING:
    from oncue.runtime.credit import Entry
    from oncue.storage.jobs import Job

_LOG_SECONDS = 30


@contextmanager
def progress() -> Iterator[Report]:
    """A bar for each stage on a terminal. Under cron, a line now and then."""
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TextColumn("{task.fields[note]}"))
    stages: dict[str, tuple[TaskID, float, float]] = {}  # with the time and the share at which each was first seen
    logged = 0.0

    with Progress(*columns, console=console, disable=not console.is_terminal, refresh_per_second=2) as bars:

        def report(stage: str, done: float, remark: str) -> None:
            nonlocal logged
            now = time.monotonic()
            if stage not in stages:
                stages[stage], logged = (bars.add_task(stage, total=1, note=""), now, done), now - _LOG_SECONDS + 2
            task, since, initially = stages[stage]
            left = round((now - since) * (1 - done) / (done - initially)) if done > initially else 0
            note = ", ".join(filter(None, [remark, f"{timedelta(seconds=left)} left" if left else ""]))
            bars.update(task, completed=done, note=note)
            if not console.is_terminal and (now - logged >= _LOG_SECONDS or done == 1):
                console.out(f"{stage}: {done:.0%} {note}".strip(), highlight=False)
                logged = now

        yield report


def show_evaluation(results: Sequence[dict[str, Any]]) -> None:
    from oncue.learner.scoring.metrics import TITLES, in_words

    _show_tools(results[0])
    for key, heading, shown in [
        ("metrics", "With 95% intervals", results),
        ("difference", "Minus the first", results[1:]),
    ]:
        if shown:
            print()
            rows = ([TITLES[name], *(in_words(one[key][name]) for one in shown)] for name in shown[0][key])
            show_rows([heading, *(one["policy"] for one in shown)], rows)
    for one in results:
        if one["failed_decisions"] or one.get("failed_ratings"):
            failed = f"{one['failed_decisions']} decisions and {one.get('failed_ratings', 0)} ratings"
            print(f"{one['policy']}: {failed} failed.")


def _show_tools(figures: dict[str, Any]) -> None:
    title = f"{figures['policy']} on {figures['conversations']} conversations"
    table = Table("Tool", title=title, box=None)
    for heading in ("Calls", "Tool F1", "Precision", "Recall", "Lead", "Exact F1"):
        table.add_column(heading, justify="right")
    for name, row in [("all", figures), *figures["per_tool"].items()]:
        numbers = [f"{row['tool'][key]:.3f}" for key in ("f1", "precision", "recall")]
        cells = [str(row["calls"]), *numbers, f"{row['tool']['mean_lead']:.2f}", f"{row['exact']['f1']:.3f}"]
        table.add_row(Text(name), *cells, style="bold" if row is figures else None)
    Console().print(table)


def show_job(job: "Job") -> None:
    print(f"{job.status.capitalize()}{f' {job.version}' if job.version else ''}: {job.reason}.")
    data, gate = job.data, job.gate or {}
    if data.get("credited"):
        print(f"{data['credited']} suggestions earned credit: an effective sample of {data['effective_credited']:g}.")
    if data.get("unwanted"):
        print(f"People have taken to rejecting: {', '.join(data['unwanted'])}.")
    if grpo := data.get("grpo"):
        signal = f"{grpo['groups_with_signal']:g} of {grpo['groups']:g} groups had a signal"
        print(f"GRPO: {signal}, and {grpo['dropped_groups']:g} were dropped after a failed judgement.")
    if faca := data.get("faca"):
        equal, signal = faca["groups_with_equal_outcomes"], faca["segments_with_signal"]
        print(f"FACA: {equal:.0%} of groups had equal outcomes, and {signal:.0%} of segments a reaction's signal.")
    if gate.get("calls"):
        scores = f"tool F1 {gate['candidate']['tool_f1']:.3f}, exact F1 {gate['candidate']['exact_f1']:.3f}"
        print(f"On {gate['conversations']} held-out conversations: {scores}.")


def show_credit(entries: Sequence["Entry"]) -> None:
    rows = (
        [
            entry.segment,
            one.tool,
            one.policy,
            one.propensity,
            one.seen_by,
            one.cause or one.fate,
            entry.reaction.kind,
            one.advantage,
        ]
        for entry in entries
        for one in entry.suggestions
    )
    headings = "Segment", "Tool", "Adapter", "Propensity", "Seen by", "Fate", "Reaction", "Advantage"
    show_rows(headings, (["-" if cell is None else str(cell) for cell in row] for row in rows))


def show_figures(figures: dict[str, Any], *, as_json: bool = False) -> None:
    """A line for each figure, and a table of those by tool."""
    if as_json:
        print(json.dumps(figures))
        return

    def text(value: Any) -> str:
        if isinstance(value, dict):
            return ", ".join(
                f"{name} ({text(v)})" if isinstance(v, dict) else f"{name}: {text(v)}" for name, v in value.items()
            )
        return "-" if value is None else str(value)

    show_rows(["Figure", "Value"], ([name, text(value)] for name, value in figures.items() if name != "per_tool"))
    if tools := figures.get("per_tool"):
        print()
        headings = ["Tool", *map(str.capitalize, next(iter(tools.values())))]
        show_rows(headings, ([tool, *map(text, row.values())] for tool, row in tools.items()))


def show_rows(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None)
    for row in rows:
        table.add_row(*map(Text, row))
    Console().print(table)
