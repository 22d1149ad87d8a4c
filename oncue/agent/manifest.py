"""`oncue.json`: all that is needed, beside the weights, to serve an adapter as it was trained."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import BaseModel, ValidationError

from oncue.agent.prompt import Format
from oncue.agent.timing import Calibration
from oncue.core.errors import Damaged, explain

if TYPE_CHECKING:
    from oncue.agent.phrases import Phrases

_FILE = "oncue.json"


class Fingerprint(BaseModel):
    """How the adapter answered a made-up prompt in the learner."""

    tokens: list[int]
    logits: list[float]  # of the labels
    base: list[float]  # and the base model's


class Manifest(BaseModel):
    format_version: Literal[1] = 1  # covers this file and every token that `Renderer` makes from it
    base_model: str
    base_revision: str
    catalog_hash: str
    format: Format
    calibration: Calibration
    fingerprint: Fingerprint | None = None
    parent: str | None = None  # the version from which training went on
    provenance: dict[str, Any] = {}

    def model_name(self, configured: str) -> str:
        """A model in a folder may have moved since training; its revision, a hash, says if it is the same."""
        moved = Path(self.base_model).is_absolute() and not Path(self.base_model).exists()
        return configured if moved else self.base_model

    def phrases(self, folder: Path) -> "Phrases | None":
        from oncue.agent.phrases import Phrases  # ONNX is slow to import, and most readers of a manifest need none

        return Phrases.load(folder) if self.calibration.phrases else None

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(self.model_dump_json(indent=1), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            return cls.model_validate_json((folder / _FILE).read_bytes())
        except OSError as error:
            raise Damaged(f"Cannot read {folder / _FILE}: {error.strerror}.") from None
        except ValidationError as error:
            raise Damaged(f"{folder / _FILE} is damaged, or from a newer Oncue: {explain(error)}") from None
