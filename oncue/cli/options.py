"""What every command shares."""

import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oncue.core.errors import NotFound

if TYPE_CHECKING:
    from oncue.storage.project import Project

Config = Annotated[Path, typer.Option(envvar="ONCUE_CONFIG", help="The project's settings file.")]
DEFAULT_CONFIG = Path("oncue.yaml")
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
Policy = Annotated[
    str | None, typer.Option(help="An adapter's version, or prompted:FORM. Default: the one that serves.")
]


def policy_or_default(project: "Project", name: str | None) -> str:
    prompted = project.settings.prompted
    if prompted and not (name or project.adapters.active()):
        return f"prompted:{prompted.form}"
    return adapter_or_default(project, name)


def adapter_or_default(project: "Project", version: str | None) -> str:
    if not (found := version or project.adapters.active()):
        raise NotFound("There is no adapter yet. Run `oncue learn` first.")
    return found


def tidy_up_at_sigterm() -> None:
    """As at Ctrl-C, so that no copy of the database is left behind, and no vLLM asleep."""

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second would break off the tidying
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
