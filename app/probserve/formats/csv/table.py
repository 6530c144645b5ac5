"""A table's rows and names. Each pass reads the text again, so that no cell is kept."""

import csv
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain, islice, pairwise
from operator import itemgetter

from probserve.errors import InvalidInput, Unreadable, clipped, nearest
from probserve.formats.csv.layout import Row, filled_width, find_layout, name_key, parse
from probserve.formats.csv.numbers import is_text
from probserve.formats.csv.text import LONGEST_ROW, Text

# Told the share of a pass that is done. It may raise, to stop the work.
Progress = Callable[[float], None]

_FIRST_LINES = 256
_LONGEST_LIST_OF_NAMES = 200


def cells_of(rows: Sequence[Row], column: int) -> list[str]:
    return list(map(itemgetter(column), rows))


class Table:
    def __init__(self, text: Text, names: Collection[str], progress: Progress) -> None:
        """The header is the row that has the most of `names`."""
        layout = find_layout(_first_lines(text), names)
        if layout is None:
            raise Unreadable("The table is empty. It needs a row of column names, then the data.")
        self.layout = layout
        self.header = layout.header[: layout.width]
        self._text, self._progress = text, progress
        self._keys = list(map(name_key, self.header))
        # Joined files repeat their header, but one made of numbers could be data.
        self._repeated_header = layout.header if any(map(is_text, self.header)) else None

    def find(self, name: str, field: str) -> int | None:
        key = name_key(name)
        alike = [column for column, each in enumerate(self._keys) if each == key]
        exact = [column for column in alike if self.header[column].strip() == name.strip()]
        found = exact or alike
        if len(found) > 1:
            raise InvalidInput(
                f"Row {self.layout.header_number} names both column {found[0] + 1} and column "
                f"{found[1] + 1} '{clipped(name)}'. Rename one of them.",
                field=field,
            )
        return found[0] if found else None

    def require(self, name: str, field: str) -> int:
        column = self.find(name, field)
        if column is not None:
            return column
        names = ", ".join(map(clipped, self.header[:_LONGEST_LIST_OF_NAMES]))
        if len(names) > _LONGEST_LIST_OF_NAMES:
            names = names[:_LONGEST_LIST_OF_NAMES] + "..."
        similar = nearest(name, map(clipped, self._keys[:_FIRST_LINES]), cutoff=0.6)
        hint = f"Did you mean '{similar}'?" if similar else f"Say which one holds {field}."
        raise InvalidInput(
            f"There is no column '{clipped(name)}' for {field}. "
            f"Row {self.layout.header_number} has: {names}. {hint}",
            field=field,
        )

    def batches(self) -> Iterator[list[Row]]:
        """The rows of data, each as wide as the header."""
        return (rows for rows, _ in self._numbered_batches() if rows)

    def bad_cell(self, index: int, column: int, field: str, complaint: str) -> InvalidInput:
        """`index` counts the rows of data from 0, as the error's own does."""
        numbers = chain.from_iterable(numbers for _, numbers in self._numbered_batches())
        row = next(islice(numbers, index, None))
        name = clipped(self.header[column].strip())
        return InvalidInput(f"Row {row}, column '{name}' {complaint}.", field=field, index=[index])

    def _numbered_batches(self) -> Iterator[tuple[list[Row], Sequence[int]]]:
        width, header = len(self.header), self._repeated_header
        for rows, first in self._parsed():
            if set(map(len, rows)) == {width} and all(map(any, rows)) and header not in rows:
                yield rows, range(first, first + len(rows))
            else:
                kept = {n: row for n, row in enumerate(rows, first) if self._is_data(row)}
                yield [self._fitted(row, number) for number, row in kept.items()], list(kept)

    def _parsed(self) -> Iterator[tuple[list[Row], int]]:
        """A block's worth of rows, and the number of the first."""
        first, rows = self.layout.header_number + 1, list[Row]()
        unparsed = 0  # the characters that the parser has taken since it finished a row

        def blocks() -> Iterator[list[str]]:
            nonlocal unparsed
            for lines, end in self._text.blocks():
                if unparsed > LONGEST_ROW:
                    raise csv.Error
                self._progress(end / self._text.size)
                unparsed += sum(map(len, lines))
                yield lines

        lines = islice(chain.from_iterable(blocks()), self.layout.lines_before_data, None)
        try:
            for row in parse(lines, self.layout.delimiter, strict=True):
                rows.append(row)
                if unparsed:
                    yield rows, first
                    first, rows, unparsed = first + len(rows), [], 0
        except csv.Error:
            raise InvalidInput(
                f"Row {first + len(rows)} has a cell that is too long, or that starts with a quote "
                'and does not end with one. Inside quotes, write a quote as "".'
            ) from None
        yield rows, first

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
                f"Put quotes around any cell that holds a {self.layout.delimiter!r}."
            )
        return row[:width]

    def _has_a_split_number(self, row: Row) -> bool:
        """An unquoted 1,5 can push nothing but an empty cell past the last column."""
        is_long = len(row) > max(self.layout.usual_length, len(self.layout.header))
        halves = (left[-1:].isdigit() and right[:1].isdigit() for left, right in pairwise(row))
        return is_long and self.layout.delimiter == "," and any(halves)


def _first_lines(text: Text) -> list[str]:
    lines: list[str] = []
    for block, end in text.blocks():
        lines += block
        if len(lines) >= _FIRST_LINES or (lines and end >= LONGEST_ROW):
            break
    return lines[:_FIRST_LINES]
