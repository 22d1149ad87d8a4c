"""`oncue import`, and the options by which other commands read the same files."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from oncue.cli.options import DEFAULT_CONFIG, Config
from oncue.cli.output import Problems
from oncue.core.errors import InvalidInput

if TYPE_CHECKING:
    from oncue.learner.importing.exports import Join

app = typer.Typer()

Actions = Annotated[Path | None, typer.Option(help="A CSV of CRM actions, to join with a CSV of messages.")]
Columns = Annotated[Path | None, typer.Option(help="A YAML file that names the columns of those two.")]
Split = Annotated[str | None, typer.Option(help="Of a JSON file with train, dev and test: only this one.")]


@app.command("import")
def import_(
    files: Annotated[list[Path], typer.Argument(help="Conversations as JSON Lines, JSON or YAML; or messages as CSV.")],
    actions: Actions = None,
    mapping: Columns = None,
    split: Split = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite what was imported under the same id.")] = False,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Store past conversations. Safe to repeat. Exits with 1 if any row was bad; the good rows are kept."""
    from oncue.core.settings import InferredSource
    from oncue.learner.importing.exports import Join
    from oncue.learner.importing.files import read_rows
    from oncue.learner.importing.inference import infer_catalog
    from oncue.learner.importing.store import Tally, store
    from oncue.storage.project import Project

    if actions and len(files) > 1:
        raise InvalidInput("--actions goes with one CSV of messages.")
    if missing := [file for file in files if not file.exists()]:
        raise InvalidInput(f"Cannot read {missing[0]}: No such file or directory.")
    project, tally, bad = Project(config), Tally(), Problems()
    inferred = [source.inferred for source in project.settings.tools if isinstance(source, InferredSource)]
    catalog = {} if inferred else project.catalog  # a file must read the same, whatever was imported before it
    join = Join.of(actions, mapping)
    for file in files:
        store(read_rows(file, bad, catalog, join, split), project.log, catalog, bad, tally, replace=replace)
    replaced = f"{tally.replaced} replaced, " if replace else ""
    print(
        f"{tally.added} added, {tally.extended} extended, {replaced}{tally.unchanged} already stored, {bad.count} bad."
    )
    report_join(join, sys.stdout)
    for name in inferred:
        print(f"Inferred {infer_catalog(project.log, project.home / name)} tools from the calls, in {name}.")
    if tally.unknown and not inferred:
        calls = ", ".join(f"{tool!r} ({count})" for tool, count in tally.unknown.most_common(20))
        Problems()(f"The catalog lacks these tools and parameters, so they will not be learned: {calls}")
    if not tally.added + tally.extended + tally.replaced + tally.unchanged + bad.count:
        raise InvalidInput(f"There are no conversations in {', '.join(map(str, files))}.")
    raise typer.Exit(bool(bad.count))


def report_join(join: "Join", file: TextIO) -> None:
    if join.messages or join.unmatched:
        print(
            f"{join.messages} messages; {join.matched} actions matched and {len(join.unmatched)} unmatched; "
            f"{join.without_actions} conversations without an action.",
            file=file,
        )
    for reason in join.unmatched:
        print(reason, file=sys.stderr)
