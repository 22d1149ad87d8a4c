"""`oncue adapters`."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from oncue.cli.options import DEFAULT_CONFIG, AsJson, Config, adapter_or_default

if TYPE_CHECKING:
    from oncue.storage.project import Project

app = typer.Typer(help="List, inspect, promote and roll back adapters.", no_args_is_help=True)


@app.command("list")
def list_adapters(as_json: AsJson = False, config: Config = DEFAULT_CONFIG) -> None:
    """Show each version, latest first."""
    from oncue.cli.display import show_rows
    from oncue.runtime.overview import adapters
    from oncue.storage.project import Project

    found = adapters(Project(config))
    if as_json:
        return print(json.dumps([one.model_dump(mode="json") for one in found]))
    rows = (
        [
            a.version,
            a.state,
            a.parent or "-",
            *(f"{f1:.3f}" if f1 is not None else "-" for f1 in (a.tool_f1, a.exact_f1)),
        ]
        for a in found
    )
    show_rows(("Version", "State", "Parent", "Tool F1", "Exact F1"), rows)


@app.command()
def show(
    version: Annotated[str | None, typer.Argument(help="Default: the active one.")] = None,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Print an adapter's data, parent, settings and scores, as JSON."""
    from oncue.runtime.overview import details
    from oncue.storage.project import Project

    project = Project(config)
    print(json.dumps(details(project, adapter_or_default(project, version)), indent=1))


@app.command()
def promote(version: str, config: Config = DEFAULT_CONFIG) -> None:
    """Serve an adapter to everyone, whatever the gate said, once it is seen to load. Running servers follow."""
    from oncue.storage.project import Project

    _see_it_load(project := Project(config), version)
    project.adapters.promote(version, "by hand")
    print(f"Promoted {version}.")


@app.command()
def rollback(config: Config = DEFAULT_CONFIG) -> None:
    """End the canary if there is one, and otherwise go back to the adapter before. Every conversation moves."""
    from oncue.storage.project import Project

    project = Project(config)
    if version := project.adapters.previous():
        from oncue.runtime.loading import unless_broken

        with unless_broken():
            _see_it_load(project, version)
    print(f"Rolled back to {project.adapters.roll_back('by hand').version or 'the prompted policy'}.")


def _see_it_load(project: "Project", version: str) -> None:
    import asyncio

    from oncue.runtime.offline import serving_alone

    async def load() -> None:
        async with serving_alone(project, version):
            pass

    asyncio.run(load())
