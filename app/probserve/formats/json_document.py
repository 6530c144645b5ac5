"""Reading a JSON document while leaving its arrays as text, so no element becomes an object.

The extension finds the arrays, and the standard library parses the few keys and options around
them. Without the extension, it parses everything.
"""

import codecs
import json
import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from probserve.errors import InvalidInput, TooLarge, Unreadable, clipped, element_name
from probserve.tensors import COMPLAINTS, Array, Shape

try:
    from probserve import _native
except ImportError:
    _native = None  # type: ignore[assignment]

PIECE = 1 << 17  # the bytes that a thread reads at a time
_STAND_IN = b"NaN"  # for an array: the one value that the standard parser lets us supply


@dataclass(slots=True)
class ArrayText:
    """A possibly nested array, whose syntax is not yet checked."""

    document: memoryview
    found: "_native.JsonArray"
    shape: Shape  # if it proves regular
    threads: int

    @property
    def is_long(self) -> bool:
        return self.found.end - self.found.start > PIECE

    def read(self, field: str, exact_integers: bool, null_is_nan: bool) -> Array:
        values = np.empty(self.shape, np.int64 if exact_integers else np.float64)
        fault = self.found.read(self.document, values, exact_integers, null_is_nan, self.threads)
        if fault is None:
            return values
        kind, index, offset = fault
        if kind == "syntax":
            raise _broken(f"{field} has a stray or missing character", self.document, offset)
        complaint = f"{element_name(field, index)} {COMPLAINTS[kind]}."
        raise InvalidInput(complaint, field=field, index=index)


def reading_bytes(body: memoryview) -> int:
    """The most memory that reading a document and its arrays takes, the body aside."""
    arrays = [] if 0 in body[:4] else _arrays_in(body)  # UTF-16 and UTF-32 count as all outside
    outside = len(body) - sum(each.end - each.start for each in arrays)
    marks = (int(np.count_nonzero(np.asarray(body) == mark)) for mark in b",:[{")
    objects = min(outside // 4, 1 << 14) if _native else sum(marks)
    return len(body) + 8 * sum(each.size for each in arrays) + 10 * outside + 128 * objects


def read_object(body: bytes | memoryview, threads: int = 1) -> dict[str, Any]:
    if not body:
        raise Unreadable("The body is empty. It must be a JSON object.")
    text, encoding = memoryview(body), json.detect_encoding(bytes(body[:4]))
    try:
        if not encoding.startswith("utf-8"):
            text = memoryview(str(body, encoding).encode())
    except UnicodeError:
        raise Unreadable(f"The body is not {encoding.upper()} text.") from None
    text = text[len(codecs.BOM_UTF8) :] if encoding == "utf-8-sig" else text
    document = _parse(text, 0, len(text), _arrays_in(text), threads)
    if isinstance(document, ArrayText) and not document.is_long:
        plain(document)  # which may prove to be no JSON at all
    if not isinstance(document, dict):
        raise InvalidInput("The body must be a JSON object.")
    return document


def plain(value: Any) -> Any:
    """A value that is not a tensor, and so is short, with its array parsed."""
    if not isinstance(value, ArrayText):
        return value
    if value.is_long or value.found.size > 4096:
        raise TooLarge("The body has more than 4096 values that are not tensor data.")
    return _parse(value.document, value.found.start, value.found.end, [], 1)


def _arrays_in(text: memoryview) -> list["_native.JsonArray"]:
    try:
        return _native.find_json_arrays(text, PIECE) if _native else []
    except OverflowError as error:
        raise TooLarge(str(error)) from None
    except ValueError as error:
        raise Unreadable(str(error)) from None


def _parse(
    text: memoryview, start: int, end: int, arrays: list["_native.JsonArray"], threads: int
) -> Any:
    """That stretch of the text, in which `arrays` stay as they are."""
    between, unmet = [], iter(arrays)
    for each in arrays:
        between.append(text[start : each.start])
        start = each.end
    outline = _STAND_IN.join([*between, text[start:end]])

    def constant(word: str) -> float | ArrayText:
        found = next(unmet, None) if word == "NaN" else None
        shape = tuple(found.shape) if found else ()
        return ArrayText(text, found, shape, threads) if found and shape else float(word)

    try:
        return json.JSONDecoder(parse_constant=constant, **_HOOKS).decode(outline.decode())
    except json.JSONDecodeError as error:
        offset = end - len(error.doc[error.pos :].encode())
        for each in reversed(arrays):
            offset -= each.end - each.start - len(_STAND_IN) if offset < each.end else 0
        raise _broken(error.msg, text, offset) from None
    except UnicodeError:
        raise Unreadable("The body is not UTF-8 text.") from None
    except RecursionError:
        raise TooLarge("The body is nested too deeply.") from None


def _broken(cause: str, text: memoryview, offset: int) -> Unreadable:
    before = bytes(text[:offset])
    line, column = before.count(b"\n") + 1, offset - before.rfind(b"\n")
    return Unreadable(f"The body is not valid JSON: {cause} (line {line}, column {column}).")


def _number(text: str) -> float | Decimal:
    """A float, unless that might lose some of an integer's digits."""
    number = float(text)
    return Decimal(text) if 2**53 <= abs(number) < math.inf else number


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise InvalidInput(f"'{clipped(key)}' is given twice.", field=clipped(key))
        members[key] = value
    return members


_HOOKS: Any = {"object_pairs_hook": _unique, "parse_int": _number, "parse_float": _number}
