"""Progress and tables for the terminal."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn
from rich.table import Column, Table
from rich.text import Text

_LOG_SECONDS = 30


@contextmanager
def progress() -> Iterator[Callable[[str, float, str], None]]:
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


def show_scores(figures: dict[str, Any]) -> None:
    title = f"{figures['policy']} on {figures['conversations']} conversations"
    table = Table("Tool", title=title, box=None)
    for heading in ("Calls", "Tool F1", "Precision", "Recall", "Lead", "Exact F1"):
        table.add_column(heading, justify="right")
    for name, row in [("all", figures), *figures["per_tool"].items()]:
        numbers = [f"{row['tool'][key]:.3f}" for key in ("f1", "precision", "recall")]
        cells = [str(row["calls"]), *numbers, f"{row['tool']['mean_lead']:.2f}", f"{row['exact']['f1']:.3f}"]
        table.add_row(Text(name), *cells, style="bold" if row is figures else None)
    Console().print(table)


def show_rows(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None)
    for row in rows:
        table.add_row(*map(Text, row))
    Console().print(table)
