"""The adapter registry: one folder for each version, never changed once published, and a log of promotions."""

import os
import secrets
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import insert, select

from oncue.core.errors import NotFound
from oncue.storage.database import Database
from oncue.storage.tables import promotions


class Adapters:
    def __init__(self, database: Database, root: Path) -> None:
        self._database, self._root = database, root

    def publish(self, draft: Path) -> str:
        """Move a finished folder in under a new version. It appears whole or not at all."""
        version = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
        for path in draft.iterdir():
            with path.open("r+b") as file:
                os.fsync(file.fileno())
            path.chmod(0o400)
        self._root.mkdir(exist_ok=True)
        draft.rename(self._root / version)
        return version

    def folder(self, version: str) -> Path:
        versions = sorted(path.name for path in self._root.glob("*"))
        if version not in versions:
            raise NotFound(
                f"There is no adapter {version!r} in {self._root}. It holds: {', '.join(versions) or 'none'}."
            )
        return self._root / version

    def promote(self, version: str) -> None:
        self.folder(version)
        with self._database.writing() as connection:
            connection.execute(insert(promotions).values(version=version))

    def active(self) -> str | None:
        with self._database.reading() as connection:
            version: str | None = connection.scalar(
                select(promotions.c.version).order_by(promotions.c.id.desc()).limit(1)
            )
            return version
