"""Numbers as people write them: with either decimal mark, and perhaps grouped in thousands."""

import contextlib
import re
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from probserve.formats.arrow import Column, Values, bytes_of, to_mask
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
_AMBIGUOUS = r"^-?[1-9]\d{0,2}[.,]\d{3}$"  # 1.234 or 1,234: a fraction, or over a thousand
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


def evident_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cell that is a number under only one."""
    for cell in cells:
        if len(marks := [mark for mark in MARK_NAMES if respelled(cell, mark)]) == 1:
            return marks[0]
    return None


class Evidence(NamedTuple):
    """What a column shows of its decimal mark."""

    mark: str | None
    doubts: dict[str, int]  # if it shows none: the first row like 1,234, for each mark


def evidence_in(column: Column) -> Evidence:
    doubts: dict[str, int] = {}
    start = 0
    for chunk in column.chunks:
        letters = bytes_of(chunk)
        if b"." in letters or b"," in letters or not letters.isascii():
            cells = chunk.filter(_having(chunk, POINT + COMMA))
            clear = cells.filter(~to_mask(pc.match_substring_regex(cells, _AMBIGUOUS)))
            if mark := evident_mark(cell.as_py() for cell in clear.unique()):
                return Evidence(mark, {})
            for mark in (each for each in MARK_NAMES if each not in doubts):
                rows = np.flatnonzero(_having(chunk, mark)).tolist()
                row = next((row for row in rows if is_number(chunk[row].as_py())), None)
                doubts |= {} if row is None else {mark: start + row}
        start += len(chunk)
    return Evidence(None, doubts)


def _having(cells: Values, marks: str) -> Array:
    wide = "".join(chr(ord(mark) + _FULL_WIDTH) for mark in marks)
    return to_mask(pc.match_substring_regex(cells, f"[{marks}{wide}]"))


class NotANumber(Exception):
    def __init__(self, index: int, complaint: str) -> None:
        self.index, self.complaint = index, complaint


def read_numbers(column: Column, mark: str, threads: int = 1) -> Array:
    """Of a column of text, with NaN for what is missing."""
    numbers, chunks = np.empty(len(column)), column.chunks

    def read(chunk: tuple[Values, int]) -> None:
        cells, start = chunk
        numbers[start : start + len(cells)] = _numbers_in(cells, mark, start)

    starts = accumulate(map(len, chunks), initial=0)
    list(in_threads(read, zip(chunks, starts, strict=False), threads))
    return numbers


def _numbers_in(chunk: Values, mark: str, start: int) -> Array:
    if mark == POINT:
        with contextlib.suppress(pa.ArrowInvalid):
            return _cast(chunk, mark)
    is_plain = to_mask(pc.match_substring_regex(chunk, _PLAIN % mark))
    numbers = np.empty(len(chunk))
    numbers[is_plain] = _cast(chunk.filter(is_plain), mark)
    others = chunk.filter(~is_plain).fill_null("").dictionary_encode()
    cells = others.dictionary.to_pylist()
    spellings = [respelled(cell, mark) for cell in cells]
    if None in spellings:
        cell = cells[spellings.index(None)]
        raise NotANumber(start + chunk.index(cell).as_py(), _complaint(cell, mark))
    numbers[~is_plain] = np.array([float(str(each)) for each in spellings])[others.indices]
    return numbers


def _cast(cells: Values, mark: str) -> Array:
    pointed = cells if mark == POINT else pc.replace_substring(cells, mark, POINT)
    return np.asarray(pointed.cast(pa.float64()).to_numpy(zero_copy_only=False))


def _complaint(cell: str, mark: str) -> str:
    if respelled(cell, _OTHER_MARK[mark]):
        return f"is not a number with a decimal {MARK_NAMES[mark]}, as the column's others are"
    if _ACCOUNTING_NEGATIVE.fullmatch(cell.strip()):
        return "is not a number; write a negative one with a minus sign before it"
    if cell.lstrip().startswith("#"):
        return "is a comment or a spreadsheet's error; delete it"
    if "%" in cell:
        return "is a percentage, which could mean either of two numbers; write 5% as 5 or as 0.05"
    return "is not a number; write digits with no unit, or leave it empty if the value is missing"
