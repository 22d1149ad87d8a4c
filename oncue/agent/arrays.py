"""The small models beside an adapter's weights, each a dataclass of arrays in a safetensors file."""

from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from oncue.core.errors import Damaged


class Arrays:
    file: ClassVar[str]

    def save(self, folder: Path) -> None:
        save_file({name: np.ascontiguousarray(array) for name, array in vars(self).items()}, folder / self.file)

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            return cls(**load_file(folder / cls.file))
        except (OSError, TypeError, SafetensorError) as error:
            raise Damaged(f"Cannot read {folder / cls.file}: {error}") from None
