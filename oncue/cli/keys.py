"""`oncue keys`."""

from typing import Annotated

import typer

from oncue.cli.options import DEFAULT_CONFIG, Config
from oncue.core.access import Role

app = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="What the log will call it.")],
    role: Annotated[list[Role], typer.Option(help="Repeatable.")],
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Print a new key. It cannot be shown again."""
    from oncue.storage.project import Project

    print(Project(config).keys.create(name, set(role)))


@app.command("list")
def list_keys(config: Config = DEFAULT_CONFIG) -> None:
    """Show each key's name and roles."""
    from oncue.cli.display import show_rows
    from oncue.storage.project import Project

    rows = [(key.name, key.roles, "revoked" if key.revoked else "active") for key in Project(config).keys.all()]
    show_rows(("Name", "Roles", "State"), rows)


@app.command()
def revoke(name: str, config: Config = DEFAULT_CONFIG) -> None:
    """Refuse a key from the next request on."""
    from oncue.storage.project import Project

    Project(config).keys.revoke(name)
    print(f"Revoked {name}.")
