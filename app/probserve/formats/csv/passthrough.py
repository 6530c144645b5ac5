"""The columns of a CSV file that come back beside the results, with their values unchanged."""

import contextlib

import pyarrow as pa
import pyarrow.compute as pc

from probserve.formats.arrow import Column, Values, bytes_of, to_mask
from probserve.formats.csv.numbers import (
    COMMA,
    POINT,
    NotANumber,
    is_number,
    read_numbers,
    respelled,
)

# As numbers these would lose something: 007, +4420123, 12E3, and more digits than a double has.
_CODE = (
    r"^\s*(-?0\d.*|\+\d+|\d+[eE]\d+"
    r"|[+-]?(\d{16,}|\d{1,3}([.,']\d{3}){5,}|[0.,]*[1-9]([.,']?\d){16,}[1-9]0*))\s*$"
)
_WHOLE = r"^\s*-?\d+\s*$"
_PLAIN = r"^([+-]?\d*[%s]?\d+([eE][+-]?\d+)?|NA|)$"


def with_decimal_points(column: Column, mark: str) -> Column:
    """Its numbers also lose their thousands marks. Its other cells stay as they are."""
    return pa.chunked_array([_pointed(chunk, mark) for chunk in column.chunks], pa.string())


def _pointed(cells: Values, mark: str) -> Values:
    if mark == POINT and not bytes_of(cells).translate(None, b"0123456789.eE+-"):
        return cells
    pointed = cells if mark == POINT else pc.replace_substring(cells, COMMA, POINT)
    is_other = to_mask(pc.invert(pc.match_substring_regex(cells, _PLAIN % mark)))
    if not is_other.any():
        return pointed
    spellings = ((cell, respelled(cell, mark)) for cell in cells.filter(is_other).to_pylist())
    others = [cell if new in (None, "NaN") else new for cell, new in spellings]
    return pc.replace_with_mask(pointed, pa.array(is_other), pa.array(others, pa.string()))


def first_match(column: Column, pattern: str) -> int | None:
    row = pc.index(pc.match_substring_regex(column, pattern), True).as_py()
    return None if row < 0 else int(row)


def typed(column: Column, mark: str | None) -> Column:
    """Numbers if it has some and no text, unless they are codes, or are 1.1 beside 1.10."""
    if mark is None or first_match(column, _CODE) is not None:
        return column
    with contextlib.suppress(NotANumber):
        numbers = pa.chunked_array([pa.array(read_numbers(column, mark), from_pandas=True)])
        spellings = pc.ascii_trim_whitespace(column.filter(numbers.is_valid())).unique()
        if len(spellings) == pc.count_distinct(numbers).as_py() > 0:
            is_whole = pc.all(pc.match_substring_regex(spellings, _WHOLE)).as_py()
            return numbers.cast(pa.int64()) if is_whole else numbers
    return column


def has_a_number(column: Column) -> bool:
    return any(is_number(cell.as_py() or "") for chunk in column.chunks for cell in chunk.unique())
