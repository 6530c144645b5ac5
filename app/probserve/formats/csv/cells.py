"""The rows below a header, as a column of text for each name. Arrow splits them.

Arrow takes stray quotes and spaces as they come, and wants rows of one length. So each block of
rows is checked and tidied before it, and the rows that it turns down are fitted or refused.
"""

import csv
import io
import re
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain, repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from probserve.errors import InvalidInput, clipped
from probserve.formats.arrow import Column, to_mask
from probserve.formats.csv.dialect import (
    BAD_QUOTES,
    Dialect,
    filled_width,
    may_split_a_number,
    parse,
)
from probserve.formats.csv.numbers import is_text
from probserve.formats.csv.text import LONGEST_ROW
from probserve.tensors import Array
from probserve.threads import in_threads

# Told the share of the text that is read. It may raise, to stop the work.
Progress = Callable[[float], None]

BLOCK = 1 << 20
_BLOCK_A_COLUMN = 1 << 14  # Arrow pays for each column of each block, so wide ones must be long
_TOO_LONG = f"is longer than {LONGEST_ROW} characters"


def block_size(width: int) -> int:
    return min(max(BLOCK, width * _BLOCK_A_COLUMN), 1 << 28)


class _Patterns:
    def __init__(self, delimiter: str) -> None:
        between = r" \t" if delimiter == " " else re.escape(delimiter)
        ends, quoted = rf"{between}\r\n", '"(?:[^"]++|"")*+"'
        cell = f' *+(?:{quoted}|(?!")[^{ends}]*+)'
        trailing = r"| ++(?![^\r\n])" if delimiter == " " else ""
        # As many as are well formed, skipping quickly to each quote.
        self.whole_cells = re.compile(f'(?:[^"]*[{ends}]|{cell}[{ends}])*+')
        self.rest_of_row = re.compile(rf"{cell}(?:[{between}]{cell})*+(?:\r\n?|\n|\Z)")
        self.loose_space = re.compile(f" (?<![^{ends}] ){trailing}")  # finds a sign of any
        # Or else a quoted cell, in its group.
        self.loose_spaces = re.compile(f"(?<![^{ends}])(?: *+({quoted})| ++){trailing}")


class _Block(NamedTuple):
    start: int  # in the text
    columns: list[Column]
    places: range | Array  # of its rows of data, among all its rows but empty lines


class _BadRow(Exception):
    """Its arguments are a block's start, the row's place in it, and a complaint."""


