"""The conversations in a file, one at a time. The file's ending says whether it is JSON, YAML, CSV or JSON Lines."""

import codecs
import gzip
import json
import zlib
from collections.abc import Iterator
from io import TextIOWrapper
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ijson

from oncue.core.errors import InvalidInput
from oncue.learner.importing.dialects import records, transcript_of
from oncue.learner.importing.exports import Join
from oncue.learner.importing.transcript import Complain, Row
from oncue.tools.catalog import Catalog
from oncue.tools.documents import read_document

_SPLITS = ("train", "dev", "valid", "validation", "test")
TABLES = (".csv", ".tsv")


def read_rows(
    path: Path, complain: Complain, catalog: Catalog | None = None, join: Join | None = None, split: str | None = None
) -> Iterator[Row]:
    """Each good row. A bad one goes to `complain`, with its place, and the rest are still read."""
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    if kind in TABLES or (join and join.actions):
        yield from (join or Join()).rows(path, catalog or {}, complain)
        return
    if kind in (".xlsx", ".xls", ".ods"):
        raise InvalidInput(f"{path} is a workbook. Save the sheet as CSV UTF-8.")
    try:
        if kind in (".yaml", ".yml"):
            found = _numbered(path, iter([read_document(path)]))
        else:
            found = _numbered(path, _document(path, split)) if kind == ".json" else _lines(path, complain)
        for place, record in found:
            try:
                yield Row(place, transcript_of(record, catalog or {}))
            except InvalidInput as error:
                complain(f"{place}: {error}")
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidInput(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    except UnicodeError:
        complain(f"{path}: not UTF-8 text; save the file as UTF-8")
    except ijson.JSONError as error:
        complain(f"{path}: not JSON after the last conversation read ({str(error).splitlines()[0]})")


def _open(path: Path) -> Any:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _numbered(path: Path, values: Iterator[Any]) -> Iterator[tuple[str, Any]]:
    found = (record for value in values for record in records(value))
    return ((f"{path}: conversation {number}", record) for number, record in enumerate(found, 1))


def _lines(path: Path, complain: Complain) -> Iterator[tuple[str, Any]]:
    with _open(path) as file:
        # Undecodable bytes become lone surrogates, which spoil their own row and no other.
        lines = TextIOWrapper(file, json.detect_encoding(file.peek(4)), errors="surrogateescape")
        for number, line in enumerate(lines, 1):
            if number == 1 and line.strip() in ("[", "{"):
                raise InvalidInput(f"{path} is JSON over many lines, and not JSON Lines. Give it the ending .json.")
            try:
                found = records(json.loads(line.encode())) if line.strip() else []
            except UnicodeError:
                complain(f"{path}:{number}: not UTF-8 text; save the file as UTF-8")
            except (ValueError, RecursionError) as error:
                complain(
                    f"{path}:{number}: not JSON ({getattr(error, 'msg', error)}); each line holds one conversation"
                )
            else:
                yield from ((f"{path}:{number}", record) for record in found)


def _document(path: Path, split: str | None) -> Iterator[Any]:
    """Streams an array, or the arrays of a data set's splits, since they can be large."""

    def parsed(read: Any, *prefix: str) -> Iterator[Any]:
        with _open(path) as file:
            # ijson would take `readinto` if it saw one, and that skips the recoding.
            text = codecs.EncodedFile(file, "utf-8", json.detect_encoding(file.peek(4)))
            yield from read(SimpleNamespace(read=text.read), *prefix, use_float=True, multiple_values=True)

    events = parsed(ijson.basic_parse)
    if next(events)[0] == "start_array":
        prefixes = ["item"]
    elif split or next(events, ("", ""))[1] in _SPLITS:
        prefixes = [f"{name}.item" for name in ([split] if split else _SPLITS)]
    else:
        prefixes = [""]
    for prefix in prefixes:
        yield from parsed(ijson.items, prefix)
