"""Commands for whoever operates a project: doctor, backup, restore and erase."""

from pathlib import Path
from typing import Annotated

import typer

from oncue.cli.options import DEFAULT_CONFIG, Config, tidy_up_at_sigterm
from oncue.cli.output import check_output
from oncue.core.errors import InvalidInput, NotFound

app = typer.Typer()


@app.command()
def doctor(config: Config = DEFAULT_CONFIG) -> None:
    """Check the database, the tools, the adapter, vLLM and the GPU. Exits with 1 if any check fails."""
    from oncue.learner.doctor import examine

    failed = False
    for name, found, remedy in examine(config):
        print(f"{'FAIL' if remedy else 'ok  '}  {name}: {found}" + (f"\n      {remedy}" if remedy else ""), flush=True)
        failed |= bool(remedy)
    raise typer.Exit(failed)


@app.command()
def backup(file: Annotated[Path, typer.Argument(help="A new tar file.")], config: Config = DEFAULT_CONFIG) -> None:
    """Save the database, the adapters and the settings, while servers go on."""
    from oncue.storage.backup import back_up
    from oncue.storage.project import Project

    check_output(file)
    if file.exists() and not file.is_file():
        raise InvalidInput(f"A backup goes into a file, and {file} is not one.")
    tidy_up_at_sigterm()
    print(f"Saved {back_up(Project(config), file)} conversations in {file}.")


@app.command()
def restore(
    file: Path,
    replace: Annotated[bool, typer.Option("--replace", help="Erase the conversations that the project has.")] = False,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Put a backup's database and adapters into this project, on SQLite or PostgreSQL. Running servers follow."""
    from oncue.storage import backup
    from oncue.storage.project import Project

    tidy_up_at_sigterm()
    print(f"Restored {backup.restore(Project(config), file, replace=replace)} conversations.")


@app.command()
def erase(
    conversations: Annotated[list[str] | None, typer.Argument(help="Their ids.")] = None,
    customer: Annotated[str | None, typer.Option(help="All of this customer's.")] = None,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Erase conversations for good, and name the adapters that learned from them."""
    from oncue.storage import erasure
    from oncue.storage.project import Project

    if not conversations and not customer:
        raise InvalidInput("Give the ids of conversations, or --customer.")
    project = Project(config)
    gone, adapters = erasure.erase(
        project, [*(conversations or []), *(project.log.of_customer(customer) if customer else [])]
    )
    print(f"Erased {len(gone)} conversations. Adapters that learned from them: {', '.join(adapters) or 'none'}.")
    if absent := sorted({*(conversations or [])} - {*gone}) or ([str(customer)] if not gone else []):
        raise NotFound(f"Nothing is stored for {', '.join(map(repr, absent))}.")
