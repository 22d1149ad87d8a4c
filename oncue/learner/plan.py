"""What one learning run trains on. It is fixed at the start, so that a run resumes even as the log grows."""

import hashlib
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from oncue.agent.manifest import Manifest
from oncue.core.errors import NotFound, Unavailable
from oncue.core.settings import LearnSettings, SimulationSettings
from oncue.learner.live.experience import Experience, Members
from oncue.learner.live.unasked import untaught
from oncue.storage.lineage import PLAN_FILE
from oncue.storage.project import Project
from oncue.tools.catalog import catalog_hash


class Plan(BaseModel):
    """It is saved with its adapter, where it is the watermark. It holds ids, and no text."""

    model: str
    catalog: str
    settings: LearnSettings
    splits: Members
    speaks: bool = False
    simulation: SimulationSettings | None = None
    rewards_hash: str = ""  # of what a reward depends on beyond its name
    unwanted: list[str] = []
    untaught: list[str] = []
    parent: str | None = None  # training goes on from this adapter, and not from the base model
    fresh: list[str] | None = None  # the conversations that the parent has not met as they are now

    @classmethod
    def draw_up(cls, project: Project, experience: Experience, *, from_scratch: bool = False) -> Self:
        settings = project.settings
        plan = cls(
            model=settings.model.name,
            catalog=catalog_hash(project.catalog.values()),
            settings=settings.learn,
            splits=experience.members,
            speaks=settings.replies == "own",
            simulation=settings.simulation,
            rewards_hash=_hash(_reward_sources(project)),
            unwanted=sorted(experience.unwanted),
        )
        in_doubt: Collection[str] = experience.automatic
        if not from_scratch and (active := project.adapters.active()) and plan._can_follow(project, active):
            earlier = cls.of(project, active)
            if plan.has_news_for(earlier):
                plan.parent, plan.fresh = active, plan.changed_since(earlier)
                in_doubt = earlier.untaught if earlier else []
        plan.untaught = untaught(in_doubt, experience.cases("train")) if in_doubt else []
        return plan

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        try:
            return cls.model_validate_json((folder / PLAN_FILE).read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    @classmethod
    def of(cls, project: Project, version: str | None) -> Self | None:
        return cls.load(project.adapters.root / version) if version else None

    def save(self, folder: Path) -> None:
        (folder / PLAN_FILE).write_text(self.model_dump_json(), encoding="utf-8")

    def changed_since(self, earlier: "Plan | None") -> list[str]:
        met = earlier.splits["train"] if earlier else {}
        return [id for id, mark in self.splits["train"].items() if met.get(id) != mark]

    def has_news_for(self, earlier: "Plan | None") -> bool:
        changed = len(self.changed_since(earlier))
        shifted = self.unwanted != (earlier.unwanted if earlier else [])
        return changed >= self.settings.live.min_conversations or (shifted and changed > 0)

    def resumed(self, current: Self) -> Self | None:
        """The current plan on this one's conversations, if it can go on from this one's warm start."""
        stages = {"grpo", "faca", "second_opinion", "trackers"}
        data = {"splits": self.splits, "fresh": self.fresh, "untaught": self.untaught}
        later: Any = dict.fromkeys([*data, "rewards_hash"], True) | {"settings": stages}
        same = self.model_dump(exclude=later) == current.model_dump(exclude=later)
        return current.model_copy(update=data) if same else None

    @property
    def recipe(self) -> str:
        """Of all but the data."""
        data: Any = dict.fromkeys(["splits", "fresh", "parent", "unwanted", "untaught"], True)
        return _hash(self.model_dump(exclude=data | {"settings": {"trackers"}}))

    @property
    def digest(self) -> str:
        return _hash(self.model_dump(exclude={"settings": {"trackers"}}))

    def _can_follow(self, project: Project, version: str) -> bool:
        try:
            manifest = Manifest.load(folder := project.adapters.folder(version))
            rank = json.loads((folder / "adapter_config.json").read_bytes())["r"]
        except (NotFound, Unavailable, OSError, ValueError):
            return False
        theirs = manifest.model_name(self.model), manifest.catalog_hash, rank, manifest.format.replies is not None
        return theirs == (self.model, self.catalog, self.settings.rank, self.speaks)


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def _reward_sources(project: Project) -> list[str]:
    judge, grpo, simulation = project.settings.judge, project.settings.learn.grpo, project.settings.simulation
    names = [*(grpo.rewards | grpo.late_rewards), *([simulation.environment] if simulation else [])]
    files = (project.home / name.rpartition(":")[0] for name in names)
    judges = [judge.model for name in names if judge and name.startswith("ruler")]
    return [file.read_bytes().hex() for file in files if file.is_file()] + judges