class Cells:
    """An empty cell is null, unless it has quotes."""

    def __init__(
        self, text: str, stop: int, dialect: Dialect, progress: Progress, threads: int
    ) -> None:
        self._text, self._stop, self._dialect, self._progress = text, stop, dialect, progress
        self._patterns = _Patterns(dialect.delimiter)
        self._length = dialect.usual_length
        # Joined files repeat their header, but one made of numbers could be data.
        headers = [dialect.names] if any(map(is_text, dialect.names)) else []
        self._no_data = [[], *headers, *dialect.units]
        try:
            self._blocks = list(in_threads(self._block, self._spans(), threads))
        except _BadRow as bad:
            start, place, complaint = bad.args
            raise InvalidInput(f"Row {self._number(start, place)} {complaint}.") from None
        by_block = [block.columns for block in self._blocks]
        self.columns = [
            pa.chunked_array([c for own in by_block for c in own[place].chunks], pa.string())
            for place in range(dialect.width)
        ]

    def row_number(self, index: int) -> int:
        """As a spreadsheet shows it, from an index that counts the rows of data from 0."""
        firsts = [0, *accumulate(len(block.places) for block in self._blocks)]
        number = bisect_right(firsts, index) - 1
        start, _, places = self._blocks[number]
        return self._number(start, int(places[index - firsts[number]]))

    def _number(self, start: int, place: int | None) -> int:
        """Of the row at `place` in the block at `start`, or else of the one that holds `start`."""
        text, dialect = self._text, self._dialect
        number, position, left = dialect.header_number + 1, dialect.data_start, place
        while row := self._patterns.rest_of_row.match(text, position):
            if left is None and row.end() > start:
                break
            if left is not None and position >= start and self._tidied(row[0]).strip("\r\n"):
                if not left:
                    break
                left -= 1
            number, position = number + 1, row.end()
            if not number % BLOCK:
                self._progress(1)
        return number

    def _spans(self) -> Iterator[tuple[int, int]]:
        """Stretches of whole rows, whose quotes are in order."""
        text, start, stop = self._text, self._dialect.data_start, self._stop
        while start < stop:
            self._progress(start / stop)
            limit = min(start + block_size(self._length), stop)
            quote = text.find('"', start, limit)  # the rows before it need no look
            line = text.rfind("\n", start, limit if quote < 0 else quote) + 1
            cells = self._patterns.whole_cells.match(text, max(line, start), limit)
            reached = cells.end() if cells else start
            limit = min(reached + LONGEST_ROW, stop)
            rest = self._patterns.rest_of_row.match(text, reached, limit)
            if not rest or rest.end() == limit < stop:
                raise _BadRow(reached, None, _TOO_LONG if rest else BAD_QUOTES)
            yield start, rest.end()
            start = rest.end()

    def _tidied(self, text: str) -> str:
        """Without the spaces that follow a delimiter, or that align columns."""
        text = text.replace("\t", " ") if self._dialect.delimiter == " " else text
        if " " in text and self._patterns.loose_space.search(text):
            return "".join(filter(None, self._patterns.loose_spaces.split(text)))
        return text

    def _block(self, span: tuple[int, int]) -> _Block:
        start, width = span[0], self._dialect.width
        table, places, count = self._rows(start, self._tidied(self._text[slice(*span)]))
        columns, beyond = table.columns[:width], table.columns[width:]
        if beyond and len(empty := _rows_like(beyond, [])) < len(table):
            raise _BadRow(start, int(np.delete(places, empty)[0]), self._past_the_end())
        skipped = np.concatenate([_rows_like(columns, row) for row in self._no_data])
        if width == 1:  # "" is how a table of one column writes a missing value
            skipped = skipped[~to_mask(pc.equal(columns[0].take(skipped), ""))]
        if len(skipped):
            kept = np.delete(np.arange(len(table)), skipped)
            columns, places = [column.take(kept) for column in columns], places[kept]
        return _Block(start, columns, range(count) if len(places) == count else places)

    def _rows(self, start: int, text: str) -> tuple[Any, Array, int]:
        """A block's rows at the usual length, their places, and how many places there are."""
        uneven, mended, lines = array("q"), array("q"), io.StringIO()
        errors: list[_BadRow] = []

        def set_aside(row: Any) -> str:
            uneven.append(place := row.number - 1)
            try:
                if lines.write(self._fitted(start, place, row.text)):
                    mended.append(place)
            except _BadRow as error:  # Arrow would only print it
                errors.append(error)
            return "error" if errors else "skip"

        try:
            table = self._split(text, set_aside)
        except pa.ArrowInvalid as error:
            raise (errors[0] if errors else error) from None
        count = len(table) + len(uneven)
        places = np.delete(np.arange(count), uneven) if uneven else np.arange(count)
        if not mended:
            return table, places, count
        places = np.concatenate([places, mended])
        table = pa.concat_tables([table, self._split(lines.getvalue(), None)])
        return table.take(places.argsort()), np.sort(places), count

    def _split(self, text: str, set_aside: Callable[[Any], str] | None) -> Any:
        data, names = text.encode() or b"\n", [*map(str, range(self._length))]
        return pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data), column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=self._dialect.delimiter,
                newlines_in_values=True,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )

    def _fitted(self, start: int, place: int, text: str) -> str:
        """At the usual length. With too few cells or too many, none can be told from the next."""
        dialect, width = self._dialect, self._dialect.width
        if len(text) > LONGEST_ROW:
            raise _BadRow(start, place, _TOO_LONG)
        try:
            row = next(parse([text], dialect.delimiter, strict=True))
        except csv.Error:
            raise _BadRow(start, place, BAD_QUOTES) from None
        if not filled_width(row) or row in dialect.units:
            return ""
        if len(row) < width:
            complaint = (
                f"ends before column '{clipped(dialect.names[len(row)])}': it has {len(row)} of "
                f"the header's {width} cells. Complete the row, or delete it"
            )
            raise _BadRow(start, place, complaint)
        # An unquoted 1,5 may have pushed an empty cell past the last column.
        is_long = len(row) > max(self._length, len(dialect.header))
        if filled_width(row) > width or (is_long and may_split_a_number(row, dialect.delimiter)):
            raise _BadRow(start, place, self._past_the_end())
        cells = ['"{}"'.format(cell.replace('"', '""')) if cell else "" for cell in row[:width]]
        return dialect.delimiter.join(cells + [""] * (self._length - width)) + "\n"

    def _past_the_end(self) -> str:
        return (
            f"goes on past the last column, '{clipped(self._dialect.names[-1])}'. Put quotes "
            f"around any cell that holds a {self._dialect.delimiter!r}, or name every column in "
            "the header"
        )


def _rows_like(columns: Sequence[Column], cells: Sequence[str]) -> Array:
    """The rows that have these cells. One that is empty or absent stands for any that is blank."""
    rows = None
    for column, cell in zip(columns, chain(cells, repeat("")), strict=False):
        found = column if rows is None else column.take(rows)
        if cell.strip():
            is_like = to_mask(pc.equal(found, cell))
        else:
            is_like = ~to_mask(pc.greater_equal(found, "!"))  # a quick test, which few cells pass
            trimmed = pc.ascii_trim_whitespace(found.filter(is_like))
            is_like[np.flatnonzero(is_like)] = ~to_mask(pc.not_equal(trimmed, ""))
        rows = np.flatnonzero(is_like) if rows is None else rows[is_like]
        if not len(rows):
            break
    return np.asarray(rows)
