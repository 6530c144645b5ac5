"""Numbers as people write them: with either decimal mark, and perhaps grouped in thousands."""

import contextlib
import re
from collections.abc import Callable
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from probserve.formats.arrow import Column, Values
from probserve.tensors import Array
from probserve.threads import in_threads

POINT, COMMA = ".", ","
MARK_NAMES = {POINT: "point", COMMA: "comma"}
_OTHER_MARK = {POINT: COMMA, COMMA: POINT}

_DOTS = (".", "..", "...", "\N{HORIZONTAL ELLIPSIS}")
_MISSING = ("", *_DOTS, "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "\\N")
_WORDS = {word.casefold(): "NaN" for word in (*_MISSING, "NaN", "-NaN")} | {
    sign + word: sign.strip("+") + "Infinity"
    for sign in ("", "+", "-")
    for word in ("inf", "infinity", "\N{INFINITY}")
}
_FULL_WIDTH = 0xFEE0  # from an ASCII character to its East Asian form
_TO_ASCII = {ord(letter) + _FULL_WIDTH: letter for letter in "0123456789+-.,"} | {0x2212: "-"}
_SPACERS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\u2019"
_SPELLINGS = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d++(?:[{mark}]\d*+)?|[{mark}]\d++)(?:[eE][+-]?\d++)?"
        rf"|[1-9]\d{{0,2}}([{other}{_SPACERS}])\d{{3}}(?:\1\d{{3}})*+(?:[{mark}]\d++)?)"
    )
    for mark, other in _OTHER_MARK.items()
}
_PLAIN = r"^-?\d+[%s]?\d*([eE][+-]?\d+)?$"
_ACCOUNTING_NEGATIVE = re.compile(r"\([\d.,]++\)|[\d.,]++-")


def respelled(cell: str, mark: str) -> str | None:
    """The number as `float` reads it, or None if it is no number. What is missing is NaN."""
    text = cell.strip() if cell.isascii() else cell.strip().translate(_TO_ASCII)
    if match := _SPELLINGS[mark].fullmatch(text):
        return (text.replace(match[1], "") if match[1] else text).replace(COMMA, POINT)
    return _WORDS.get(text.casefold())


def is_number(cell: str) -> bool:
    return any(respelled(cell, mark) not in (None, "NaN") for mark in MARK_NAMES)


def is_text(cell: str) -> bool:
    return all(respelled(cell, mark) is None for mark in MARK_NAMES)


class NotANumber(Exception):
    def __init__(self, index: int, complaint: str) -> None:
        self.index, self.complaint = index, complaint


def read_numbers(column: Column, mark: str, threads: int = 1) -> Array:
    """Of a column of text, with NaN for what is missing."""
    numbers, chunks = np.empty(len(column)), column.chunks

    def as_float(cell: str) -> str:
        if (spelling := respelled(cell, mark)) is None:
            raise NotANumber(column.index(cell).as_py(), _complaint(cell, mark))
        return spelling if spelling.isascii() else str(float(spelling))  # another script's digits

    def cast(cells: Values) -> Values:
        if mark == POINT:
            with contextlib.suppress(pa.ArrowInvalid):
                return cells.cast(pa.float64())
        return pointed(cells, mark, as_float).cast(pa.float64())

    def read(chunk: tuple[Values, int]) -> None:
        cells, start = chunk
        numbers[start : start + len(cells)] = cast(cells).to_numpy(zero_copy_only=False)

    starts = accumulate(map(len, chunks), initial=0)
    list(in_threads(read, zip(chunks, starts, strict=False), threads))
    return numbers


def pointed(cells: Values, mark: str, respell: Callable[[str], str]) -> Values:
    """Plain numbers get a decimal point. Each other cell becomes what `respell` makes of it."""
    is_other = pc.invert(pc.match_substring_regex(cells, _PLAIN % mark))
    plain = cells if mark == POINT else pc.replace_substring(cells, mark, POINT)
    if not is_other.true_count:
        return plain
    others = cells.filter(is_other).dictionary_encode()
    spellings = pa.array(map(respell, others.dictionary.to_pylist()), cells.type)
    return pc.replace_with_mask(plain, is_other, spellings.take(others.indices))


def _complaint(cell: str, mark: str) -> str:
    if respelled(cell, _OTHER_MARK[mark]):
        return f"is not a number with a decimal {MARK_NAMES[mark]}, as the column's others are"
    cell = cell.strip()
    if _ACCOUNTING_NEGATIVE.fullmatch(cell):
        return "is not a number; write a negative one with a minus sign before it"
    if cell.startswith("#"):
        return "is a comment or a spreadsheet's error; delete it"
    if cell.startswith(("<", ">", "\u2264", "\u2265")) and ">" not in cell[1:]:
        return "is a bound; a fit takes the two ends of such a value as sample and sample_upper"
    if "%" in cell:
        return "is a percentage, which could mean either of two numbers; write 5% as 5 or as 0.05"
    return "is not a number; write digits with no unit, or leave it empty if the value is missing"
