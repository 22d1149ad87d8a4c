"""`oncue annotate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from oncue.cli.options import DEFAULT_CONFIG, AsJson, Config
from oncue.cli.output import Problems, lines_of, output_file
from oncue.core.errors import InvalidInput, NotFound, Unavailable

app = typer.Typer()


@app.command()
def annotate(
    oracle: Annotated[bool, typer.Option("--oracle", help="Ask the judge model, and learn from its windows.")] = False,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the latest conversations.")] = None,
    output: Annotated[Path | None, typer.Option(help="Write the windows and statuses as JSON Lines.")] = None,
    sample: Annotated[Path | None, typer.Option(help="Write a CSV for a person to correct.")] = None,
    sample_size: Annotated[int, typer.Option(min=1, help="Its number of conversations.")] = 30,
    corrections: Annotated[Path | None, typer.Option(help="Read that CSV back, and report the agreement.")] = None,
    as_json: AsJson = False,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Find the windows in which each call was timely, and audit them. Exits with 1 if any was left out."""
    from oncue.agent.labels import Labels
    from oncue.cli.display import progress, show_figures
    from oncue.learner.annotation import review
    from oncue.learner.annotation.survey import survey
    from oncue.storage.project import Project

    project, failed = Project(config), Problems()
    figures: dict[str, Any] = {"source": (source := "oracle" if oracle else "rule")}
    if output and output.suffix.lower() == ".csv":
        raise InvalidInput("--output writes JSON Lines. For a CSV that a person can correct, use --sample.")
    if output and sample and output.resolve() == sample.resolve():
        raise InvalidInput("--output and --sample need a file each.")
    if corrections and (oracle or limit or output or sample):
        raise InvalidInput("--corrections goes alone.")
    if corrections:
        figures = review.read_back(project, corrections, failed)
    elif not (ids := [entry.id for entry in project.log.learnable(limit=limit)]):
        raise NotFound("There are no conversations to annotate. Add some with `oncue import FILE`.")
    else:
        own = lines_of("id", *Labels.model_fields, "statuses")
        with output_file(output, own) as file, output_file(sample) as sheet, progress() as report:
            if oracle:
                from oncue.learner.annotation.oracle import consult  # the SDK is slow to import

                ids = review.for_the_oracle(project, ids, sample_size) if sample and not (limit or output) else ids
                asked, failures = consult(project, ids, lambda done: report("Asking the oracle", done / len(ids), ""))
                figures |= {"newly_labelled": asked, "failed": len(failures)}
                for id, reason in failures.items():
                    failed(f"{id}: {reason}")
            audit = survey(project, ids, source, file, lambda done: report("Auditing", done / len(ids), ""))
            figures |= audit.figures()
            if failed.count and not figures["conversations"]:
                raise Unavailable("The oracle labelled none of them, so nothing was written.")
            if sheet:
                figures["sampled"] = review.export(project, ids, source, sheet, sample_size)
    show_figures(figures, as_json=as_json)
    raise typer.Exit(bool(failed.count))
