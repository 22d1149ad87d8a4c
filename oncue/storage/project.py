"""A project: `oncue.yaml`, and the state in `.oncue/` beside it."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import yaml
from pydantic import ValidationError

from oncue.core.errors import Conflict, InvalidInput, NotFound, explain
from oncue.core.settings import Settings
from oncue.storage.adapters import Adapters
from oncue.storage.annotations import Annotations
from oncue.storage.database import Database
from oncue.storage.jobs import Jobs
from oncue.storage.keys import Keys
from oncue.storage.log import EventLog
from oncue.storage.outbox import Outbox
from oncue.storage.pause import Pause
from oncue.storage.suggestions import Suggestions
from oncue.tools.catalog import Catalog
from oncue.tools.documents import read_document
from oncue.tools.secrets import Secrets
from oncue.tools.sources import describe
from oncue.tools.toolbox import look_up


class Project:
    def __init__(self, config: Path) -> None:
        if not config.exists():
            raise NotFound(f"There is no {config}. Run `oncue init --tools FILE` first, or give --config.")
        try:
            self.settings = Settings.model_validate(read_document(config))
        except ValidationError as error:
            raise InvalidInput(f"{config}: {explain(error)}") from None
        self.home = home = config.resolve().parent
        if (home / self.settings.model.name).is_dir():
            self.settings.model.name = str(home / self.settings.model.name)
        if (second := self.settings.learn.second_opinion).encoder and (home / second.encoder).is_dir():
            second.encoder = str(home / second.encoder)
        self.config, self.state = config, home / Path(self.settings.state).expanduser()
        if not self.state.exists():
            self.state.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.state / ".gitignore").write_text("*\n")
        url = self.settings.database
        self.database = Database(Secrets().value(url) if url else self.state / "oncue.db", self.state)
        self.log = EventLog(self.database)
        self.adapters = Adapters(self.database, self.state / "adapters", prompted=bool(self.settings.prompted))
        self.annotations = Annotations(self.database)
        self.suggestions = Suggestions(self.database)
        self.jobs = Jobs(self.database)
        self.run = self.state / "run"  # the checkpoints of an unfinished `oncue learn`
        self.unpacked = self.state / "restore.oncue-partial"  # the backup that `oncue restore` is reading
        self.keys = Keys(self.database)
        self.outbox = Outbox(self.database)
        self.pause = Pause(self.database)

    @cached_property
    def catalog(self) -> Catalog:
        """Every source's tools, for work that must not go ahead with some of them missing."""
        return look_up(self.settings, self.home).complete_catalog()

    @classmethod
    def create(
        cls, config: Path, tools: Sequence[str | Path], model: str | None = None, base_url: str | None = None
    ) -> Self:
        if config.exists():
            raise Conflict(f"{config} exists already. Edit it, or delete it to start again; stored data is kept.")
        home = config.resolve().parent
        sources = [describe(str(given), home, base_url) for given in tools]
        if base_url and not any("openapi" in source for source in sources):
            raise InvalidInput("--base-url is for an OpenAPI document, and none was given with --tools.")
        try:
            settings = Settings.model_validate({"tools": sources or [{"inferred": "inferred-tools.json"}]})
        except ValidationError as error:
            raise InvalidInput(explain(error)) from None
        catalog = look_up(settings, home).complete_catalog() if tools else None
        if model:
            settings.model.name = str(Path(model).resolve()) if Path(model).is_dir() else model
        # Defaults are left out, so that a later release can improve them.
        chosen = settings.model_dump(include={"tools"}, exclude_defaults=True) | {
            "model": {"name": settings.model.name}
        }
        config.write_text(yaml.safe_dump(chosen, sort_keys=False, allow_unicode=True), encoding="utf-8")
        project = cls(config)
        if catalog:
            project.catalog = catalog
        return project
