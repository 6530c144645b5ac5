"""Tensors in JSON, in and out."""

import math
import re
from decimal import Decimal
from typing import Any

import numpy as np
import orjson
import simdjson

from probserve.errors import InvalidInput
from probserve.formats.json_document import ArrayText, plain
from probserve.limits import Limits
from probserve.tensors import NON_FINITE, Array, Shape, from_nested

_OPENING = re.compile(r"[\[ \t\r\n]*")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b"[],"))
_INTEGER_MINUS_ZERO = re.compile(rb"-0(?<![eE]-0)(?![.0-9eE])")
_EXACT_IN_FLOAT64 = 2**53


def read_tensor(node: Any, field: str, limits: Limits, *, exact_integers: bool) -> Array:
    """A number, a nested list, or {"shape", "data"}: as float64, or as int64 to keep it exact."""
    if not isinstance(node, dict):
        return _read_elements(node, field, limits, exact_integers)
    if not node.keys() <= {"shape", "data"} or not isinstance(node.get("data"), list | ArrayText):
        raise InvalidInput(
            f'{field} must be a number, a list, or {{"shape": [...], "data": [...]}}.', field=field
        )
    shape = None if node.get("shape") is None else read_shape(node["shape"], field, limits)
    data = _read_elements(node["data"], field, limits, exact_integers)
    # Generated clients send an empty shape for one that was never set.
    if shape is None or (shape == () and data.size != 1):
        return data
    return _reshaped(data, shape, field)


def read_data(
    node: Any, shape: Shape, field: str, limits: Limits, *, exact_integers: bool
) -> Array:
    """The elements of a tensor whose shape was declared."""
    return _reshaped(_read_elements(node, field, limits, exact_integers), shape, field)


def read_shape(node: Any, field: str, limits: Limits) -> Shape:
    sizes = plain(node)
    if not isinstance(sizes, list) or not all(map(is_size, sizes)):
        raise InvalidInput(
            f"The shape of {field} must be a list of whole numbers, none negative.", field=field
        )
    shape = tuple(map(int, sizes))
    limits.check_shape(shape, field)
    return shape


def is_size(number: object) -> bool:
    return isinstance(number, Decimal) and 0 <= number < 10**30 and number == int(number)


def _reshaped(data: Array, shape: Shape, field: str) -> Array:
    if data.size != math.prod(shape) or (data.ndim > 1 and data.shape != shape):
        raise InvalidInput(
            f"{field} declares the shape {list(shape)}, but its data has {list(data.shape)}.",
            field=field,
        )
    return data.reshape(shape)


def _read_elements(node: Any, field: str, limits: Limits, exact_integers: bool) -> Array:
    array = None
    if isinstance(node, ArrayText):
        opening = _OPENING.match(node.text)
        rank = opening.group().count("[") if opening else 0
        limits.check_rank(rank, field)
        if len(node.text) > 2 * limits.max_elements:
            limits.check_shape((node.text.count(",") + 1,), field)
        array = _parse_regular(node.text, rank, exact_integers)
    if array is None:
        array = from_nested(_to_python(node, exact_integers), field, exact_integers=exact_integers)
    limits.check_shape(array.shape, field)
    return array


def _to_python(node: Any, exact: bool) -> Any:
    if isinstance(node, list):
        return [_to_python(item, exact) for item in node]
    return node.to_python(exact=exact) if isinstance(node, ArrayText) else node


def _parse_regular(text: str, rank: int, exact_integers: bool) -> Array | None:
    """The fast path. None leaves the array to the slow one, which also explains any fault."""
    if not text.isascii():
        return None
    source = text.encode()
    has_words = b"N" in source or b"I" in source
    try:
        values = _parse_numbers(_without_words(source) if has_words else source, exact_integers)
    except (ValueError, TypeError, RuntimeError, OverflowError):
        return None
    shape = (values.size,) if rank == 1 and source.find(b"[", 1) < 0 else _shape(source, rank)
    if shape is None or math.prod(shape) != values.size or (has_words and exact_integers):
        return None
    if has_words:
        _restore_words(values, source)
    return values.reshape(shape)


def _parse_numbers(source: bytes, exact_integers: bool) -> Array:
    """Flat, whatever the nesting."""
    values = _simdjson(source, np.float64)
    if exact_integers:
        is_exact = np.abs(values).max(initial=0) < _EXACT_IN_FLOAT64
        return values if is_exact else _simdjson(source, np.int64)
    if b"-" in source and not values.all():  # simdjson reads -0 as the integer 0
        signed, count = _INTEGER_MINUS_ZERO.subn(b"-0.0", source)
        if count:
            return _simdjson(signed, np.float64)
    return values


def _simdjson(source: bytes, dtype: type[np.float64 | np.int64]) -> Array:
    document: Any = simdjson.Parser().parse(source)
    return np.frombuffer(document.as_buffer(of_type="d" if dtype is np.float64 else "i"), dtype)


def _shape(source: bytes, rank: int) -> Shape | None:
    """Reads it off the first element at each depth, then checks that all others agree."""
    structure = source.translate(None, _NOT_STRUCTURE)
    shape: Shape = ()
    expected = b""
    for depth in range(rank):
        first_length = structure.find(b"]" * (depth + 1)) + depth + 1 - (rank - depth - 1)
        size = (first_length - 1) // (len(expected) + 1)
        if size < 1:
            return None
        shape, expected = (size, *shape), b"[" + (expected + b",") * (size - 1) + expected + b"]"
    return shape if structure == expected else None


def _without_words(source: bytes) -> bytes:
    """The spaces keep a word from joining the characters around it into a valid number."""
    for word in (b"-Infinity", b"Infinity", b"NaN"):
        if word[-1:] in source:
            source = source.replace(b'"%s"' % word, b" 1 ") if b'"' in source else source
            source = source.replace(word, b" 1 ") if word[-1:] in source else source
    return source


def _restore_words(values: Array, source: bytes) -> None:
    """An element's position is the number of commas before it."""
    letters = np.frombuffer(source, np.uint8)
    commas = np.flatnonzero(letters == ord(","))
    values[np.searchsorted(commas, np.flatnonzero(letters == ord("a")))] = np.nan
    infinities = np.flatnonzero(letters == ord("I"))
    is_negative = letters[infinities - 1] == ord("-")
    values[np.searchsorted(commas, infinities)] = np.where(is_negative, -np.inf, np.inf)


def write_data(array: Array) -> orjson.Fragment:
    """Floats are written as doubles, so a reader of either width gets exactly the value."""
    flat = (
        array.astype(np.float64, copy=False).ravel() if array.dtype.kind == "f" else array.ravel()
    )
    text = orjson.dumps(flat, option=orjson.OPT_SERIALIZE_NUMPY)
    if b"n" not in text:
        return orjson.Fragment(text)
    # orjson writes null for each value that is not finite.
    words = [b'"%s"' % word.encode() for word in NON_FINITE]
    special = flat[~np.isfinite(flat)]
    kinds = (special > 0) + 2 * (special < 0)
    if (kinds == kinds[0]).all():
        return orjson.Fragment(text.replace(b"null", words[kinds[0]]))
    return orjson.Fragment(text.replace(b"null", b"%s") % tuple(np.array(words, object)[kinds]))


def write_tensor(array: Array) -> dict[str, object]:
    return {"shape": array.shape, "data": write_data(array)}
