"""The rows below a header, a block at a time, each as wide as the header."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from probserve.errors import InvalidInput, clipped
from probserve.formats.csv.dialect import (
    Dialect,
    Row,
    bad_quotes,
    filled_width,
    may_split_a_number,
    parse,
)
from probserve.formats.csv.numbers import is_text
from probserve.formats.csv.text import LONGEST_ROW, lines_of


@dataclass(frozen=True)
class RowBlock:
    cells: list[str]  # row after row; a list for each would keep the garbage collector busy
    width: int
    row_numbers: Sequence[int]

    def __len__(self) -> int:
        return len(self.row_numbers)

    def column(self, place: int) -> list[str]:
        return self.cells[place :: self.width]


class RowReader:
    """One pass over a table."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.header = dialect.names
        # Joined files repeat their header, but one made of numbers could be data.
        self._repeated_header = dialect.header if any(map(is_text, self.header)) else None
        self._number = dialect.header_number  # of the last row that was read
        self._unfinished = ""  # a row whose quotes were still open at the end of a block
        self._empty_row = dialect.delimiter * (dialect.width - 1) + "\n"
        self._ordinary_bytes = bytes(set(range(256)) - set(f'{dialect.delimiter}"\r\n'.encode()))

    def batches(self, blocks: Iterable[str]) -> Iterator[RowBlock]:
        for block in blocks:
            text = self._unfinished + block
            if batch := self._split(text) or self._parse(text):
                yield batch
        if self._unfinished:
            raise bad_quotes(self._number + 1)

    def _split(self, text: str) -> RowBlock | None:
        """Full rows with no quotes need no parser, and are several times quicker without."""
        delimiter, text = self.dialect.delimiter, text.replace("\r\n", "\n")
        if not self._is_plain(text):
            return None
        cells = text[:-1].replace("\n", delimiter).split(delimiter)
        first, self._number = self._number + 1, self._number + len(cells) // len(self.header)
        return RowBlock(cells, len(self.header), range(first, self._number + 1))

    def _is_plain(self, text: str) -> bool:
        """Whether every row is full, and none is empty, is the header, or has a space to skip."""
        punctuation = text.encode().translate(None, self._ordinary_bytes).decode()
        if not text.endswith("\n") or punctuation != self._empty_row * punctuation.count("\n"):
            return False
        delimiter, text = self.dialect.delimiter, "\n" + text
        if " " in text and any(map(text.__contains__, ("\n ", " \n", f"{delimiter} "))):
            return False
        skipped = (self._empty_row, delimiter.join(self.header) + "\n")
        return not any(f"\n{row}" in text for row in skipped)

    def _parse(self, text: str) -> RowBlock:
        lines, width, header = lines_of(text), len(self.header), self._repeated_header
        reader = parse(lines, self.dialect.delimiter, strict=True)
        cells, numbers, lines_done = list[str](), list[int](), 0
        try:
            for row in reader:
                self._number, lines_done = self._number + 1, reader.line_num
                if len(row) == width and any(row) and row != header:
                    cells += row
                elif not lines[lines_done - 1].isspace() and self._is_data(row):
                    cells += self._fitted(row, self._number)
                else:
                    continue
                numbers.append(self._number)
        except csv.Error:
            if reader.line_num < len(lines):
                raise bad_quotes(self._number + 1) from None
        self._unfinished = "".join(lines[lines_done:])
        if len(self._unfinished) > LONGEST_ROW:
            raise bad_quotes(self._number + 1)
        return RowBlock(cells, width, numbers)

    def _is_data(self, row: Row) -> bool:
        if len(row) == len(self.header) == 1 and not row[0]:
            return True  # "" is how a table of one column writes a missing value
        return filled_width(row) > 0 and row != self._repeated_header

    def _fitted(self, row: Row, number: int) -> Row:
        """With too few cells or too many, there is no telling which belongs to which column."""
        width = len(self.header)
        if len(row) < width:
            raise InvalidInput(
                f"Row {number} ends before column '{clipped(self.header[len(row)])}': it has "
                f"{len(row)} of the header's {width} cells. Complete the row, or delete it."
            )
        if filled_width(row) > width or self._has_a_split_number(row):
            raise InvalidInput(
                f"Row {number} goes on past the last column, '{clipped(self.header[-1])}'. "
                f"Put quotes around any cell that holds a {self.dialect.delimiter!r}, "
                "or name every column in the header."
            )
        return row[:width]

    def _has_a_split_number(self, row: Row) -> bool:
        """Whether an unquoted 1,5 may have pushed an empty cell past the last column."""
        is_long = len(row) > max(self.dialect.usual_length, len(self.dialect.header))
        return is_long and may_split_a_number(row, self.dialect.delimiter)
