"""Commands that train and judge adapters."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from oncue.cli import logs
from oncue.cli.importing import Actions, Columns, Split, report_join
from oncue.cli.options import DEFAULT_CONFIG, AsJson, Config, policy_or_default, tidy_up_at_sigterm
from oncue.cli.output import check_output, output_file
from oncue.core.errors import InvalidInput

app = typer.Typer()

_SHOWN_ROWS = 100
_POLICIES = "An adapter's version, never, or prompted:FORM. Repeatable. Default: the promoted adapter."


@app.command()
def learn(
    every: Annotated[
        str | None, typer.Option(help="Keep running: this often (90s, 30m, 6h, 1d), and whenever asked.")
    ] = None,
    on_request: Annotated[bool, typer.Option("--on-request", help="Keep running, and learn only when asked.")] = False,
    from_scratch: Annotated[bool, typer.Option("--from-scratch", help="Start from the base model.")] = False,
    as_json: AsJson = False,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Train an adapter on what is new, and let it serve if it passes the gate. Resumes if interrupted."""
    from oncue.storage.project import Project

    tidy_up_at_sigterm()
    project = Project(config)
    logs.configure(project.settings.serve.log_format)
    if every or on_request:
        from oncue.learner.schedule import keep_learning, seconds_in

        if from_scratch or "WORLD_SIZE" in os.environ:
            raise InvalidInput("--every goes with neither --from-scratch nor a launcher. Let cron repeat those.")
        keep_learning(project, seconds_in(every) if every else float("inf"), ["--json"] if as_json else [])
    from oncue.cli.display import progress, show_job
    from oncue.learner import job

    with progress() as report:
        ended = job.learn(project, report, from_scratch=from_scratch)
    if ended:
        print(ended.model_dump_json()) if as_json else show_job(ended)


@app.command("eval")
def evaluate(
    file: Annotated[Path, typer.Argument(help="Conversations that were not imported, as for `import`.")],
    policies: Annotated[list[str] | None, typer.Option("--policy", help=_POLICIES)] = None,
    compare: Annotated[bool, typer.Option("--compare", help="Add never acting and every prompted form.")] = False,
    rate: Annotated[bool, typer.Option("--rate", help="Have the judge rate proactiveness from 1 to 5.")] = False,
    html: Annotated[Path | None, typer.Option(help="Also write a report with plots to this file.")] = None,
    as_json: AsJson = False,
    actions: Actions = None,
    mapping: Columns = None,
    split: Split = None,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Replay conversations, and score the suggestions against the calls that were really made."""
    from oncue.cli.display import progress, show_evaluation
    from oncue.learner.importing.exports import Join
    from oncue.learner.importing.files import read_rows
    from oncue.learner.scoring import evaluation
    from oncue.learner.scoring.replay import NEVER
    from oncue.runtime.offline import PROMPTED
    from oncue.storage.project import Project

    tidy_up_at_sigterm()
    project = Project(config)
    prompted = project.settings.prompted
    names = policies or [policy_or_default(project, None)]
    check_output(html, _is_report)
    names = list(dict.fromkeys(names + ([NEVER, *(PROMPTED if prompted else ())] if compare else [])))
    problems: list[str] = []
    join = Join.of(actions, mapping)
    stored = [row.transcript.events() for row in read_rows(file, problems.append, project.catalog, join, split)]
    if problems or not stored:
        raise InvalidInput("\n".join(problems[:_SHOWN_ROWS]) or f"There are no conversations in {file}.")
    report_join(join, sys.stderr)
    with progress() as report:
        results = evaluation.evaluate(project, names, stored, report, rated=rate)
    if as_json:
        print(json.dumps(results[0] | {"compared": results[1:]}))
    else:
        show_evaluation(results)
    if html:
        from oncue.learner.scoring.report import render

        with output_file(html, _is_report) as page:
            print(render(results, file.name), file=page)


def _is_report(first_line: bytes) -> bool:
    return first_line.strip() == b"<!doctype html><!-- oncue eval -->"
