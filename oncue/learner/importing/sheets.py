"""A CSV file as spreadsheets save it: with any usual separator, and titles or empty rows around the table."""

import csv
import gzip
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from oncue.core.errors import InvalidInput

_SEPARATORS = ",;\t|"
_TITLE_LINES = 30
csv.field_size_limit(2**26)


class Line(NamedTuple):
    number: int
    cells: list[str]  # at least one for each heading
    overflows: bool  # it has text beyond the last heading


def plain(name: str) -> str:
    """For comparing names, whatever their letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name.strip()


def check_not_workbook(path: Path) -> None:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InvalidInput(f"{path} is a workbook. Save the sheet as CSV UTF-8.")


def open_bytes(path: Path) -> Any:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


class Sheet:
    def __init__(
        self, path: Path, wanted: Mapping[str, Sequence[str]], required: Collection[str], encoding: str | None = None
    ) -> None:
        """`wanted` gives the headings that each field may have, best first. The header is the row that has them."""
        self.path, self._encoding = path, encoding
        check_not_workbook(path)
        with self._open() as file:
            top = list(enumerate(islice(file, _TITLE_LINES), 1))
        rows = [(n, mark, next(csv.reader([text], delimiter=mark), [])) for n, text in top for mark in _SEPARATORS]

        def columns(cells: list[str]) -> dict[str, int]:
            names = list(map(plain, cells))
            found = {field: [names.index(n) for n in map(plain, ns) if n in names] for field, ns in wanted.items()}
            return {field: places[0] for field, places in found.items() if places}

        if not any(cell.strip() for _, _, cells in rows for cell in cells):
            raise InvalidInput(f"{path} is empty.")
        best = max(
            rows, key=lambda row: (len(columns(row[2]).keys() & required), len(columns(row[2])), len(row[2]) > 1)
        )
        self._start, self._separator, cells = best
        self.headings, self.columns = [cell.strip() for cell in cells], columns(cells)
        while self.headings and not self.headings[-1]:
            self.headings.pop()
        if lacking := [field for field in required if field not in self.columns]:
            raise InvalidInput(
                f"{path} has no column for {lacking[0]} (looked for: {', '.join(wanted[lacking[0]])}). "
                f"Line {self._start} has: {', '.join(self.headings)[:300]}."
            )
        self.check_unique(self.columns.values())

    def check_unique(self, places: Iterable[int]) -> None:
        names = list(map(plain, self.headings))
        for place in places:
            if names.count(names[place]) > 1:
                raise InvalidInput(f"{self.path} has two columns named {self.headings[place]!r}. Rename one.")

    def __iter__(self) -> Iterator[Line]:
        width, number = len(self.headings), self._start + 1
        with self._open() as file:
            lines = islice(file, self._start, None)
            reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)
            try:
                for row in reader:
                    cells = [cell.strip() for cell in row]
                    if any(cells) and cells[:width] != self.headings:
                        yield Line(number, cells + [""] * (width - len(cells)), any(cells[width:]))
                    number = self._start + reader.line_num + 1
            except csv.Error as error:
                raise InvalidInput(f"{self.path}:{number}: its quotation marks do not pair up ({error}).") from None

    def column(self, place: int) -> Iterator[str]:
        return (line.cells[place] for line in self)

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        try:
            with open_bytes(self.path) as file:
                yield TextIOWrapper(file, self._encoding or json.detect_encoding(file.peek(4)))
        except (OSError, EOFError) as error:
            raise InvalidInput(f"Cannot read {self.path}: {getattr(error, 'strerror', None) or error}.") from None
        except (UnicodeError, LookupError):
            raise InvalidInput(f"{self.path} is not {self._encoding or 'UTF-8'} text. Save it as CSV UTF-8.") from None
