"""Writing CSV in UTF-8 with commas and decimal points, in which no cell is a formula."""

import re
from collections.abc import Sequence
from itertools import count

import numpy as np

from probserve.formats.csv.numbers import COMMA, POINT, respelled
from probserve.tensors import Array

_SIGNS = "=+@\uff1d\uff0b\uff0d\uff20-"  # some spreadsheets take the full-width ones too
_FORMULA = re.compile(rf"[\t\r]|\s*+[{_SIGNS}]")
_SIGNED_NUMBER = re.compile(
    r"[+-](?:(?:\d++\.?\d*+|\.\d++)(?:e[+-]?\d++)?|inf(?:inity)?) *", re.IGNORECASE | re.ASCII
)
_QUOTED = ',"\n\r'
_NEEDS_QUOTES = re.compile(f"[{_QUOTED}]")
_MAY_BE_A_FORMULA = re.compile(rf"\n(?:[^\S\n]|[{_SIGNS}])")
_PLAIN_LETTERS = b"0123456789+-eENA"


def number_cells(numbers: Array) -> list[str]:
    """The shortest text that reads back as the same double."""
    import orjson  # not at the top, because `probserve doctor` must run without it

    if not numbers.size:
        return []
    wide = np.ascontiguousarray(numbers, np.float64 if numbers.dtype.kind == "f" else None)
    cells = orjson.dumps(wide, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].decode().split(",")
    for word, test in (("NaN", np.isnan), ("Infinity", np.isposinf), ("-Infinity", np.isneginf)):
        for index in np.flatnonzero(test(wide)).tolist():
            cells[index] = word
    return cells


def text_cells(cells: Sequence[str]) -> Sequence[str]:
    text = "".join(cells)
    if any(letter in text for letter in _QUOTED) or _MAY_BE_A_FORMULA.search(
        "\n".join(["", *cells])
    ):
        return list(map(_text_cell, cells))
    return cells


def respelled_cells(cells: Sequence[str], mark: str, *, are_numbers: bool) -> Sequence[str]:
    """A column of numbers, with decimal points and no grouping. Other cells stay as they are."""
    if not "".join(cells).encode().translate(None, _PLAIN_LETTERS + mark.encode()):
        pointed = cells if mark == POINT else [cell.replace(COMMA, POINT) for cell in cells]
        if are_numbers or _are_numbers(pointed):
            return pointed
    spellings = ((cell, respelled(cell, mark)) for cell in cells)
    return [_text_cell(cell) if new in (None, "NaN") else str(new) for cell, new in spellings]


def header(echoed: Sequence[str], added: Sequence[str]) -> bytes:
    return lines([[_text_cell(name)] for name in distinct_names(echoed, added)])


def distinct_names(echoed: Sequence[str], added: Sequence[str]) -> list[str]:
    """An echoed column is renamed if an added one has its name."""
    taken, numbers = {*echoed, *added}, count(1)

    def renamed(name: str) -> str:
        return next(new for number in numbers if (new := f"{name}_{number}") not in taken)

    clashing = set(added)
    return [*(renamed(name) if name in clashing else name for name in echoed), *added]


def lines(columns: Sequence[Sequence[str]]) -> bytes:
    """Rows of CSV, from columns of cells that the functions above have made."""
    return "\n".join([*map(",".join, zip(*columns, strict=True)), ""]).encode()


def _are_numbers(cells: Sequence[str]) -> bool:
    try:
        sum(map(float, filter(None, cells)))
    except ValueError:
        return False
    return True


def _text_cell(cell: str) -> str:
    if _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell):
        cell = "'" + cell
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell
