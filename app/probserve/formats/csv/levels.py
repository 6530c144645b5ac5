"""The distinct cells of a column that is a factor: which are missing, and what type they have."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from probserve.formats.arrow import Column
from probserve.formats.csv.numbers import POINT, is_text, respelled
from probserve.formats.csv.passthrough import typed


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
