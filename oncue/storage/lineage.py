"""What an adapter came from: its parent, and the conversations that it learned."""

from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import BaseModel, JsonValue

PLAN_FILE = "plan.json"


class _Splits(BaseModel):
    train: dict[str, JsonValue]
    calibration: dict[str, JsonValue]


class Origin(BaseModel):
    """What others than the learner need of an adapter's plan."""

    parent: str | None = None
    settings: JsonValue = None
    splits: _Splits

    @classmethod
    def of(cls, folder: Path) -> Self | None:
        """None if it is damaged."""
        try:
            return cls.model_validate_json((folder / PLAN_FILE).read_bytes())
        except FileNotFoundError:  # an adapter from elsewhere has no plan
            return cls(splits=_Splits(train={}, calibration={}))
        except (OSError, ValueError):
            return None

    @property
    def learned(self) -> list[str]:
        return [*self.splits.train, *self.splits.calibration]


def lineage(folder: Path) -> tuple[str | None, Sequence[int] | None]:
    """An adapter's parent, and the hashes of its conversations, or None if its plan is damaged."""
    origin = Origin.of(folder)
    return (origin.parent, array("q", map(hash, origin.learned))) if origin else (None, None)


def may_hold(members: Sequence[int] | None, hashes: set[int]) -> bool:
    return members is None or not hashes.isdisjoint(members)
