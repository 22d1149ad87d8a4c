"""`oncue credit`."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from oncue.cli.options import DEFAULT_CONFIG, AsJson, Config
from oncue.cli.output import output_file
from oncue.core.errors import InvalidInput

app = typer.Typer()


@app.command()
def credit(
    conversation: Annotated[str | None, typer.Argument(help="Show this one. Default: sum up the latest.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many of the latest served conversations.")] = 1000,
    output: Annotated[Path | None, typer.Option(help="Write a line of JSON for each segment to this new file.")] = None,
    as_json: AsJson = False,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Show or export the credit log: what was suggested, by which adapter, who saw it, and what followed."""
    from oncue.agent.reactions import Reader
    from oncue.cli.display import show_credit, show_figures
    from oncue.runtime.credit import stored_credit_log
    from oncue.runtime.state import no_such
    from oncue.storage.project import Project

    project, reader, fates, segments = Project(config), Reader(), Counter[str](), 0
    if output and output.suffix.lower() == ".csv":
        raise InvalidInput("--output writes JSON Lines. Give it a name that ends in .jsonl.")
    if conversation and project.log.tip(conversation) is None:
        raise no_such(conversation)
    ids = [conversation] if conversation else [entry.id for entry in project.log.learnable(live=True, limit=limit)]
    with output_file(output) as file:
        for id in ids:
            graph = project.log.graph(id)
            entries = stored_credit_log(
                graph, project.annotations, reader, range(graph.step + 1 if output or conversation else 0)
            )
            fates.update(one.fate for entry in entries for one in entry.suggestions)
            segments += len(entries)
            lines = [{"conversation": id, **entry.model_dump(mode="json")} for entry in entries]
            if file:
                file.writelines(f"{json.dumps(line)}\n" for line in lines)
    figures = {"conversations": len(ids), "segments": segments, "fates": dict(fates.most_common())}
    if as_json:
        print(json.dumps(lines if conversation else figures))
    elif conversation:
        show_credit(entries)
    else:
        show_figures(figures)
