"""Reading a JSON document while leaving its arrays of numbers as text.

The standard library parses the few keys and options. Each array of numbers is only delimited, so
that json_tensors can hand it to simdjson whole and no element becomes a Python object.
"""

import json
import json.decoder
import json.scanner
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from probserve.errors import InvalidInput, TooLarge, Unreadable, clipped

_MOST_VALUES = 4096  # outside arrays of numbers; a real request has a few dozen
_DEEPEST = 64
_STARTS_NUMBERS = re.compile(r'[\[ \t\r\n]*+(?:[-0-9\]NIntf]|"(?:NaN|-?Infinity)")')

Scanner = Callable[[str, int], tuple[Any, int]]


@dataclass(frozen=True, slots=True)
class ArrayText:
    """A possibly nested array that starts like one of numbers. Its syntax is not yet checked."""

    text: str

    def to_python(self, *, exact: bool = False) -> Any:
        """Slow. With `exact`, fractions come as Decimal; otherwise every number is a float."""
        number = _exact_number if exact else float
        try:
            return json.loads(self.text, parse_float=number, parse_int=number)
        except json.JSONDecodeError as error:
            raise Unreadable(f"The body is not valid JSON: {error.msg} inside an array.") from None
        except RecursionError:
            raise TooLarge("The body is nested too deeply.") from None


def _exact_number(text: str) -> Decimal | float:
    try:
        return Decimal(text)
    except ArithmeticError:  # an exponent of twenty digits
        return float(text)


def read_object(body: bytes | memoryview) -> dict[str, Any]:
    try:
        text = str(body, json.detect_encoding(bytes(body[:4])))
        document = _Decoder().decode(text)
    except UnicodeDecodeError:
        raise Unreadable("The body is not UTF-8 text.") from None
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise Unreadable(f"The body is not valid JSON: {error.msg} ({where}).") from None
    if not isinstance(document, dict):
        if isinstance(document, ArrayText):
            document.to_python()
        raise InvalidInput("The body must be a JSON object.")
    return document


def plain(value: Any) -> Any:
    """A value that is not a tensor, and so is short, with its array parsed."""
    if not isinstance(value, ArrayText):
        return value
    if value.text.count(",") > _MOST_VALUES:
        raise _too_many_values()
    return value.to_python(exact=True)


def _too_many_values() -> TooLarge:
    return TooLarge(f"The body has more than {_MOST_VALUES} values that are not tensor data.")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise InvalidInput(f"'{clipped(key)}' is given twice.", field=clipped(key))
        members[key] = value
    return members


class _Decoder(json.JSONDecoder):
    """The standard decoder, on the pure-Python scanner that lets arrays be intercepted."""

    def __init__(self) -> None:
        super().__init__(
            object_pairs_hook=_unique, parse_int=_exact_number, parse_float=_exact_number
        )
        self._values = self._depth = 0
        self._plain_until = 0
        self.parse_object = self._parse_object
        self.parse_array = self._parse_array
        self.scan_once = json.scanner.py_make_scanner(self)  # type: ignore[attr-defined]

    def _parse_object(self, at: tuple[str, int], strict: bool, _: Scanner, *hooks: Any) -> Any:
        return json.decoder.JSONObject(at, strict, self._scan, *hooks)  # type: ignore[attr-defined]

    def _parse_array(self, at: tuple[str, int], _: Scanner) -> Any:
        text, start = at[0], at[1] - 1
        if start >= self._plain_until and _STARTS_NUMBERS.match(text, start):
            stop = _next_structure(text, start)
            end = text.rfind("]", start, stop) + 1
            if end and _is_one_array(text, start, end):
                return ArrayText(text[start:end]), end
            self._plain_until = stop  # or each inner array would search the same stretch again
        return json.decoder.JSONArray(at, self._scan)  # type: ignore[attr-defined]

    def _scan(self, text: str, start: int) -> tuple[Any, int]:
        self._values += 1
        self._depth += 1
        if self._depth > _DEEPEST:
            raise TooLarge("The body is nested too deeply.")
        if self._values > _MOST_VALUES:
            raise _too_many_values()
        scanned: tuple[Any, int] = self.scan_once(text, start)
        self._depth -= 1
        return scanned


def _next_structure(text: str, start: int) -> int:
    """Where the next key or brace is. An array of numbers holds neither, so it ends before that."""
    stop = text.find(":", start)
    if stop < 0:
        stop = len(text)
    elif (key_end := text.rfind('"', start, stop)) > 0:
        stop = max(text.rfind('"', start, key_end), start)
    for brace in "}{":
        if (found := text.find(brace, start, stop)) >= 0:
            stop = found
    return stop


def _is_one_array(text: str, start: int, end: int) -> bool:
    if text.find("[", start + 1, end) < 0:
        return text.find("]", start, end) == end - 1
    return text.count("[", start, end) == text.count("]", start, end)
