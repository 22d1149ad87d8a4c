"""Options that every command takes."""

from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[Path, typer.Option(envvar="ONCUE_CONFIG", help="The project's settings file.")]
DEFAULT_CONFIG = Path("oncue.yaml")
