"""A backup's tar file. The format has no checksum of contents, and one that is cut between two files looks whole."""

import hashlib
import json
import os
import tarfile
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path

from oncue.core.errors import InvalidInput

_CHECKSUMS = "sha256.json"


def pack(files: Mapping[str, Path], path: Path) -> None:
    checksums = json.dumps({name: _checksum(file) for name, file in files.items()}, indent=1).encode()
    (first := tarfile.TarInfo(_CHECKSUMS)).size = len(checksums)
    path.touch(mode=0o600)
    with path.open("wb") as written:
        with tarfile.open(fileobj=written, mode="w", dereference=True) as archive:
            archive.addfile(first, BytesIO(checksums))
            for name, file in files.items():
                archive.add(file, name)
        written.flush()
        os.fsync(written.fileno())


def unpack(path: Path, folder: Path) -> None:
    try:
        with tarfile.open(path) as archive:
            archive.extractall(folder, [_plain(member) for member in archive if member.isfile()])
        if not (listed := folder / _CHECKSUMS).is_file():
            raise tarfile.TarError(f"it has no {_CHECKSUMS}")
        for name, checksum in json.loads(listed.read_bytes()).items():
            if not (folder / name).is_file() or _checksum(folder / name) != checksum:
                raise tarfile.TarError(f"{name} is missing or damaged")
    except (tarfile.TarError, EOFError, ValueError) as error:
        raise InvalidInput(f"{path} is not a whole backup: {str(error).splitlines()[0]}") from None


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _plain(member: tarfile.TarInfo) -> tarfile.TarInfo:
    if Path(member.name).is_absolute() or ".." in Path(member.name).parts:
        raise tarfile.TarError("it names a file outside itself")
    plain = tarfile.TarInfo(member.name)  # with no owner or mode of its own
    plain.size, plain.offset_data, plain.mode, plain.uid, plain.gid = member.size, member.offset_data, 0o600, -1, -1
    return plain
