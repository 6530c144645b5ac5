"""Finding a table's delimiter and header among its first lines, by the names that it must have."""

import contextlib
import csv
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from probserve.errors import InvalidInput
from probserve.formats.csv.numbers import is_number

if TYPE_CHECKING:
    from _csv import Reader

# Semicolon first: in a table of one column, a comma is a decimal mark.
_DELIMITERS = ";,\t|"

Row = list[str]


def parse(lines: Iterable[str], delimiter: str, *, strict: bool) -> "Reader":
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def bad_quotes(row_number: int) -> InvalidInput:
    return InvalidInput(
        f"Row {row_number} has a cell that is too long, or that starts with a quote and does not "
        'end with one. Inside quotes, write a quote as "".'
    )


def name_key(name: str) -> str:
    """A key that is equal for names that differ only in case, spaces and underscores."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return " ".join(folded.replace("_", " ").replace("\ufeff", "").split())


def filled_width(row: Row) -> int:
    width = len(row)
    while width and not row[width - 1].strip():
        width -= 1
    return width


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header: Row  # as it was written
    header_number: int  # rows count from 1, as in a spreadsheet
    data_start: int  # in characters
    header_lines: Sequence[str]
    first_rows: Sequence[Row]
    names_found: int

    @cached_property
    def width(self) -> int:
        """An unnamed column at the right counts if the header has a cell for it, and it is used."""
        return min(len(self.header), max(map(filled_width, (self.header, *self.first_rows))))

    @property
    def names(self) -> Row:
        """The header, without the empty cells that end it."""
        return self.header[: self.width]

    @cached_property
    def usual_length(self) -> int:
        """How many cells a row usually has, counting empty ones at its end."""
        lengths = Counter(len(row) for row in (self.header, *self.first_rows) if any(row))
        return max(lengths, key=lambda length: (lengths[length], length))

    def merit(self) -> tuple[int, ...]:
        overflowing = sum(filled_width(row) > self.width for row in self.first_rows)
        cells = sum(map(len, self.first_rows))
        return self.names_found, filled_width(self.header), -overflowing, cells


def find_dialect(lines: Sequence[str], names: Collection[str]) -> Dialect | None:
    """The reading under which a row has the most of `names`. None if the lines are blank."""
    keys = {name_key(name) for name in names}
    dialects = (_dialect(lines, delimiter, keys) for delimiter in _DELIMITERS)
    best = max(filter(None, dialects), key=Dialect.merit, default=None)
    if best and best.names_found:
        try:  # an unclosed quote in the header would swallow the rows below it
            list(parse(best.header_lines, best.delimiter, strict=True))
        except csv.Error:
            raise bad_quotes(best.header_number) from None
    return best


def _dialect(lines: Sequence[str], delimiter: str, keys: set[str]) -> Dialect | None:
    parsed = list(_rows_and_ends(lines, delimiter))
    rows = [row for row, _ in parsed]
    if not any(map(filled_width, rows)):
        return None
    found = [len(keys.intersection(map(name_key, row))) for row in rows]
    place = _named_row(rows, found) if any(found) else _first_full_row(rows)
    header, end = parsed[place]
    start = sum(map(len, lines[:end]))
    own_lines = lines[parsed[place - 1][1] if place else 0 : end]
    return Dialect(delimiter, header, place + 1, start, own_lines, rows[place + 1 :], found[place])


def _rows_and_ends(lines: Sequence[str], delimiter: str) -> Iterator[tuple[Row, int]]:
    reader = parse(lines, delimiter, strict=False)  # a title may use quotes as it likes
    with contextlib.suppress(csv.Error):
        for row in reader:
            yield row, reader.line_num


def _named_row(rows: Sequence[Row], found: Sequence[int]) -> int:
    """The last row with the names before any number. A title above may hold a name too."""
    most = max(found)
    place = found.index(most)
    for later in range(place + 1, len(rows)):
        if any(map(is_number, rows[later])):
            break
        if found[later] == most:
            place = later
    return place


def _first_full_row(rows: Sequence[Row]) -> int:
    widths = list(map(filled_width, rows))
    ((usual, _),) = Counter(filter(None, reversed(widths))).most_common(1)
    return next(place for place, width in enumerate(widths) if width >= usual)
