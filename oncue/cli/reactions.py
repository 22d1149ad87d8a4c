"""`oncue reactions`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from oncue.cli.options import DEFAULT_CONFIG, AsJson, Config
from oncue.cli.output import Problems, check_output, lines_of, output_file
from oncue.core.errors import InvalidInput

app = typer.Typer()

_OWN = lines_of("id", "segments")


@app.command()
def reactions(
    file: Annotated[
        Path, typer.Argument(help="Conversations as JSON Lines, JSON or YAML. Runs of one task share a `group`.")
    ],
    output: Annotated[Path | None, typer.Option(help="Write each segment's reaction and credit as JSON Lines.")] = None,
    weight: Annotated[float, typer.Option(help="λ: of the reaction, against the outcome.")] = 0.5,
    judge: Annotated[bool, typer.Option("--judge", help="Ask the project's judge, not the local reader.")] = False,
    as_json: AsJson = False,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Read how users reacted to each of the agent's segments, and the FACA credit that this gives."""
    from oncue.agent.reactions import Reaction, Reader, segments
    from oncue.cli.display import progress, show_figures
    from oncue.core.graph import fold
    from oncue.learner import faca
    from oncue.learner.importing.files import read_rows

    check_output(output, _OWN)
    bad = Problems()
    rows = [row.transcript for row in read_rows(file, bad)]
    if bad.count or not rows:
        raise InvalidInput(f"{file} has {f'{bad.count} bad rows' if bad.count else 'no conversations'}.")
    parts = [list(segments(fold("", row.events()).facts)) for row in rows]
    flat = [segment for part in parts for segment in part]
    found: list[Reaction | None] = []
    if judge:
        import asyncio

        from oncue.learner.judging.judge import Judge
        from oncue.learner.judging.judged_reactions import ask_judge
        from oncue.storage.project import Project

        found = asyncio.run(ask_judge(Judge(Project(config).settings.judge, "--judge"), flat))
    else:
        reader = Reader()
        with progress() as report:
            for segment in flat:
                found.append(reader(segment.said, segment.answer))
                report("Reading", len(found) / len(flat), "")

    queue, unread = iter(found), Reaction("neutral", 0, 0.0)
    rollouts = [faca.Rollout(r.outcome, [next(queue) or unread for _ in p]) for r, p in zip(rows, parts, strict=True)]
    groups = faca.grouped([row.group for row in rows])
    with output_file(output, _OWN) as lines:
        for number, listed in faca.listed(rollouts, groups, weight) if lines else ():
            print(json.dumps({"id": rows[number].name(), "segments": listed}), file=lines)
    compared = [[rollouts[number] for number in group] for group in groups]
    figures = {"conversations": len(rows), **faca.telemetry(compared, weight), "failed": found.count(None)}
    show_figures(figures, as_json=as_json)
