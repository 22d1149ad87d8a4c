"""The adapter registry: one folder for each version, never changed once published, and the history of which serves."""

import filecmp
import os
import shutil
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import insert, select

from oncue.core.errors import Conflict, NotFound
from oncue.storage.database import Database, stamp
from oncue.storage.lineage import lineage, may_hold
from oncue.storage.tables import promotions

_LATEST_FIRST = select(promotions).order_by(promotions.c.id.desc())


class Rollout(BaseModel):
    """One change of what serves, with the state after it."""

    id: int
    kind: Literal["promoted", "canary", "rolled_back"]
    version: str  # empty once the first adapter is rolled back, in favour of the prompted policy
    canary: str | None
    reason: str
    created_at: datetime


class Adapters:
    def __init__(self, database: Database, root: Path, *, prompted: bool) -> None:
        self._database, self.root, self._prompted = database, root, prompted
        self._lineages: dict[str, tuple[str | None, Sequence[int] | None]] = {}
        root.mkdir(mode=0o700, exist_ok=True)

    def publish(self, draft: Path, version: str | None = None) -> str:
        """Move a finished folder in under a new version. It appears whole or not at all."""
        version = version or f"{stamp():%Y%m%d-%H%M%S-%f}"  # so that names sort by age
        for path in draft.iterdir():
            _seal(path)
        draft.chmod(0o700)
        draft.rename(self.root / version)
        return version

    def put_back(self, saved: Path) -> None:
        """Move a copy of a version in. If that version is here, it replaces each file that is missing or damaged."""
        if not (folder := self.root / saved.name).exists():
            self.publish(saved, saved.name)
            return
        for path in saved.iterdir():
            if not ((folder / path.name).is_file() and filecmp.cmp(path, folder / path.name, shallow=False)):
                _seal(path)
                path.replace(folder / path.name)

    def versions(self) -> list[str]:
        """Oldest first."""
        return sorted(path.name for path in self.root.glob("[!.]*") if path.is_dir())

    def folder(self, version: str) -> Path:
        if version not in (versions := self.versions()):
            raise NotFound(f"There is no adapter {version!r}. The latest are: {', '.join(versions[-10:]) or 'none'}.")
        return self.root / version

    def learned_from(self, conversations: Collection[str]) -> list[str]:
        """The versions that were trained or calibrated on any of these, and those that were trained on from them."""
        found: list[str] = []
        wanted = set(map(hash, conversations))
        for version in self.versions():
            if (known := self._lineages.get(version)) is None or known[1] is None:  # a restore may have mended it
                known = self._lineages[version] = lineage(self.root / version)
            parent, members = known
            if parent in found or may_hold(members, wanted):
                found.append(version)
        return found

    def history(self, limit: int | None = None) -> list[Rollout]:
        """Latest first."""
        with self._database.reading() as connection:
            return [Rollout(**row) for row in connection.execute(_LATEST_FIRST.limit(limit)).mappings()]

    def rollout(self) -> Rollout | None:
        return next(iter(self.history(1)), None)

    def active(self) -> str | None:
        return rollout.version or None if (rollout := self.rollout()) else None

    def promote(self, version: str, reason: str = "", *, after: int | None = None) -> Rollout:
        """With `after`, only if that is still the id of the latest change, or 0 and there is none."""
        return self._change("promoted", reason, after, lambda _: (version, None))

    def start_canary(self, version: str, reason: str, *, after: int) -> Rollout:
        return self._change("canary", reason, after, lambda history: (history[0].version, version))

    def roll_back(self, reason: str, *, after: int | None = None) -> Rollout:
        """End the canary if there is one, and otherwise go back to the adapter before."""
        return self._change("rolled_back", reason, after, lambda history: (self._before(history), None))

    def previous(self) -> str | None:
        """The adapter that a rollback would bring back, if that is not serving already."""
        history = self.history()
        return None if history and history[0].canary else self._before(history) or None

    def discard(self, versions: Collection[str]) -> None:
        """Those of them that have never served."""
        served = {name for change in self.history() for name in (change.version, change.canary)}
        for version in set(self.versions()).intersection(versions) - served:
            shutil.rmtree(self.root / version)

    def _before(self, history: list[Rollout]) -> str:
        if history and history[0].canary:
            return history[0].version
        served = [""]  # those that were promoted, and not rolled back since
        for change in reversed(history):
            if change.kind == "rolled_back":
                while len(served) > 1 and served[-1] != change.version:
                    served.pop()
            elif served[-1] != change.version:
                served.append(change.version)
        here = {*self.versions(), ""} if self._prompted else {*self.versions()}
        if not (earlier := [version for version in served[:-1] if version in here - {served[-1]}]):
            raise Conflict("There is no earlier adapter to go back to.")
        return earlier[-1]

    def _change(
        self, kind: str, reason: str, after: int | None, choose: Callable[[list[Rollout]], tuple[str, str | None]]
    ) -> Rollout:
        with self._database.writing() as connection:
            history = [Rollout(**row) for row in connection.execute(_LATEST_FIRST).mappings()]
            if after not in (None, history[0].id if history else 0):
                raise Conflict("Another adapter has been promoted or rolled back meanwhile.")
            version, canary = choose(history)
            if version or kind != "rolled_back":
                self.folder(version)
            new = insert(promotions).values(
                kind=kind, version=version, canary=canary, reason=reason, created_at=stamp()
            )
            return Rollout(**connection.execute(new.returning(promotions)).mappings().one())


def _seal(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
    path.chmod(0o400)
