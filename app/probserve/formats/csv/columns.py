"""Reading chosen columns of a table as numbers or as labels."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from probserve.formats.csv.numbers import (
    COMMA,
    MARK_NAMES,
    POINT,
    NotANumber,
    NumberColumn,
    evident_mark,
    is_text,
)
from probserve.formats.csv.table import Table
from probserve.tensors import Array

_SUMMARY = re.compile(
    r"\W*+((grand |sub)?totals?|sum|mean|average|summe|gesamt)\W*+", re.IGNORECASE
)
LAST_ROWS = 8  # other statistics or a footnote may follow a total

LabelReaders = Mapping[int, Callable[[Sequence[str]], None]]  # each is given its column's cells


@dataclass(frozen=True)
class Numbers:
    rows: int
    values: Mapping[int, Array]  # of each column that was asked for
    marks: Mapping[int, str]  # the decimal mark of each column of numbers, where it is known
    last_cells: Sequence[str]


def read_columns(
    table: Table, fields: Mapping[int, str], labels: LabelReaders, mark: str | None
) -> Numbers:
    """`fields` has the columns of numbers, and for each the input to blame for a bad cell."""
    columns = {column: NumberColumn(mark) for column in fields}
    rows, last_cells = _gather(table, fields, columns, labels)

    evident = _marks_at_the_top(table, mark) | {i: each.mark for i, each in columns.items()}
    for column in labels.keys() - fields.keys():
        evident.pop(column, None)
    shown = set(filter(None, evident.values()))
    common = next(iter(shown)) if len(shown) == 1 else None
    marks = {column: known for column, own in evident.items() if (known := own or common)}
    for column, each in columns.items():
        if each.guesses and not each.mark:
            marks[column] = _likely_mark(table, column, fields[column], each.guesses, shown)

    misread = [i for i, each in columns.items() if set(each.guesses) - {marks.get(i)}]
    if misread:
        again = {column: NumberColumn(marks[column]) for column in misread}
        columns |= again
        _gather(table, fields, again, {})
    values = {column: each.values for column, each in columns.items()}
    return Numbers(rows, values, marks, last_cells)


def _gather(
    table: Table, fields: Mapping[int, str], columns: dict[int, NumberColumn], labels: LabelReaders
) -> tuple[int, list[str]]:
    """The number of rows, and the cells of the last few."""
    count, last_cells, kept = 0, list[str](), LAST_ROWS * len(table.header)
    for batch in table.batches():
        for column, numbers in columns.items():
            try:
                numbers.extend(batch.column(column))
            except NotANumber as bad:
                raise table.bad_cell(bad.index, column, fields[column], bad.complaint) from None
        for column, read in labels.items():
            read(batch.column(column))
        count, last_cells = count + len(batch), (last_cells + batch.cells[-kept:])[-kept:]
    return count, last_cells


def _marks_at_the_top(table: Table, mark: str | None) -> dict[int, str | None]:
    """The decimal mark of each column whose first cells are all numbers."""
    width = len(table.header)
    rows = [row for row in table.dialect.first_rows if len(row) >= width and row != table.header]
    tops = {column: {row[column] for row in rows} for column in range(width)}
    return {
        column: mark or evident_mark(sorted(cells))
        for column, cells in tops.items()
        if not any(map(is_text, cells))
    }


def _likely_mark(
    table: Table, column: int, field: str, guesses: Mapping[str, int], shown: set[str]
) -> str:
    """The decimal mark of an ambiguous column (1,234), from the others and the delimiter."""
    usual = COMMA if table.dialect.delimiter == ";" and len(table.header) > 1 else POINT
    votes = shown | ({usual} if set(guesses) == {usual} else set())
    if len(votes) == 1:
        return votes.pop()
    mark, index = next(iter(guesses.items()))
    raise table.bad_cell(
        index,
        column,
        field,
        f"is ambiguous: its {MARK_NAMES[mark]} could be a decimal mark, or set off thousands. "
        "Set decimal to point or comma",
    )


def refuse_a_summary(table: Table, fields: Mapping[int, str], read: Numbers) -> None:
    """Refuses a spreadsheet's row of totals, which would pass for one more observation."""
    width, rows, values, last_cells = len(table.header), read.rows, read.values, read.last_cells
    for start in range(0, len(last_cells), width):
        index, row = rows - (len(last_cells) - start) // width, last_cells[start : start + width]
        place = next((place for place, cell in enumerate(row) if _SUMMARY.fullmatch(cell)), None)
        if place is None:
            continue
        column = next((i for i, numbers in values.items() if _sums_up(numbers, index)), None)
        if column is None:
            continue
        # A word that comes more than once is a label like any other.
        if sum(batch.column(place).count(row[place]) for batch in table.batches()) == 1:
            complaint = "is the total or mean of the rows above it. Delete that row"
            raise table.bad_cell(index, column, fields[column], complaint)


@np.errstate(all="ignore")
def _sums_up(numbers: Array, index: int) -> bool:
    above = numbers[:index][np.isfinite(numbers[:index])]
    if len(above) < 2:
        return False
    return bool(np.isclose(numbers[index], [above.sum(), above.mean()], rtol=0.01, atol=0).any())
