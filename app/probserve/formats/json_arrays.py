"""From the text of a JSON array of numbers to a NumPy array.

A long one goes piece by piece: simdjson holds the GIL, and takes many times its input in memory.
"""

import math
import re
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import simdjson

from probserve.errors import InvalidInput, Unreadable, element_name
from probserve.formats.json_document import (
    EXACT_IN_FLOAT64,
    PIECE,
    ArrayText,
    count_of,
    parse_slowly,
)
from probserve.limits import Limits
from probserve.tensors import Array, Shape, bad_element, from_nested

_EMPTY = re.compile(r"\[[ \t\r\n]*\]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b"[],"))
_INTEGER_MINUS_ZERO = re.compile(rb"-0(?<![eE]-0)(?![.0-9eE])")
_RAGGED = "differs in length or depth from the first of its neighbours: the list is ragged"
_LONGEST_KEPT = 2 * PIECE


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.parser = simdjson.Parser()


_thread = _PerThread()


def read_array(node: ArrayText, field: str, limits: Limits, exact_integers: bool) -> Array:
    """Reads the array as float64, or as int64 to keep it exact."""
    limits.check_rank(node.rank, field)
    if len(node) > PIECE:
        return _read_long(node, field, limits, exact_integers)
    source = node.text.encode()
    values = _parse_quickly(source, exact_integers)
    if values is not None:
        if node.is_flat:
            return values
        shape = _regular_shape(_structure(source), node.rank)
        if shape and math.prod(shape) == values.size:
            return values.reshape(shape)
    nested = parse_slowly(source)
    return from_nested(nested, field, exact_integers=exact_integers)


def _read_long(node: ArrayText, field: str, limits: Limits, exact: bool) -> Array:
    count = node.commas + 1
    limits.check_shape((count,), field)
    shape = (count,) if node.is_flat else _long_shape(node, field, limits)
    values, filled, depth = np.empty(count, np.int64 if exact else np.float64), 0, 0
    for piece in _pieces(node):
        opened = b"[" * depth
        for bracket, step in (("[", 1), ("]", -1)):
            depth += step * count_of(piece, bracket)
        source = b"".join((opened, piece, b"]" * depth))
        part = _parse_quickly(source, exact)
        if part is None:
            part = _parse_piece_slowly(source, exact, field, shape, filled)
        values[filled : filled + part.size] = part
        filled += part.size
    if filled == count:
        return values.reshape(shape)
    # Brackets and commas cannot tell [] from [1], or [1,] from [1,2].
    empty = _EMPTY.search(node.document, node.start, node.end)
    if not empty or shape[-1] > 1:
        raise Unreadable(f"The body is not valid JSON: {field} has a comma with no value.")
    if filled:
        position = node.document.count(",", node.start, empty.start())
        raise bad_element(field, shape[:-1], position, _RAGGED)
    return np.empty((*shape[:-1], 0), values.dtype)


def _pieces(node: ArrayText) -> Iterator[bytes]:
    """The array's text, cut at commas, which are left out."""
    start = node.start
    while (comma := node.document.find(",", start + PIECE, node.end)) >= 0:
        yield node.document[start:comma].encode()
        start = comma + 1
    yield node.document[start : node.end].encode()


def _parse_quickly(source: bytes, exact_integers: bool) -> Array | None:
    """The elements as a flat array. None if the slow parser must read them, or explain a fault."""
    has_words = b"N" in source or b"I" in source
    try:
        if exact_integers:
            return _parse_integers(source)
        values = _parse_floats(_without_words(source) if has_words else source)
        if has_words:
            _restore_words(values, source)
    except (ValueError, TypeError, RuntimeError, OverflowError, IndexError):
        return None
    return values


def _parse_integers(source: bytes) -> Array:
    try:
        return _simdjson(source, np.int64)
    except TypeError:  # some are written like 1.0
        floats = _simdjson(source, np.float64)
        if np.abs(floats).max(initial=0) < EXACT_IN_FLOAT64 and (floats == np.floor(floats)).all():
            return floats.astype(np.int64)
        raise


def _parse_floats(source: bytes) -> Array:
    values = _simdjson(source, np.float64)
    if b"-" in source and np.count_nonzero(values) < values.size:
        signed, count = _INTEGER_MINUS_ZERO.subn(b"-0.0", source)  # simdjson reads -0 as 0
        if count:
            return _simdjson(signed, np.float64)
    return values


def _simdjson(source: bytes, dtype: type[np.float64 | np.int64]) -> Array:
    # A parser keeps its buffers, which spares their page faults, but must not keep vast ones.
    parser: Any = _thread.parser if len(source) <= _LONGEST_KEPT else simdjson.Parser()
    kind = "d" if dtype is np.float64 else "i"
    return np.frombuffer(parser.parse(source).as_buffer(of_type=kind), dtype)


def _without_words(source: bytes) -> bytes:
    """Replaces NaN and the infinities by " 1 ". The spaces keep it apart from any digits."""
    for word in (b"-Infinity", b"Infinity", b"NaN"):
        if word[-1:] in source:
            source = source.replace(b'"%s"' % word, b" 1 ") if b'"' in source else source
            source = source.replace(word, b" 1 ") if word[-1:] in source else source
    return source


def _restore_words(values: Array, source: bytes) -> None:
    """Puts NaN and the infinities back. An element's position is the commas before it."""
    letters = np.frombuffer(source, np.uint8)
    commas = np.flatnonzero(letters == ord(","))
    values[np.searchsorted(commas, np.flatnonzero(letters == ord("a")))] = np.nan
    infinities = np.flatnonzero(letters == ord("I"))
    is_negative = letters[infinities - 1] == ord("-")
    values[np.searchsorted(commas, infinities)] = np.where(is_negative, -np.inf, np.inf)


def _parse_piece_slowly(source: bytes, exact: bool, field: str, shape: Shape, first: int) -> Array:
    """`first` is the position of the piece's first element in the whole."""
    elements = parse_slowly(source)
    for _ in shape[1:]:
        elements = [x for item in elements for x in (item if isinstance(item, list) else [item])]
    try:
        return from_nested(elements, field, exact_integers=exact).ravel()
    except InvalidInput as error:
        index = error.index or [0]
        complaint = error.detail.removeprefix(element_name(field, index)).strip(" .")
        raise bad_element(field, shape, first + index[0], complaint) from None


def _structure(source: bytes) -> bytes:
    """The brackets and commas."""
    return source.translate(None, _NOT_STRUCTURE)


def _structure_of(shape: Shape) -> bytes:
    structure = b""
    for size in reversed(shape):
        structure = b"".join((b"[", (structure + b",") * (size - 1), structure, b"]"))
    return structure


def _inner_shape(structure: bytes, rank: int) -> tuple[Shape, int]:
    """The first element's shape, from the first list at each depth, and its structure's length."""
    shape: Shape = ()
    length = 0
    for depth in range(1, rank):
        first_length = structure.find(b"]" * depth) + depth - (rank - depth)
        size = max((first_length - 1) // (length + 1), 1)
        shape, length = (size, *shape), size * (length + 1) + 1
    return shape, length


def _regular_shape(structure: bytes, rank: int) -> Shape | None:
    inner, length = _inner_shape(structure, rank)
    shape = ((len(structure) - 1) // (length + 1), *inner)
    return shape if shape[0] and structure == _structure_of(shape) else None


def _long_shape(node: ArrayText, field: str, limits: Limits) -> Shape:
    structure = b",".join(map(_structure, _pieces(node)))
    if shape := _regular_shape(structure, node.rank):
        return shape
    if b"]" * (limits.max_rank + 1) in structure:
        limits.check_rank(limits.max_rank + 1, field)
    inner, length = _inner_shape(structure, node.rank)
    longer = (len(structure) // (length + 1) + 1, *inner)
    expected = _structure_of(longer)
    differs = np.frombuffer(structure, np.uint8) != np.frombuffer(
        expected, np.uint8, len(structure)
    )
    at = int(differs.argmax())
    depth = structure.count(b"[", 0, at) - structure.count(b"]", 0, at)
    axes = depth if ord("[") in (structure[at], expected[at]) else depth - 1
    if axes < 1:
        raise Unreadable(f"The body is not valid JSON: the brackets of {field} do not pair up.")
    position = structure.count(b",", 0, at) // math.prod(longer[axes:])
    raise bad_element(field, longer[:axes], position, _RAGGED)
