"""`oncue tools`."""

import json
import sys
from typing import Annotated

import typer

from oncue.cli.options import DEFAULT_CONFIG, Config

app = typer.Typer(help="See the tools, and pause automatic calls.", no_args_is_help=True)


@app.command("list")
def list_tools(
    as_json: Annotated[bool, typer.Option("--json", help="Print an array of the usable tools.")] = False,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Show each tool's mode, and what was skipped and why."""
    from oncue.cli.display import show_rows
    from oncue.storage.project import Project
    from oncue.tools.toolbox import look_up

    project = Project(config)
    toolbox = look_up(project.settings, project.home)
    tools = [
        {
            "name": name,
            "mode": toolbox.rule(name).mode,
            "run_by": "oncue" if offer.invoke else "caller",
            "source": toolbox.origins[name],
            "description": offer.tool.description,
            "inputSchema": offer.tool.input_schema,
        }
        for name, offer in toolbox.offers.items()
    ]
    if as_json:
        print(json.dumps(tools))
    else:
        show_rows(("Tool", "Mode", "Run by", "Source"), [list(map(str, tool.values()))[:4] for tool in tools])
    notes = [*(f"Skipped {name}: {why}" for name, why in toolbox.skipped), *toolbox.faults]
    if project.pause.is_on():
        notes.append("Automatic calls are paused.")
    for note in notes:
        print(note, file=sys.stderr if as_json else sys.stdout)


@app.command()
def pause(config: Config = DEFAULT_CONFIG) -> None:
    """Stop all automatic calls at once, in every running server. Tools in auto mode only suggest."""
    from oncue.storage.project import Project

    Project(config).pause.turn(on=True)
    print("Automatic calls are paused.")


@app.command()
def resume(config: Config = DEFAULT_CONFIG) -> None:
    """Allow automatic calls again."""
    from oncue.storage.project import Project

    Project(config).pause.turn(on=False)
    print("Automatic calls are allowed.")
