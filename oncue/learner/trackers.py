"""Training curves, sent through accelerate to the trackers in the settings."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from accelerate import Accelerator

from oncue.core.errors import InvalidInput
from oncue.core.settings import LearnSettings
from oncue.learner.team import Team
from oncue.learner.trainer import Log


@contextmanager
def tracked(settings: LearnSettings, folder: Path, run: str, team: Team) -> Iterator[Log]:
    for tracker in settings.trackers:
        if not find_spec(tracker):  # accelerate would skip it without a word
            raise InvalidInput(f"learn.trackers names {tracker}, which is not installed. Run `pip install {tracker}`.")
    if settings.trackers:
        folder.mkdir(exist_ok=True)
    options = {"mlflow": {"run_name": run}, "wandb": {"name": run, "dir": str(folder)}}
    os.environ.setdefault("MLFLOW_TRACKING_URI", f"sqlite:///{folder / 'mlflow.db'}")
    accelerator = Accelerator(
        cpu=team.on_cpu, device_placement=False, log_with=list(settings.trackers) or None, project_dir=str(folder / run)
    )
    try:
        accelerator.init_trackers("oncue", init_kwargs=options)
        yield accelerator.log
    finally:
        accelerator.end_training()
