"""The files that commands write, and the problems that they report on the way."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

from oncue.core.errors import Conflict, InvalidInput

IsOwn = Callable[[bytes], bool]
"""Whether a file with this first line is an earlier output of the command."""


def lines_of(*keys: str) -> IsOwn:
    def has_just_those(line: bytes) -> bool:
        with suppress(ValueError, TypeError):
            return set(json.loads(line)) == set(keys)
        return False

    return has_just_those


@contextmanager
def output_file(path: Path | None, own: IsOwn | None = None) -> Iterator[IO[str] | None]:
    """It is private to its owner, and appears only if the block ends well.

    It replaces no file, except an earlier output of the same kind.
    """
    if path is None:
        yield None
    elif path.is_fifo() or path.is_char_device():
        with path.open("w", encoding="utf-8", newline="") as stream:
            yield stream
    else:
        check_output(path := path.resolve() if path.is_symlink() else path, own)
        with NamedTemporaryFile("w", encoding="utf-8", newline="", dir=path.parent, delete=False) as file:
            try:
                yield file
                file.flush()
                Path(file.name).replace(path)
            finally:
                Path(file.name).unlink(missing_ok=True)


def check_output(path: Path | None, own: IsOwn | None = None) -> None:
    """Call it before long work that `output_file` follows."""
    if path is None or path.is_fifo() or path.is_char_device():
        return
    if not path.parent.is_dir():
        raise InvalidInput(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.exists():
        with path.open("rb") as file:
            first = file.readline(2**20)
        if first and not (own and own(first)):
            raise Conflict(f"{path} exists, and is not overwritten. Choose another name.")


class Problems:
    """Prints each problem that it is called with, and counts them."""

    def __init__(self) -> None:
        self.count = 0

    def __call__(self, problem: str) -> None:
        self.count += 1
        print(problem, file=sys.stderr)
