"""Which servers of a project are alive, by a file lock that each holds and that a crash releases."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout


@contextmanager
def present(folder: Path) -> Iterator[bool]:
    """Count as alive within this block, which is told whether no other server is."""
    folder.mkdir(exist_ok=True)
    own = FileLock(folder / f"{uuid4().hex}.server", thread_local=False)
    with FileLock(folder / "roll-call"):
        alive = [path for path in folder.glob("*.server") if not _clear_away(path)]
        own.acquire()
    try:
        yield not alive
    finally:
        own.release()


def _clear_away(path: Path) -> bool:
    try:
        with FileLock(path, timeout=0):
            pass
    except Timeout:
        return False
    path.unlink(missing_ok=True)
    return True
