"""Reading a JSON document while leaving its arrays of numbers as text.

The standard library parses the few keys and options. Each array of numbers is only delimited, so
that json_arrays can hand it to simdjson and no element becomes a Python object.
"""

import codecs
import json
import json.decoder
import json.scanner
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from probserve.errors import InvalidInput, TooLarge, Unreadable, clipped

PIECE = 1 << 17  # so many characters fit the cache, and hold the GIL for under a millisecond
EXACT_IN_FLOAT64 = 2**53
_TINY = 1 << 10  # the standard decoder has read it all before this one has begun
_SHORT = 1 << 12
_MOST_VALUES = 4096  # outside arrays of numbers; a real request has a few dozen
_DEEPEST = 64
_OPENING = re.compile(rf"(?:\[[ \t\r\n]*+){{1,{_DEEPEST}}}+")
_FIRST_ELEMENT = re.compile(r'[-0-9\]NIntf]|"(?:[-0-9.]|[nN][aA]|[iI]nf)')  # or is meant for one

Scanner = Callable[[str, int], tuple[Any, int]]


@dataclass(slots=True)
class ArrayText:
    """A possibly nested array that starts like one of numbers. Its syntax is not yet checked."""

    document: str
    start: int
    end: int
    rank: int  # as its first element has it
    commas: int
    is_flat: bool

    def __len__(self) -> int:
        return self.end - self.start

    @property
    def text(self) -> str:
        return self.document[self.start : self.end]


def parse_slowly(array: str | bytes) -> Any:
    text = array if isinstance(array, str) else array.decode()
    try:
        return _STANDARD.decode(text)
    except json.JSONDecodeError as error:
        raise Unreadable(f"The body is not valid JSON: {error.msg} inside an array.") from None
    except RecursionError:
        raise _too_deep() from None


def reading_bytes(body: memoryview) -> int:
    """The most memory that reading a document and its arrays takes, the body aside."""
    if len(body) <= _SHORT:
        return 16 * len(body)
    commas = brackets = 0
    is_plain = True
    for start in range(len(codecs.BOM_UTF8), len(body), PIECE):
        piece = bytes(body[start : start + PIECE])
        commas, brackets = commas + count_of(piece, ","), brackets + count_of(piece, "[")
        is_plain = is_plain and piece.isascii()
    text = len(body) * (1 if is_plain else 5)  # one wide character widens them all
    return text + 9 * commas + 8 * brackets + 16 * min(len(body), PIECE)


def count_of(source: bytes, letter: str) -> int:
    """Counts a letter. On a long text it is ten times as fast as `bytes.count`."""
    if len(source) <= _SHORT:
        return source.count(ord(letter))
    if ord(letter) not in source:
        return 0
    return int(np.count_nonzero(np.frombuffer(source, np.uint8) == ord(letter)))


def _number(text: str) -> float | Decimal:
    """A float, unless that might lose some of an integer's digits."""
    number = float(text)
    return Decimal(text) if EXACT_IN_FLOAT64 <= abs(number) < math.inf else number


def read_object(body: bytes | memoryview) -> dict[str, Any]:
    if not body:
        raise Unreadable("The body is empty. It must be a JSON object.")
    try:
        text = str(body, json.detect_encoding(bytes(body[:4])))
        is_tiny = len(text) <= _TINY and text.count("[") + text.count("{") <= _DEEPEST
        document = (_STANDARD if is_tiny else _Decoder()).decode(text)
    except UnicodeDecodeError:
        raise Unreadable("The body is not UTF-8 text.") from None
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise Unreadable(f"The body is not valid JSON: {error.msg} ({where}).") from None
    if not isinstance(document, dict):
        if isinstance(document, ArrayText) and len(document) <= PIECE:
            parse_slowly(document.text)
        raise InvalidInput("The body must be a JSON object.")
    return document


