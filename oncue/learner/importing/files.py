"""The conversations in a file, one at a time. The file's ending says whether it is JSON, YAML, CSV or JSON Lines."""

import codecs
import json
import zlib
from collections.abc import Iterator
from io import TextIOWrapper
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ijson

from oncue.core.errors import InvalidInput
from oncue.learner.importing.dialects import is_message, records, transcript_of
from oncue.learner.importing.exports import Join
from oncue.learner.importing.sheets import check_not_workbook, open_bytes
from oncue.learner.importing.transcript import Complain, Row
from oncue.tools.catalog import Catalog
from oncue.tools.documents import read_document

_SPLITS = ("train", "dev", "val", "eval", "valid", "validation", "test")
_TABLES = (".csv", ".tsv")


def read_rows(
    path: Path, complain: Complain, catalog: Catalog | None = None, join: Join | None = None, split: str | None = None
) -> Iterator[Row]:
    """Each good row. A bad one goes to `complain`, with its place, and the rest are still read."""
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    check_not_workbook(path)
    if kind != ".json":
        _check_split(path, split, [])
    if kind in _TABLES or (join and join.actions):
        yield from (join or Join()).rows(path, catalog or {}, complain)
        return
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


def _numbered(path: Path, values: Iterator[Any]) -> Iterator[tuple[str, Any]]:
    found = (record for value in values for record in records(value))
    return ((f"{path}: conversation {number}", record) for number, record in enumerate(found, 1))


def _lines(path: Path, complain: Complain) -> Iterator[tuple[str, Any]]:
    with open_bytes(path) as file:
        # Undecodable bytes become lone surrogates, which spoil their own row and no other.
        lines = TextIOWrapper(file, json.detect_encoding(file.peek(4)), errors="surrogateescape")
        for number, line in enumerate(lines, 1):
            if number == 1 and line.strip() in ("[", "{"):
                raise InvalidInput(f"{path} is JSON over many lines, and not JSON Lines. Give it the ending .json.")
            if number == 1 and path.suffix.lower() != ".jsonl" and line.strip()[:1] not in "{[":
                raise InvalidInput(f"{path} is not JSON Lines. If it is CSV or YAML, give it that ending.")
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
        with open_bytes(path) as file:
            # ijson would take `readinto` if it saw one, and that skips the recoding.
            text = codecs.EncodedFile(file, "utf-8", json.detect_encoding(file.peek(4)))
            yield from read(SimpleNamespace(read=text.read), *prefix, use_float=True, multiple_values=True)

    events = parsed(ijson.basic_parse)
    if next(events)[0] == "start_array":
        _check_split(path, split, [])
        items = parsed(ijson.items, "item")
        for first in items:
            yield from [[first, *items]] if is_message(first) else chain([first], items)
    elif split or next(events, ("", ""))[1] in _SPLITS:
        names = [value for prefix, event, value in parsed(ijson.parse) if not prefix and event == "map_key"]
        _check_split(path, split, names)
        for name in [split] if split else names:
            yield from parsed(ijson.items, f"{name}.item")
    else:
        yield from parsed(ijson.items, "")


def _check_split(path: Path, split: str | None, names: list[str]) -> None:
    if split and split not in names:
        raise InvalidInput(
            f"{path} has no split {split!r}. The splits that can be chosen: {', '.join(names) or 'none'}."
        )
