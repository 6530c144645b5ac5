"""A table's rows, between its header and any notes. Each pass cuts the text into cells again."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, islice

from probserve.errors import InvalidInput, clipped
from probserve.formats.csv.dialect import Dialect, filled_width, parse
from probserve.formats.csv.numbers import is_number, is_text
from probserve.formats.csv.rows import RowBlock, RowReader
from probserve.formats.csv.text import LONGEST_ROW, blocks, lines_of

# Told the share of a pass that is done. It may raise, to stop the work.
Progress = Callable[[float], None]

_FIRST_LINES = 256
_LONGEST_NOTES = 1 << 14
_MARKED = re.compile(r"\s*+(?:[-_=*]{3}|[*©†]|# |\(?\w\) |[^\W\d][^:]{0,30}:(?: |$))")
_PROSE = re.compile(r"(?:[^\W\d]++[,.]? ){2}[^\W\d]")


def first_lines(text: str) -> list[str]:
    lines: list[str] = []
    for block, end in blocks(text, 0, len(text)):
        lines += lines_of(block)
        if len(lines) >= _FIRST_LINES or end >= LONGEST_ROW:
            break
    return lines[:_FIRST_LINES]


class Table:
    def __init__(self, text: str, dialect: Dialect, progress: Progress) -> None:
        self.dialect, self.header = dialect, dialect.names
        self._text, self._progress = text, progress
        self.notes = _notes_below(text, dialect)

    def batches(self) -> Iterator[RowBlock]:
        return RowReader(self.dialect).batches(self._blocks())

    def row_number(self, index: int) -> int:
        """As a spreadsheet shows it, from an index that counts the rows of data from 0."""
        numbers = chain.from_iterable(batch.row_numbers for batch in self.batches())
        return next(islice(numbers, index, None))

    def bad_cell(self, index: int, column: int, field: str, complaint: str) -> InvalidInput:
        """`index` counts the rows of data from 0, as the error's own does."""
        row, name = self.row_number(index), clipped(self.header[column].strip())
        return InvalidInput(f"Row {row}, column '{name}' {complaint}.", field=field, index=[index])

    def _blocks(self) -> Iterator[str]:
        stop = len(self._text) - sum(map(len, self.notes))
        for block, end in blocks(self._text, self.dialect.data_start, stop):
            self._progress(end / stop)
            yield block


def _notes_below(text: str, dialect: Dialect) -> list[str]:
    """The lines after the last observation, from the first that reads as a note."""
    data = [row for row in dialect.first_rows if any(map(is_number, row))] or [[""]]
    first, labels = data[0], {row[0] for row in data if len(row) >= dialect.width}
    numeric = [place for place, cell in enumerate(first[: dialect.width]) if is_number(cell)]
    lines = lines_of(text[max(dialect.data_start, len(text) - _LONGEST_NOTES) :])
    notes: list[str] = []
    for place in reversed(range(len(lines))):
        line = lines[place]
        row = next(parse([line], dialect.delimiter, strict=False))
        if not filled_width(row):
            continue
        is_marked = is_text(row[0]) and bool(_MARKED.match(line.lstrip('"')))
        is_full = len(row) >= dialect.width and (
            any(map(is_number, row[1:])) or not any(is_text(row[i]) for i in numeric)
        )
        if row[0] in labels or (is_full and not (is_marked and filled_width(row) == 1)):
            return notes
        is_set_apart = place > 0 and not lines[place - 1].strip(dialect.delimiter + " \r\n")
        is_loose = len(row) != dialect.width or filled_width(row) == 1
        has_no_data = is_text(row[0]) and not any(map(is_number, row[1:]))
        is_note = is_marked or (is_loose and has_no_data and (is_set_apart or _PROSE.search(line)))
        if is_note and "".join(lines[place:]).count('"') % 2 == 0:  # or it ends a quoted cell
            notes = lines[place:]
    return []
