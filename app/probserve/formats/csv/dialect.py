"""Finding a table's delimiter and header among its first lines, by the names that it must have."""

import contextlib
import csv
import re
import unicodedata
from _csv import Reader
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from probserve.errors import InvalidInput
from probserve.formats.csv.numbers import is_number

# Semicolon first: in a table of one column, a comma is a decimal mark.
_DELIMITERS = ";,\t| "
_WITH_NO_HEADER = ";\t|, "  # the first that cuts the rows evenly
_QUOTED = re.compile('"[^"]*"')
BAD_QUOTES = (
    "has a cell that is too long, or that starts with a quote and does not end with one. "
    'Inside quotes, write a quote as ""'
)

Row = list[str]


def parse(lines: Iterable[str], delimiter: str, *, strict: bool) -> Reader:
    if delimiter == " ":  # an empty cell after trailing spaces would hide a missing one
        lines = (line.expandtabs().rstrip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def name_key(name: str) -> str:
    """A key that is equal for names that differ only in case, spaces and underscores."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return " ".join(folded.replace("_", " ").replace("\ufeff", "").split())


def filled_width(row: Row) -> int:
    width = len(row)
    while width and not row[width - 1].strip():
        width -= 1
    return width


def may_split_a_number(row: Row, delimiter: str) -> bool:
    """Whether two of the cells may be the halves of an unquoted 1,5 or 1 234."""
    if delimiter == " ":
        return any(is_number(f"{left} {right}") for left, right in pairwise(row))
    halves = (left[-1:].isdigit() and right[:1].isdigit() for left, right in pairwise(row))
    return delimiter == "," and any(halves)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header: Row  # as it was written
    header_number: int  # rows count from 1, as in a spreadsheet; 0 if there is none
    data_start: int  # in characters
    header_lines: Sequence[str]
    first_rows: Sequence[Row]
    names_found: int
    has_bare_row_names: bool = False  # which could also be a first column, if the last has no name
    units: Sequence[Row] = ()  # the rows under the header that give them, and are no data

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
        """How many cells a row usually has, counting empty ones at its end. At least the width."""
        lengths = Counter(len(row) for row in (self.header, *self.first_rows) if any(row))
        return max(
            self.width, max(lengths, key=lambda length: (lengths[length], length), default=0)
        )

    def score(self) -> tuple[int, ...]:
        overflowing = sum(filled_width(row) > self.width for row in self.first_rows)
        cells = sum(map(len, self.first_rows))
        lengths = {len(row) for row in self.first_rows if any(map(is_number, row))}
        # Spaces may cut such a table's names and cells evenly too, and into more.
        has_even_tabs = self.delimiter == "\t" and self.width > 1 and lengths == {len(self.header)}
        # With no name to go by, a header is words above numbers.
        looks_right = self.names_found or bool(lengths) * (2 - any(map(is_number, self.header)))
        shape = has_even_tabs, filled_width(self.header), -overflowing, cells
        return self.names_found, looks_right, *shape


def find_dialect(lines: Sequence[str], names: Collection[str]) -> Dialect | None:
    """The reading under which a row has the most of `names`. None if the lines are blank."""
    keys = {name_key(name) for name in names}
    dialects = (_dialect(lines, delimiter, keys) for delimiter in _DELIMITERS)
    best = max(filter(None, dialects), key=Dialect.score, default=None)
    if best and best.names_found:
        try:  # an unclosed quote in the header would swallow the rows below it
            list(parse(best.header_lines, best.delimiter, strict=True))
        except csv.Error:
            raise InvalidInput(f"Row {best.header_number} {BAD_QUOTES}.") from None
    return best


def dialect_with_no_header(lines: Sequence[str], *, has_decimal_commas: bool) -> Dialect | None:
    """Its columns are named #1, #2 and so on."""
    readings = []
    for delimiter in _WITH_NO_HEADER:
        rows = [row for row, _ in _rows_and_ends(lines, delimiter) if filled_width(row)]
        if rows and not (delimiter == "," and has_decimal_commas and '"' not in "".join(lines)):
            width = len(rows[0])
            is_even = width > 1 and 2 * sum(len(row) == width for row in rows) > len(rows)
            names = [f"#{number + 1}" for number in range(width)]
            readings.append((is_even, Dialect(delimiter, names, 0, 0, [], rows, 0)))
    return max(readings, key=lambda reading: reading[0])[1] if readings else None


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
    below = rows[place + 1 :]
    dialect = Dialect(delimiter, header, place + 1, start, own_lines, below, found[place])
    data = [row for row in below if any(map(is_number, row))]
    is_quoted = "".join(lines[end:]).startswith('"')
    if _has_row_names(dialect, data, is_quoted=is_quoted):
        dialect = replace(dialect, header=["", *header], has_bare_row_names=not is_quoted)
    if delimiter == " ":  # a title has spaces too, and so may a name in a file of another kind
        is_even = any(len(row) == len(dialect.header) for row in data)
        if not is_even or set(";,|") & set(_QUOTED.sub("", "".join(own_lines))):
            return None
    return dialect


def _has_row_names(dialect: Dialect, data: Sequence[Row], *, is_quoted: bool) -> bool:
    """R writes no cell above its row names, which all differ, and are seldom fractions."""
    width = len(dialect.header) + 1
    full = [row for row in data if len(row) == width]
    is_doubtful = all(may_split_a_number(row, dialect.delimiter) for row in full) or (
        all(is_number(row[0]) for row in full) and not all(row[0].isdigit() for row in full)
    )
    return (
        2 * len(full) > len(data)
        and len({row[0] for row in full}) == len(full)
        and any(filled_width(row) == width for row in full)
        and (is_quoted or not is_doubtful)
    )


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
