"""The `oncue` command. Each command imports what it needs, so that `--help` stays quick."""

import json
import logging
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from oncue.cli import keys, tools
from oncue.cli.options import DEFAULT_CONFIG, Config
from oncue.core.access import Caller, Role
from oncue.core.errors import InvalidInput, NotFound, OncueError

app = typer.Typer(
    help="Follow conversations, and say which tool call is ready.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

app.add_typer(keys.app, name="keys")
app.add_typer(tools.app, name="tools")

_SHOWN_ROWS = 100
_SOURCES = "A catalog, OpenAPI or Python file; an MCP server's URL; or stdio:COMMAND. Repeatable."


@app.command()
def init(
    sources: Annotated[list[str], typer.Option("--tools", help=_SOURCES)],
    base_url: Annotated[str | None, typer.Option(help="Where to send the calls of an OpenAPI document.")] = None,
    model: Annotated[str | None, typer.Option(help="A Hugging Face model name, or a folder.")] = None,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Start a project: write oncue.yaml, with its state in .oncue/ beside it."""
    from oncue.storage.project import Project

    project = Project.create(config, sources, model, base_url)
    print(f"Wrote {config} with {len(project.catalog)} tools. Next: oncue import FILE")


@app.command("import")
def import_(
    files: Annotated[list[Path], typer.Argument(help="JSON Lines: one conversation of OpenAI chat messages a line.")],
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Store past conversations. Safe to repeat. Exits with 1 if any row was bad; the good rows are kept."""
    from oncue.learner.importing import Tally, import_file
    from oncue.storage.project import Project

    project, tally = Project(config), Tally()
    for file in files:
        import_file(file, project.log, project.catalog, _warn, tally)
    print(f"{tally.added} added, {tally.extended} extended, {tally.unchanged} already stored, {tally.bad} bad.")
    if tally.unknown:
        calls = ", ".join(f"{tool!r} ({count})" for tool, count in tally.unknown.most_common(20))
        _warn(f"The catalog lacks these tools and parameters, so they will not be learned: {calls}")
    if not tally.added + tally.extended + tally.unchanged + tally.bad:
        raise InvalidInput(f"There are no conversations in {', '.join(map(str, files))}.")
    raise typer.Exit(bool(tally.bad))


@app.command()
def learn(config: Config = DEFAULT_CONFIG) -> None:
    """Train an adapter on the stored conversations, and promote it unless it is worse. Resumes if interrupted."""
    from oncue.cli.display import progress
    from oncue.storage.project import Project

    project = Project(config)
    from oncue.learner import job

    with progress() as report:
        outcome = job.learn(project, report)
    print(f"{outcome.verdict.capitalize()} {outcome.version}: {outcome.reason}.")
    if (gate := outcome.gate) and gate["calls"]:
        scores = f"tool F1 {gate['tool']['f1']:.3f}, exact F1 {gate['exact']['f1']:.3f}"
        print(f"On {gate['conversations']} held-out conversations: {scores}.")


@app.command("eval")
def evaluate(
    file: Annotated[Path, typer.Argument(help="Conversations that were not imported, as for `import`.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
    adapter: Annotated[str | None, typer.Option(help="A version other than the promoted one.")] = None,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Replay conversations, and score the suggestions against the calls that were really made."""
    from oncue.cli.display import progress, show_scores
    from oncue.learner import evaluation
    from oncue.learner.importing import read_rows
    from oncue.storage.project import Project

    project = Project(config)
    version = adapter or project.adapters.active()
    if version is None:
        raise NotFound("There is no adapter to evaluate yet. Run `oncue learn` first.")
    problems: list[str] = []
    logs = [row.transcript.events() for row in read_rows(file, problems.append)]
    if problems or not logs:
        raise InvalidInput("\n".join(problems[:_SHOWN_ROWS]) or f"There are no conversations in {file}.")
    with progress() as report:
        figures = evaluation.evaluate(project, version, logs, lambda done: report("Replaying", done / len(logs), ""))
    if as_json:
        print(json.dumps(figures))
    else:
        show_scores(figures)


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    host: Annotated[str, typer.Option(help="Beyond loopback, put TLS in front.")] = "127.0.0.1",
    shadow: Annotated[bool, typer.Option("--shadow", help="Decide and log, and run nothing.")] = False,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Serve the HTTP API. ONCUE_API_KEY, if set, is an admin key; otherwise the first start makes one."""
    from oncue.api.servers import HttpServer
    from oncue.runtime.assembly import Runtime
    from oncue.storage.project import Project

    project, given = Project(config), os.environ.get("ONCUE_API_KEY", "").strip()
    server = HttpServer(Runtime(project, shadow=shadow), given, host, port)
    if not given and not project.keys.all():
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
) -> None:
    """Chat with an example shop, on a starter adapter."""
    import asyncio

    from oncue.demo.chat import chat
    from oncue.demo.project import install_starter, open_project, write_examples
    from oncue.runtime.assembly import Runtime

    project = open_project(folder)
    if examples:
        return write_examples(folder / "examples.jsonl")
    install_starter(project)
    asyncio.run(chat(Runtime(project)))


def _warn(text: str) -> None:
    print(text, file=sys.stderr)


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    logging.basicConfig(format="%(levelname)s:     %(message)s")
    logging.getLogger("oncue").setLevel(logging.INFO)
    try:
        app()
    except (OncueError, OSError) as error:
        sys.exit(f"Error: {error}")
