"""The rows around a table's data that are no observations: units, notes and totals."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pyarrow.compute as pc

from probserve.formats.arrow import Column
from probserve.formats.csv.dialect import Dialect, Row, filled_width, parse
from probserve.formats.csv.numbers import is_number, is_text
from probserve.formats.csv.text import lines_of
from probserve.tensors import Array

LAST_ROWS = 8  # other statistics or a footnote may follow a total
_MOST_ROWS_OF_UNITS = 2  # a data logger adds a row that says how each value was made
# A mistyped or censored measurement, or a spreadsheet's error. 1/s and 10^3 are units.
_VALUE = re.compile(r"(?!1/|10\^)[^\w\[(]*+\d|\([\d.,]++\)|#")
_LONGEST_NOTES = 1 << 14
_MARKED = re.compile(r"\s*+(?:[-_=*]{3}|[*©†]|# |\(?\w\) |[^\W\d][^:]{0,30}:(?: |$))")
_PROSE = re.compile(r"(?:[^\W\d]++[,.]? ){2}[^\W\d]")
_SUMMARY = re.compile(
    r"\W*+((grand |sub)?totals?|sum|mean|average|summe|gesamt)\W*+", re.IGNORECASE
)


def with_units(dialect: Dialect) -> Dialect:
    """Sets apart the rows under the header that have words above each column of numbers."""
    rows = [row for row in dialect.first_rows if filled_width(row)]
    start = next((place for place, row in enumerate(rows) if any(map(is_number, row))), 0)
    below = takewhile(lambda row: row != dialect.names, rows[start:])  # a joined file starts again
    units, data = rows[:start], [row for row in below if len(row) >= dialect.width]
    if 0 < start <= _MOST_ROWS_OF_UNITS and data:
        columns = [{row[place] for row in data} for place in range(dialect.width)]
        if all(_gives_units(row, columns) for row in units):
            return replace(dialect, units=units, first_rows=rows[start:])
    return dialect


def _gives_units(row: Row, columns: Sequence[set[str]]) -> bool:
    words = [(cell, below) for cell, below in zip(row, columns, strict=False) if is_text(cell)]
    if any(cell in below or _VALUE.match(cell.strip()) for cell, below in words):
        return False  # it has a label, as the data do, or a value that needs mending
    return any(any(map(is_number, below)) and not any(map(is_text, below)) for _, below in words)


def notes_below(text: str, dialect: Dialect) -> list[str]:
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


def labelled_total(cells: Sequence[Column], numbers: Mapping[int, Array]) -> tuple[int, int] | None:
    """The row and column of a spreadsheet's total or mean, which would pass for an observation."""
    for column in cells:
        start = max(len(column) - LAST_ROWS, 0)
        for row, cell in enumerate(column[start:].to_pylist(), start):
            # A word that comes more than once is a label like any other.
            if cell and _SUMMARY.fullmatch(cell) and pc.sum(pc.equal(column, cell)).as_py() == 1:
                for place, values in numbers.items():
                    above = _finite(values[:row])
                    if _is_near(values[row], above, 0.01, 1, len(above)):
                        return row, place
    return None


def ends_in_sums(cells: Sequence[Column], numbers: Mapping[int, Array]) -> bool:
    """Whether the last row has the sums of the columns that were read, and no label."""
    if any(len(values) < 3 for values in numbers.values()):
        return False
    filled = [values for values in numbers.values() if not np.isnan(values[-1])]
    others = (
        column[-1].as_py() or "" for place, column in enumerate(cells) if place not in numbers
    )
    return (
        all(_is_near(each[-1], _finite(each[:-1]), 1e-3, 1) for each in filled)
        and any(np.count_nonzero(_finite(each[:-1])) > 1 for each in filled)
        and not any(map(is_text, others))
    )


def _finite(values: Array) -> Array:
    is_finite = np.isfinite(values)
    return values if is_finite.all() else values[is_finite]


@np.errstate(all="ignore")
def _is_near(value: float, terms: Array, tolerance: float, *divisors: int) -> bool:
    targets = terms.sum() / np.array(divisors)
    return len(terms) > 1 and bool(np.isclose(value, targets, tolerance, 0).any())
