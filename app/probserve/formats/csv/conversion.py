"""Converting factors, and the columns that come back beside the results, with no value changed."""

import contextlib
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from probserve.formats.arrow import Column, Values, bytes_of
from probserve.formats.csv.numbers import (
    POINT,
    NotANumber,
    is_number,
    is_text,
    pointed,
    read_numbers,
    respelled,
)

# As numbers these would lose something: 007, +4420123, 12E3, and more digits than a double has.
_CODE = (
    r"^\s*(-?0\d.*|\+\d+|\d+[eE]\d+"
    r"|[+-]?(\d{16,}|\d{1,3}([.,']\d{3}){5,}|[0.,]*[1-9]([.,']?\d){16,}[1-9]0*))\s*$"
)
_WHOLE = r"^\s*-?\d+\s*$"


def with_decimal_points(column: Column, mark: str) -> Column:
    """Its numbers also lose their thousands marks. Its other cells stay as they are."""

    def respell(cell: str) -> str:
        spelling = respelled(cell, mark) or "NaN"
        return cell if spelling == "NaN" else spelling

    def converted(cells: Values) -> Values:
        is_plain = mark == POINT and not bytes_of(cells).translate(None, b"0123456789.eE+-")
        return cells if is_plain else pointed(cells, mark, respell)

    return pa.chunked_array([*map(converted, column.chunks)], pa.string())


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


def missing_words(cells: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those that are taken as missing, and those that are only spelt so.

    Among words, N/A may be an answer and null a genotype. None is a dose even among numbers.
    """
    words = [cell for cell in cells if respelled(cell, POINT) == "NaN"]
    words = [word for word in words if word and word.casefold() != "none"]
    if cells and not any(map(is_text, cells)):
        return words, []
    return [word for word in words if word == "NA"], [word for word in words if word != "NA"]


def typed_levels(cells: Sequence[str | None], mark: str | None) -> Column:
    """Booleans or numbers if all are, as they would be in a frame."""
    words = {cell.casefold() for cell in cells if cell}
    levels = pa.chunked_array([cells], pa.string())
    if words and words <= {"true", "false"}:
        return levels.cast(pa.bool_())
    if any(respelled(word, mark or POINT) in (None, "NaN") for word in words):
        return levels
    numbers = typed(pc.replace_substring_regex(levels, rf"(\d)[{mark or POINT}]0+$", r"\1"), mark)
    return levels if numbers.type == pa.string() else numbers
