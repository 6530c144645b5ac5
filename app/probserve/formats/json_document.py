"""Reading a JSON document while leaving its arrays as text, so no element becomes an object.

The extension finds the arrays, and the standard library parses the few keys and options around
them. Without the extension, it parses everything.
"""

import json
import math
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from probserve.errors import InvalidInput, TooLarge, Unreadable, clipped, element_name
from probserve.tensors import COMPLAINTS, EXACT_BELOW, Array, Shape, rounded_integer

try:
    from probserve import _native
except ImportError:
    _native = None  # type: ignore[assignment]

PIECE = 1 << 17  # the bytes that a thread reads at a time
_STAND_IN = b"NaN"  # for an array: the one value that the standard parser lets us supply
_UNDERFLOWED = Decimal("1e-400")  # for any such number, whose exponent `Decimal` might refuse


@dataclass(slots=True)
class ArrayText:
    """A possibly nested array, whose syntax is not yet checked."""

    document: memoryview
    found: "_native.JsonArray"
    shape: Shape  # if it proves regular
    threads: int
    allowance: list[int]  # of values that `plain` may still make, shared by the whole document

    @property
    def is_long(self) -> bool:
        return self.found.end - self.found.start > PIECE

    def read(
        self,
        field: str,
        exact_integers: bool,
        null_is_nan: bool = False,
        rounds_integers: bool = True,
    ) -> Array:
        values = np.empty(self.shape, np.int64 if exact_integers else np.float64)
        fault = self.found.read(
            self.document, values, exact_integers, null_is_nan, rounds_integers, self.threads
        )
        if fault is None:
            return values
        kind, index, offset = fault
        if kind == "syntax":
            raise _broken(f"{field} has a stray or missing character", self.document, offset)
        if kind == "rounded":
            raise rounded_integer(field, index)
        name = element_name(field, index)
        raise InvalidInput(f"{name} {COMPLAINTS[kind]}.", field=field, index=index)


def reading_bytes(body: memoryview) -> int:
    """The most memory that reading a document and its arrays takes, the body aside."""
    if len(body) <= 2048 and _native:  # too little to be worth a look
        return 16 * len(body)
    arrays = [] if 0 in body[:4] else _arrays_in(body)  # UTF-16 and UTF-32 count as all outside
    outside = len(body) - sum(each.end - each.start for each in arrays)
    marks = (int(np.count_nonzero(np.asarray(body) == mark)) for mark in b",:[{")
    objects = min(outside // 4, 1 << 14) if _native else sum(marks)
    copies = 3 if outside > PIECE and np.max(body[3:]) < 128 else 10  # one wide letter widens all
    return len(body) + 8 * sum(each.size for each in arrays) + copies * outside + 128 * objects


def read_object(body: bytes | memoryview, threads: int = 1) -> dict[str, Any]:
    if not body:
        raise Unreadable("The body is empty. It must be a JSON object.")
    text, encoding = memoryview(body), json.detect_encoding(bytes(body[:4]))
    try:
        if encoding != "utf-8":
            text = text[3:] if encoding == "utf-8-sig" else memoryview(str(body, encoding).encode())
    except UnicodeError:
        raise Unreadable(f"The body is not {encoding.upper()} text.") from None
    arrays, between, nodes, start, allowance = _arrays_in(text), [], [], 0, [4096]
    for each in arrays:
        between.append(text[start : each.start])
        start, shape = each.end, tuple(each.shape)
        nodes.append(ArrayText(text, each, shape, threads, allowance) if shape else math.nan)
    outline, unmet = _STAND_IN.join([*between, text[start:]]), iter(nodes)
    decoder = _decoder(
        parse_constant=lambda word: next(unmet, math.nan) if word == "NaN" else float(word)
    )
    document = _parse(decoder, outline, text, len(text), arrays)
    if not isinstance(document, dict):
        if isinstance(document, ArrayText) and document.found.end < 4096:
            plain(document)  # which may prove to be no JSON at all
        raise InvalidInput("The body must be a JSON object.")
    return document


def plain(value: Any) -> Any:
    """A value that is not a tensor, and so is short, with its array parsed."""
    if type(value) is not ArrayText:
        return value
    start, end = value.found.start, value.found.end
    value.allowance[0] -= max(value.found.size, (end - start) // 32)
    if value.allowance[0] < 0:
        raise TooLarge("The body has more than 4096 values that are not tensor data.")
    return _parse(_PLAIN, value.document[start:end], value.document, end, [])


def _arrays_in(text: memoryview) -> list["_native.JsonArray"]:
    try:
        return _native.find_json_arrays(text, PIECE) if _native else []
    except OverflowError as error:
        raise TooLarge(str(error)) from None
    except ValueError as error:
        raise _broken("a list is not properly closed", text, int(str(error))) from None


def _parse(
    decoder: json.JSONDecoder, part: Any, text: memoryview, end: int, arrays: list[Any]
) -> Any:
    """`part` is the text up to `end`, from any start and with stand-ins for `arrays`."""
    try:
        return decoder.decode(str(part, "utf-8"))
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


def _integer(text: str) -> float | int:
    """A float, which keeps the sign of -0, unless that might lose digits."""
    number = float(text)
    if abs(number) < EXACT_BELOW:
        return number
    # `int` refuses thousands of digits, so any integer that overflows stands for the others.
    return int(text if math.isfinite(number) else text[:400])


def _real(text: str) -> float | Decimal:
    """A float, unless that is a whole number which the text might not be."""
    number = float(text)
    if not number.is_integer() or (len(text) < 16 and 0 < abs(number) < EXACT_BELOW):
        return number
    if number:
        return number if Decimal(text) == number else Decimal(text)
    has_underflowed = text.lower().partition("e")[0].strip("-0.")
    return _UNDERFLOWED.copy_sign(Decimal(number)) if has_underflowed else number


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InvalidInput(f"'{clipped(key)}' is given twice.", field=clipped(key))
    return members


_decoder = partial(
    json.JSONDecoder, object_pairs_hook=_unique, parse_int=_integer, parse_float=_real
)
_PLAIN = _decoder()
