"""The `oncue` command. Each command imports what it needs, so that `--help` stays quick."""

import gc
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from oncue.cli import (
    adapters,
    annotating,
    credit,
    importing,
    keys,
    learning,
    logs,
    reactions,
    simulating,
    tools,
    upkeep,
)
from oncue.cli.options import DEFAULT_CONFIG, Config
from oncue.core.access import Caller, Role
from oncue.core.errors import OncueError

app = typer.Typer(
    help="Follow conversations, and say which tool call is ready.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

app.add_typer(importing.app)
app.add_typer(annotating.app)
app.add_typer(learning.app)
app.add_typer(reactions.app)
app.add_typer(credit.app)
app.add_typer(simulating.app)
app.add_typer(upkeep.app)
app.add_typer(adapters.app, name="adapters")
app.add_typer(keys.app, name="keys")
app.add_typer(tools.app, name="tools")

_SOURCES = "A catalog, OpenAPI or Python file; an MCP server's URL; or stdio:COMMAND. Repeatable."


@app.command()
def init(
    sources: Annotated[list[str] | None, typer.Option("--tools", help=_SOURCES)] = None,
    base_url: Annotated[str | None, typer.Option(help="Where to send the calls of an OpenAPI document.")] = None,
    model: Annotated[str | None, typer.Option(help="A Hugging Face model name, or a folder.")] = None,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Start a project: write oncue.yaml, with its state in .oncue/ beside it. Without --tools, they are inferred."""
    from oncue.storage.project import Project

    project = Project.create(config, sources or [], model, base_url)
    found = f"{len(project.catalog)} tools" if sources else "tools to be inferred from the calls that you import"
    print(f"Wrote {config} with {found}. Next: oncue import FILE")


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    host: Annotated[str, typer.Option(help="Beyond loopback, put TLS in front.")] = "127.0.0.1",
    shadow: Annotated[bool, typer.Option("--shadow", help="Decide and log, and run nothing.")] = False,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Serve the HTTP API. ONCUE_API_KEY, if set, is an admin key; otherwise the first start makes one."""
    from oncue.api.app import create_app
    from oncue.api.servers import HttpServer
    from oncue.runtime.assembly import Runtime
    from oncue.storage.project import Project

    project, given = Project(config), os.environ.get("ONCUE_API_KEY", "").strip()
    logs.configure(project.settings.serve.log_format)
    runtime = Runtime(project, shadow=shadow)
    server = HttpServer(runtime, create_app(runtime, given), host, port)
    if not given and not any(key.name == "admin" or Role.ADMIN in key.roles.split() for key in project.keys.all()):
        print(f"Admin key, shown only this once: {project.keys.create('admin', [Role.ADMIN])}", flush=True)
    server.run()


@app.command()
def mcp(
    approve: Annotated[bool, typer.Option("--approve", help="Let the person approve actions in a dialog.")] = False,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Serve one chat client over MCP on standard input and output."""
    import asyncio

    from oncue.api.servers import serve_stdio
    from oncue.runtime.assembly import Runtime
    from oncue.storage.project import Project

    caller = Caller("stdio", frozenset({Role.CHAT, Role.APPROVE} if approve else {Role.CHAT}))
    asyncio.run(serve_stdio(Runtime(Project(config)), caller))


@app.command()
def demo(
    folder: Annotated[Path, typer.Option(help="Where the shop's project lives.")] = Path("oncue-demo"),
    examples: Annotated[
        bool, typer.Option("--examples", help="Only write the project and its examples.jsonl.")
    ] = False,
    terminal: Annotated[
        bool | None, typer.Option("--terminal/--web", help="Default: the web, if there is a browser.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Default: any that is free.")] = 0,
) -> None:
    """Chat with an example shop, on a starter adapter."""
    import asyncio

    from oncue.demo import web
    from oncue.demo.chat import chat
    from oncue.demo.project import install_starter, open_project, write_examples
    from oncue.runtime.assembly import Runtime

    project = open_project(folder)
    if examples:
        return write_examples(folder / "examples.jsonl")
    install_starter(project)
    if terminal or (terminal is None and not web.has_browser()):
        asyncio.run(chat(Runtime(project)))
    else:
        web.serve(project, port)


def main() -> None:
    gc.set_threshold(50_000)  # at the usual 700, a fifth of importing PyTorch goes to collecting
    logs.configure()
    try:
        app()
    except (OncueError, OSError) as error:
        sys.exit(f"Error: {error}")
