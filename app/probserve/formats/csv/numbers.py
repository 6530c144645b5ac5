"""Numbers as people write them: with either decimal mark, and perhaps grouped in thousands."""

import contextlib
import re
from collections.abc import Iterable, Sequence

import numpy as np

from probserve.tensors import Array

POINT, COMMA = ".", ","
MARK_NAMES = {POINT: "point", COMMA: "comma"}
_OTHER_MARK = {POINT: COMMA, COMMA: POINT}

_DOTS = (".", "..", "...", "\N{HORIZONTAL ELLIPSIS}")
_MISSING = ("", *_DOTS, "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "\\N")
_AS_NAN = dict.fromkeys(_MISSING, "nan")
_WORDS = {word.casefold(): "NaN" for word in (*_MISSING, "NaN", "-NaN")} | {
    sign + word: sign.strip("+") + "Infinity"
    for sign in ("", "+", "-")
    for word in ("inf", "infinity", "\N{INFINITY}")
}
_JSON_LETTERS = b"0123456789+-eE.,"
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
# A line such as 1.234 or 1,234, which is a number under either mark, but not the same one.
_AMBIGUOUS = re.compile(r"^[^\S\n]*+[-+]?[1-9]\d{0,2}[.,]\d{3}[^\S\n]*+$", re.MULTILINE)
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
    text = "\n".join(cells)
    if POINT not in text and COMMA not in text:
        return None
    for line in dict.fromkeys(_AMBIGUOUS.sub("", text).split("\n")):
        marks = [mark for mark in MARK_NAMES if respelled(line, mark)]
        if len(marks) == 1:
            return marks[0]
    return None


class NotANumber(Exception):
    def __init__(self, index: int, complaint: str) -> None:
        self.index, self.complaint = index, complaint


class NumberColumn:
    """A column's numbers, gathered a batch at a time.

    Until a cell shows which the decimal mark is, one like 1,234 is read as a fraction.
    """

    def __init__(self, mark: str | None) -> None:
        self.mark = mark
        self.guesses: dict[str, int] = {}  # each mark that was met before then, and where first
        self._bytes = bytearray()

    @property
    def values(self) -> Array:
        return np.frombuffer(self._bytes, np.float64)

    def extend(self, cells: Sequence[str]) -> None:
        start, text = len(self._bytes) // 8, "".join(cells)
        if not text.isascii():
            cells = [cell.translate(_TO_ASCII) for cell in cells]
            text = "".join(cells)
        self.mark = self.mark or evident_mark(cells)
        for mark in MARK_NAMES:
            if not self.mark and mark not in self.guesses and mark in text:
                places = (i for i, c in enumerate(cells) if mark in c and _AMBIGUOUS.match(c))
                if (place := next(places, None)) is not None:
                    self.guesses[mark] = start + place
        mark = self.mark or next(iter(self.guesses), POINT)
        values = _read_plain(cells, text, mark)
        self._bytes += (_read_any(cells, mark, start) if values is None else values).data


def _read_plain(cells: Sequence[str], text: str, mark: str) -> Array | None:
    """The quick way, for cells that `float` takes as they stand."""
    import orjson  # not at the top, because `probserve doctor` must run without it

    if "_" in text or _OTHER_MARK[mark] in text:
        return None
    if mark == COMMA:
        cells = [cell.replace(COMMA, POINT) for cell in cells]
    with contextlib.suppress(ValueError):
        # JSON's parser rounds the same and is quicker, but drops the sign of -0.
        if text and not text.encode().translate(None, _JSON_LETTERS) and "-0" not in cells:
            return np.array(orjson.loads(f"[{','.join(cells)}]"), np.float64)
    with contextlib.suppress(ValueError):
        return np.fromiter(map(float, map(_AS_NAN.get, cells, cells)), np.float64, len(cells))
    return None


def _read_any(cells: Sequence[str], mark: str, start: int) -> Array:
    numbers = {}
    for cell in dict.fromkeys(cells):
        spelling = respelled(cell, mark)
        if spelling is None:
            raise NotANumber(start + cells.index(cell), _complaint(cell, mark))
        numbers[cell] = float(spelling)
    return np.array([numbers[cell] for cell in cells], np.float64)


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
