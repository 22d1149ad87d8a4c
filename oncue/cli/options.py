"""What every command shares."""

import sys
from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[Path, typer.Option(envvar="ONCUE_CONFIG", help="The project's settings file.")]
DEFAULT_CONFIG = Path("oncue.yaml")


class Problems:
    """Prints each problem that it is called with, and counts them."""

    def __init__(self) -> None:
        self.count = 0

    def __call__(self, problem: str) -> None:
        self.count += 1
        print(problem, file=sys.stderr)
