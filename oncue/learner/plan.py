"""What one learning run trains on. It is fixed at the start, so that a run resumes even as the log grows."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from oncue.core.events import Approved, Event, Posted
from oncue.core.facts import Call, Fact
from oncue.core.graph import fold
from oncue.core.settings import LearnSettings
from oncue.learner.splits import Split, split_of
from oncue.storage.project import Project
from oncue.tools.catalog import catalog_hash

_MOST_CONVERSATIONS = 30_000  # the latest are held in memory; older ones are left out
_MOST_HELD_OUT = 300  # in each of calibration and the gate


class Plan(BaseModel):
    model: str
    catalog: str
    settings: LearnSettings
    splits: dict[Split, dict[str, int]]  # each conversation, and how many facts it had

    @classmethod
    def draw_up(cls, project: Project) -> Self:
        splits: dict[Split, dict[str, int]] = {"train": {}, "calibration": {}, "gate": {}}
        for entry in project.log.learnable(_MOST_CONVERSATIONS):
            split = split_of(entry.id, entry.customer)
            if split != "train" and len(splits[split]) == _MOST_HELD_OUT:
                continue
            log = project.log.read(entry.id)
            facts = fold(entry.id, log).facts
            if any(map(_is_no_reference, log)):
                continue
            # Live traffic without any call may come from a client that never reports them, so it proves nothing.
            if entry.imported or any(isinstance(fact, Call) for fact in facts):
                splits[split][entry.id] = len(facts)
        return cls(
            model=project.settings.model.name,
            catalog=catalog_hash(project.catalog.values()),
            settings=project.settings.learn,
            splits={split: dict(sorted(members.items())) for split, members in splits.items()},
        )

    @classmethod
    def load(cls, path: Path) -> Self | None:
        try:
            return cls.model_validate_json(path.read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def can_resume(self, current: Self) -> bool:
        """Whether nothing has changed since this plan, except that there is more data."""
        same = self.model_dump(exclude={"splits"}) == current.model_dump(exclude={"splits"})
        return same and self.splits["train"].keys() <= current.splits["train"].keys()

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]

    def conversations(self, project: Project, split: Split) -> Iterator[list[Fact]]:
        for conversation, length in self.splits[split].items():
            if facts := fold(conversation, project.log.read(conversation)).facts[:length]:
                yield facts


def _is_no_reference(event: Event) -> bool:
    """A call that no person chose: Oncue's own automatic one, or one that a chat client merely says was made."""
    claimed = isinstance(event, Posted) and not event.trusted and bool(event.message.tool_calls)
    return claimed or (isinstance(event, Approved) and event.automatic)
