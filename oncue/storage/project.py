"""A project: `oncue.yaml`, and the state in `.oncue/` beside it."""

import os
from pathlib import Path
from typing import Self

import yaml
from pydantic import ValidationError

from oncue.core.errors import Conflict, InvalidInput, NotFound, explain
from oncue.core.settings import Settings, ToolSource
from oncue.storage.adapters import Adapters
from oncue.storage.database import Database
from oncue.storage.log import EventLog
from oncue.tools.catalog import read_catalog
from oncue.tools.documents import read_document


class Project:
    def __init__(self, config: Path) -> None:
        if not config.exists():
            raise NotFound(f"There is no {config}. Run `oncue init --tools FILE` first, or give --config.")
        try:
            self.settings = Settings.model_validate(read_document(config))
        except ValidationError as error:
            raise InvalidInput(f"{config}: {explain(error)}") from None
        home = config.resolve().parent
        if (home / self.settings.model.name).is_dir():
            self.settings.model.name = str(home / self.settings.model.name)
        self.catalog = read_catalog(home / source.file for source in self.settings.tools)
        self.state = home / ".oncue"
        if not self.state.exists():
            self.state.mkdir(mode=0o700, exist_ok=True)
            (self.state / ".gitignore").write_text("*\n")
        self.database = Database(self.state / "oncue.db")
        self.log = EventLog(self.database)
        self.adapters = Adapters(self.database, self.state / "adapters")

    @classmethod
    def create(cls, config: Path, tools: list[Path], model: str | None = None) -> Self:
        if config.exists():
            raise Conflict(f"{config} exists already. Edit it, or delete it to start again; stored data is kept.")
        read_catalog(tools)
        home = config.resolve().parent
        files = [Path(os.path.abspath(path)) for path in tools]  # noqa: PTH100 - a link stays a link
        sources = [ToolSource(file=str(f.relative_to(home) if f.is_relative_to(home) else f)) for f in files]
        settings = Settings(tools=sources)
        if model:
            settings.model.name = str(Path(model).resolve()) if Path(model).is_dir() else model
        # Defaults are left out, so that a later release can improve them.
        chosen = settings.model_dump(include={"tools": True, "model": {"name"}})
        config.write_text(yaml.safe_dump(chosen, sort_keys=False, allow_unicode=True), encoding="utf-8")
        return cls(config)
