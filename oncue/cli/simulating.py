"""`oncue simulate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from oncue.cli.options import DEFAULT_CONFIG, AsJson, Config, Policy, policy_or_default
from oncue.cli.output import output_file

app = typer.Typer()


@app.command()
def simulate(
    environment: Annotated[
        str | None, typer.Option(help="shop, tau2:DOMAIN or FILE.py:CLASS. Default: as in the settings.")
    ] = None,
    policy: Policy = None,
    split: Annotated[str, typer.Option(help="Which of the environment's tasks.")] = "test",
    tasks: Annotated[int | None, typer.Option(min=1, help="Only the first so many.")] = None,
    runs: Annotated[int, typer.Option(min=1, help="Of each task: the k of pass^k.")] = 4,
    seed: int = 0,
    output: Annotated[
        Path | None, typer.Option(help="Write the runs to this new file, as `import` reads them.")
    ] = None,
    examples: Annotated[
        Path | None, typer.Option(help="Only write the environment's examples, to this new file.")
    ] = None,
    as_json: AsJson = False,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Run tasks against a simulated user, and verify each on the final state."""
    from oncue.cli.display import progress, show_figures
    from oncue.core.settings import SimulationSettings
    from oncue.learner.simulation import rollouts
    from oncue.storage.project import Project

    project = Project(config)
    if environment:
        given = project.settings.simulation or SimulationSettings(environment=environment)
        project.settings.simulation = given.model_copy(update={"environment": environment})
    if examples:
        lines = [f"{json.dumps(example)}\n" for example in rollouts.Simulator(project).environment.examples()]
        with output_file(examples) as file:
            print(*lines, sep="", end="", file=file)
        return print(f"Wrote {len(lines)} conversations. Next: oncue import {examples}")
    name = policy_or_default(project, policy)
    with output_file(output) as written, progress() as report:
        groups = rollouts.simulate(project, name, split, runs, tasks, seed, lambda done: report("Simulating", done, ""))
        if written:
            written.writelines(f"{json.dumps(run.transcript())}\n" for group in groups for run in group)
    figures = {"policy": name, **rollouts.figures(groups)}
    show_figures(figures, as_json=as_json)
