"""Commands that train and judge adapters."""

import json
from pathlib import Path
from typing import Annotated

import typer

from oncue.cli.importing import Actions, Columns, Split
from oncue.cli.options import DEFAULT_CONFIG, Config
from oncue.core.errors import InvalidInput, NotFound

app = typer.Typer()

_SHOWN_ROWS = 100
_POLICIES = "An adapter's version, never, or prompted:FORM. Repeatable. Default: the promoted adapter."


@app.command()
def learn(config: Config = DEFAULT_CONFIG) -> None:
    """Train an adapter on the stored conversations, and promote it unless it is worse. Resumes if interrupted."""
    from oncue.cli.display import progress
    from oncue.storage.project import Project

    project = Project(config)
    from oncue.agent.manifest import Manifest
    from oncue.learner import job

    with progress() as report:
        outcome = job.learn(project, report)
    print(f"{outcome.verdict.capitalize()} {outcome.version}: {outcome.reason}.")
    if not (gate := outcome.gate):
        return
    if grpo := Manifest.load(project.adapters.folder(outcome.version)).provenance.get("grpo"):
        signal = f"{grpo['groups_with_signal']:g} of {grpo['groups']:g} groups had a signal"
        print(f"GRPO: {signal}, and {grpo['dropped_groups']:g} were dropped after a failed judgement.")
    if gate["calls"]:
        scores = f"tool F1 {gate['tool']['f1']:.3f}, exact F1 {gate['exact']['f1']:.3f}"
        print(f"On {gate['conversations']} held-out conversations: {scores}.")


@app.command("eval")
def evaluate(
    file: Annotated[Path, typer.Argument(help="Conversations that were not imported, as for `import`.")],
    policies: Annotated[list[str] | None, typer.Option("--policy", "--adapter", help=_POLICIES)] = None,
    compare: Annotated[bool, typer.Option("--compare", help="Add never acting and every prompted form.")] = False,
    rate: Annotated[bool, typer.Option("--rate", help="Have the judge rate proactiveness from 1 to 5.")] = False,
    html: Annotated[Path | None, typer.Option(help="Also write a report with plots to this file.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
    actions: Actions = None,
    mapping: Columns = None,
    split: Split = None,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Replay conversations, and score the suggestions against the calls that were really made."""
    from oncue.cli.display import progress, show_evaluation
    from oncue.learner import evaluation
    from oncue.learner.importing.exports import Join
    from oncue.learner.importing.files import read_rows
    from oncue.learner.importing.mapping import Mapping
    from oncue.learner.replay import NEVER, PROMPTED
    from oncue.storage.project import Project

    project = Project(config)
    prompted = project.settings.prompted
    serving = project.adapters.active() or (prompted and f"prompted:{prompted.form}")
    names = policies or ([serving] if serving else [])
    if not names:
        raise NotFound("There is no adapter to evaluate yet. Run `oncue learn` first.")
    if html and not html.parent.is_dir():
        raise InvalidInput(f"Cannot write {html}: there is no folder {html.parent}.")
    names = list(dict.fromkeys(names + ([NEVER, *(PROMPTED if prompted else ())] if compare else [])))
    problems: list[str] = []
    join = Join(actions, Mapping.load(mapping) if mapping else Mapping())
    logs = [row.transcript.events() for row in read_rows(file, problems.append, project.catalog, join, split)]
    if problems or not logs:
        raise InvalidInput("\n".join(problems[:_SHOWN_ROWS]) or f"There are no conversations in {file}.")
    with progress() as report:
        results = evaluation.evaluate(project, names, logs, report, rated=rate)
    if as_json:
        print(json.dumps(results[0] | {"compared": results[1:]}))
    else:
        show_evaluation(results)
    if html:
        from oncue.learner.report import render

        html.write_text(render(results, file.name), encoding="utf-8")