def plain(value: Any) -> Any:
    """A value that is not a tensor, and so is short, with its array parsed."""
    if not isinstance(value, ArrayText):
        return value
    if len(value) > PIECE or value.commas > _MOST_VALUES:
        raise _too_many_values()
    return parse_slowly(value.text)


def _not_numbers(text: str, stop: int) -> InvalidInput:
    """The error for a bad list that is too long to be left to the standard decoder."""
    if text.startswith("{", stop):
        return InvalidInput("A list of numbers holds an object.")
    return Unreadable("The body is not valid JSON: a list of numbers is not properly closed.")


def _too_deep() -> TooLarge:
    return TooLarge("The body is nested too deeply.")


def _too_many_values() -> TooLarge:
    return TooLarge(f"The body has more than {_MOST_VALUES} values that are not tensor data.")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise InvalidInput(f"'{clipped(key)}' is given twice.", field=clipped(key))
        members[key] = value
    return members


_HOOKS: dict[str, Any] = {
    "object_pairs_hook": _unique,
    "parse_int": _number,
    "parse_float": _number,
}
_STANDARD = json.JSONDecoder(**_HOOKS)


class _Decoder(json.JSONDecoder):
    """The standard decoder, on the pure-Python scanner that lets arrays be intercepted."""

    def __init__(self) -> None:
        super().__init__(**_HOOKS)
        self._values = self._depth = 0
        self._plain_until = 0
        self.parse_object = self._parse_object
        self.parse_array = self._parse_array
        self.scan_once = json.scanner.py_make_scanner(self)  # type: ignore[attr-defined]

    def _parse_object(self, at: tuple[str, int], strict: bool, _: Scanner, *hooks: Any) -> Any:
        return json.decoder.JSONObject(at, strict, self._scan, *hooks)  # type: ignore[attr-defined]

    def _parse_array(self, at: tuple[str, int], _: Scanner) -> Any:
        text, start = at[0], at[1] - 1
        if start >= self._plain_until and (opening := _OPENING.match(text, start)):
            stop = opening.end()
            if _FIRST_ELEMENT.match(text, stop):
                stop = _next_structure(text, start)
                end = text.rfind("]", start, stop) + 1 or stop
                commas, opens, closes = _marks(text, start, end)
                if opens == closes:
                    rank = text.count("[", start, opening.end())
                    return ArrayText(text, start, end, rank, commas, is_flat=opens == 1), end
                if commas > _MOST_VALUES or text.count(",", end, stop) > _MOST_VALUES:
                    raise _not_numbers(text, stop)
            self._plain_until = stop  # or each inner array would search the same stretch again
        return json.decoder.JSONArray(at, self._scan)  # type: ignore[attr-defined]

    def _scan(self, text: str, start: int) -> tuple[Any, int]:
        self._values += 1
        self._depth += 1
        if self._depth > _DEEPEST:
            raise _too_deep()
        if self._values > _MOST_VALUES:
            raise _too_many_values()
        scanned: tuple[Any, int] = self.scan_once(text, start)
        self._depth -= 1
        return scanned


def _next_structure(text: str, start: int) -> int:
    """Where the next key or brace is. An array of numbers holds neither, so it ends before that."""
    for window in range(start, len(text), PIECE):
        stop = limit = window + PIECE
        for mark in ":}{":
            if (found := text.find(mark, window, stop)) >= 0:
                stop = found
        if stop < limit:
            if text[stop] == ":" and (key_end := text.rfind('"', start, stop)) > 0:
                return max(text.rfind('"', start, key_end), start)
            return stop
    return len(text)


def _marks(text: str, start: int, end: int) -> tuple[int, int, int]:
    """How many commas, opening brackets and closing brackets there are."""
    commas = opens = closes = 0
    for window in range(start, end, PIECE):
        piece = text[window : min(window + PIECE, end)].encode()
        commas += count_of(piece, ",")
        opens += count_of(piece, "[")
        closes += count_of(piece, "]")
    return commas, opens, closes
