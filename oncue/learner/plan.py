"""What one learning run trains on. It is fixed at the start, so that a run resumes even as the log grows."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field

from oncue.core.events import Approved, Event, Posted, Rewound
from oncue.core.facts import Fact
from oncue.core.graph import fold
from oncue.core.settings import LearnSettings
from oncue.learner.labels import Labels
from oncue.learner.splits import Split, split_of
from oncue.storage.log import EventLog
from oncue.storage.project import Project
from oncue.tools.catalog import catalog_hash

_FILE = "plan.json"
_MOST: dict[Split, int] = {"train": 30_000, "calibration": 300, "gate": 300}  # the latest; all are held in memory


class Plan(BaseModel):
    model: str
    catalog: str
    settings: LearnSettings
    splits: dict[Split, dict[str, int]]  # each conversation, and how many facts it had
    labels: dict[str, Labels] = Field({}, exclude=True)  # they quote conversations, so only a hash is saved
    labels_hash: str = ""
    rewards_hash: str = ""  # of what a reward depends on beyond its name

    @classmethod
    def draw_up(cls, project: Project) -> Self:
        splits: dict[Split, dict[str, int]] = {"train": {}, "calibration": {}, "gate": {}}
        for entry in project.log.learnable():
            split = split_of(entry.id, entry.customer)
            if len(splits[split]) < _MOST[split]:
                log = project.log.read(entry.id)
                if _is_usable(log, split, imported=entry.imported):
                    splits[split][entry.id] = len(fold(entry.id, log).facts)
        bodies = project.annotations.by("oracle") | project.annotations.by("person")
        bodies = {id: body for id, body in sorted(bodies.items()) if id in splits["train"]}
        return cls(
            model=project.settings.model.name,
            catalog=catalog_hash(project.catalog.values()),
            settings=project.settings.learn,
            splits={split: dict(sorted(members.items())) for split, members in splits.items()},
            labels={id: Labels.model_validate_json(body) for id, body in bodies.items()},
            labels_hash=_hash(bodies) if bodies else "",
            rewards_hash=_hash(_reward_sources(project)),
        )

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        try:
            return cls.model_validate_json((folder / _FILE).read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(self.model_dump_json(), encoding="utf-8")

    def resumed(self, current: Self, project: Project) -> Self | None:
        """The current plan on this one's conversations, if it can go on from this one's warm start."""
        later: Any = {"splits": True, "rewards_hash": True, "settings": {"grpo", "trackers"}}
        same = self.model_dump(exclude=later) == current.model_dump(exclude=later)
        whole = self.splits["train"].keys() <= {entry.id for entry in project.log.learnable()}
        return current.model_copy(update={"splits": self.splits}) if same and whole else None

    @property
    def digest(self) -> str:
        return _hash(self.model_dump(exclude={"settings": {"trackers"}}))

    def conversations(self, project: Project, split: Split) -> Iterator[tuple[str, list[Fact]]]:
        for conversation, length in self.splits[split].items():
            if facts := stored_facts(project.log, conversation)[:length]:
                yield conversation, facts


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def _reward_sources(project: Project) -> list[str]:
    judge, grpo = project.settings.judge, project.settings.learn.grpo
    names = list(grpo.rewards | grpo.late_rewards)
    files = (project.home / name.rpartition(":")[0] for name in names)
    judges = [judge.model for name in names if judge and name.startswith("ruler")]
    return [file.read_bytes().hex() for file in files if file.is_file()] + judges


def stored_facts(log: EventLog, conversation: str) -> list[Fact]:
    return fold(conversation, log.read(conversation)).facts


def _is_usable(log: list[Event], split: Split, *, imported: bool) -> bool:
    approvals = [event for event in log if isinstance(event, Approved)]
    reports = [event for event in log if isinstance(event, Posted) and event.message.tool_calls]
    # No person is known to have chosen an automatic call, or one that a chat client merely says was made.
    if any(approval.automatic for approval in approvals) or not all(report.trusted for report in reports):
        return False
    # An approved call is the incumbent's own, and would flatter it. A history that was taken back cannot be replayed.
    if split == "gate" and (approvals or any(isinstance(event, Rewound) for event in log)):
        return False
    # Live traffic without any call may come from a client that never reports them, so it proves nothing.
    return imported or bool(approvals or reports)
