"""The small models beside an adapter's weights, each a set of arrays in a safetensors file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from oncue.core.errors import Damaged


class Arrays:
    """A dataclass of them."""

    file: ClassVar[str]

    def save(self, folder: Path) -> None:
        save_file({name: np.ascontiguousarray(array) for name, array in vars(self).items()}, folder / self.file)

    @classmethod
    def load(cls, folder: Path) -> Self:
        with reading(folder / cls.file) as arrays:
            return cls(**arrays)


@contextmanager
def reading(path: Path) -> Iterator[dict[str, Any]]:
    try:
        yield load_file(path)
    except (OSError, KeyError, TypeError, SafetensorError) as error:
        raise Damaged(f"Cannot read {path}: {error}") from None
