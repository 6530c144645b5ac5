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
from probserve.formats.csv.text import LINE
from probserve.tensors import Array

LAST_ROWS = 8  # other statistics or a footnote may follow a total
_MOST_ROWS_OF_UNITS = 2  # a data logger adds a row that says how each value was made
# A mistyped or censored measurement, or a spreadsheet's error. 1/s, 10^3 and W m-2 are units.
_VALUE = re.compile(
    r"(?!1/|10\^)[^\w\[(]*+\d|\([\d.,]++\)|#[^a-z]*[#!?]|\D{1,5}[ .]\d[\d.,]*+$"
    r"|(?i:n\.?d\.?|bdl|lo[dq]|trace|missing)$"
)
_PLAIN_UNIT = re.compile(
    r"[\[(].+[\])]|\D*[°%].*|\w+/\w+|deg.*|[kcmµ]?[mgsLW]|[CFKh]|[hk]?Pa|mb|min|hours|days|kt"
)
_RDB_FORMAT = re.compile(r"\d+[sdn]")  # the US Geological Survey's row of widths and types
_RUNS = re.compile(r"(?P<A>[A-Z]+)|(?P<a>[^\W\dA-Z]+)|(?P<n>\d+)")
_LONGEST_NOTES = 1 << 14
_MARKED = re.compile(r"\s*+(?:[-_=*]{3}|[*©†]|# |\(?\w\) |[^\W\d][^:]{0,30}:(?: |$))")
_PROSE = re.compile(r"(?:[^\W\d]++[,.]? ){2}[^\W\d]")
_SUMMARY = re.compile(
    r"\W*+((grand |sub)?totals?|sum|mean|average|summe|gesamt)\W*+", re.IGNORECASE
)


def with_units(dialect: Dialect) -> Dialect:
    """Sets apart the rows under the header that have words above columns of numbers."""
    rows = [row for row in dialect.first_rows if filled_width(row)]
    below = list(takewhile(lambda row: row != dialect.names, rows))  # a joined file starts again
    for start in reversed(range(1, _MOST_ROWS_OF_UNITS + 1)):
        units, data = below[:start], [row for row in below[start:] if len(row) >= dialect.width]
        columns = [{row[place] for row in data} for place in range(dialect.width)] if data else []
        if data and all(_gives_units(row, columns) for row in units):
            return replace(dialect, units=units, first_rows=rows[start:])
    return dialect


def _gives_units(row: Row, columns: Sequence[set[str]]) -> bool:
    if len(row) > 1 and all(map(_RDB_FORMAT.fullmatch, row)):
        return True
    if any(is_number(cell) and cell != "1" for cell in row):  # which is a ratio's unit
        return False
    texts = [(cell, below) for cell, below in zip(row, columns, strict=False) if is_text(cell)]
    tops = [
        cell.strip()
        for cell, below in texts
        if any(map(is_number, below)) and not any(map(is_text, below))
    ]
    # A label like those below it shows a row of data, unless the row's units are beyond doubt.
    are_plain = all(map(_PLAIN_UNIT.fullmatch, tops)) and len("".join(tops)) > 1
    has_a_label = any(_shape(cell) in map(_shape, below) for cell, below in texts)
    if not tops or (has_a_label and not are_plain):
        return False
    values = row.count("1") + sum(bool(_VALUE.match(cell.strip())) for cell, _ in texts)
    return len(texts) + row.count("1") > 2 * values


def _shape(cell: str) -> str:
    """Lund and Graz have one shape, and so do two dates."""
    return _RUNS.sub(lambda run: run.lastgroup or "", cell.strip())


def notes_below(text: str, dialect: Dialect) -> list[str]:
    """The lines after the last observation, from the first that reads as a note."""
    data = [row for row in dialect.first_rows if any(map(is_number, row))] or [[""]]
    first, labels = data[0], {row[0] for row in data if len(row) >= dialect.width}
    numeric = [place for place, cell in enumerate(first[: dialect.width]) if is_number(cell)]
    lines = LINE.findall(text, max(dialect.data_start, len(text) - _LONGEST_NOTES))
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
                    if _sums_up(values, row, 0.01, or_mean=True):
                        return row, place
    return None


def ends_in_sums(cells: Sequence[Column], numbers: Mapping[int, Array]) -> bool:
    """Whether the last row has the sums of the columns that were read, and no label."""
    if any(len(values) < 3 for values in numbers.values()):
        return False
    filled = [values for values in numbers.values() if not np.isnan(values[-1])]
    others = (column[-2:].to_pylist() for at, column in enumerate(cells) if at not in numbers)
    return (
        all(_sums_up(each, -1, 1e-3, or_mean=False) for each in filled)
        and any(np.count_nonzero(each[:-1][np.isfinite(each[:-1])]) > 1 for each in filled)
        and not any(_is_a_label(last or "", before or "") for before, last in others)
    )


def _is_a_label(cell: str, above: str) -> bool:
    """Text, or the next of a series such as the years."""
    is_whole = all(each.isdecimal() and len(each) < 20 for each in (cell, above))
    return int(cell) == int(above) + 1 > 2 if is_whole else is_text(cell)


@np.errstate(all="ignore")
def _sums_up(values: Array, row: int, tolerance: float, *, or_mean: bool) -> bool:
    """Whether that row is near the sum of the finite values above it."""
    is_finite = np.isfinite(values[:row])
    total, count = values[:row].sum(where=is_finite), np.count_nonzero(is_finite)
    targets = [total, total / count] if or_mean else [total]
    return bool(count > 1 and np.isclose(values[row], targets, tolerance, 0).any())
