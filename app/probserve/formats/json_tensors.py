"""The forms that a tensor takes in JSON, read and written."""

import math
from typing import Any

import numpy as np
import orjson

from probserve.errors import InvalidInput
from probserve.formats.json_document import ArrayText, plain
from probserve.settings import Limits
from probserve.tensors import NON_FINITE, Array, Shape, from_nested, is_size

_MEMBERS = {"shape", "data", "ref"}
_ELEMENTS_A_PIECE = 1 << 14
_GAP = b"\0"  # which JSON never holds unescaped
_WORDS = np.array([b'"%s"' % word.encode() for word in NON_FINITE], object)


def read_ref(node: Any, field: str) -> object:
    """The id in {"ref": id}, or None. Generated clients add an empty or null shape and data."""
    if not isinstance(node, dict) or node.get("ref") is None:
        return None
    is_long = isinstance(data := node.get("data"), ArrayText) and data.is_long
    others = (plain(node[key]) for key in node.keys() - {"ref"})
    if is_long or not node.keys() <= _MEMBERS or any(each not in (None, []) for each in others):
        raise InvalidInput(f'With a ref, {field} must be just {{"ref": ...}}.', field=field)
    return node["ref"]


def length_if_long(node: Any, field: str, limits: Limits) -> int:
    """The length of a flat list that would be slow to parse. 0 for any other, or a wrong shape."""
    data, shape = (node.get("data"), node.get("shape")) if isinstance(node, dict) else (node, None)
    if not (isinstance(data, ArrayText) and len(data.shape) == 1 and data.is_long):
        return 0
    declared = read_shape(shape, field, limits) if plain(shape) else data.shape
    return data.shape[0] if math.prod(declared) == data.shape[0] else 0


def read_tensor(node: Any, field: str, limits: Limits, **rules: bool) -> Array:
    """A number, a nested list, or {"shape", "data"}: as float64, or as int64 to keep it exact."""
    shape = None
    if isinstance(node, dict):
        if not node.keys() <= _MEMBERS or not isinstance(node.get("data"), list | ArrayText):
            forms = 'a number, a list, {"shape": [...], "data": [...]} or a ref'
            raise InvalidInput(f"{field} must be {forms}.", field=field)
        if node.get("shape") is not None:
            shape = read_shape(node["shape"], field, limits)
        node = node["data"]
    data = read_elements(node, field, limits, **rules)
    # Generated clients send an empty shape for one that was never set.
    return reshaped(data, shape, field) if shape or (shape == () and data.size == 1) else data


def read_shape(node: Any, field: str, limits: Limits) -> Shape:
    sizes = plain(node)
    if not isinstance(sizes, list) or not all(map(is_size, sizes)):
        raise InvalidInput(
            f"The shape of {field} must be a list of whole numbers, none negative.", field=field
        )
    shape = tuple(map(int, sizes))
    limits.check_shape(shape, field)
    return shape


def reshaped(data: Array, shape: Shape, field: str) -> Array:
    if data.size != math.prod(shape) or (data.ndim > 1 and data.shape != shape):
        complaint = f"declares the shape {list(shape)}, but its data has {list(data.shape)}"
        raise InvalidInput(f"{field} {complaint}.", field=field)
    return data.reshape(shape)


def read_elements(node: Any, field: str, limits: Limits, **rules: bool) -> Array:
    """`rules` are the keywords of `from_nested`, which the extension follows too."""
    if isinstance(node, ArrayText):
        limits.check_shape(node.shape, field)
        return node.read(field, **rules)
    array = from_nested(node, field, **rules)
    limits.check_shape(array.shape, field)
    return array


def write_document(document: object) -> list[bytes]:
    """The text, in parts. Each array becomes a flat list, a piece at a time to free the GIL."""
    long_arrays: list[Array] = []

    def write_array(array: Array) -> orjson.Fragment:
        if array.size <= _ELEMENTS_A_PIECE:
            return orjson.Fragment(_list_of(array.ravel()))
        long_arrays.append(array.ravel())
        return orjson.Fragment(b"[%s]" % _GAP)

    first, *rest = orjson.dumps(document, default=write_array).split(_GAP)
    parts = [first]
    for flat, text_after in zip(long_arrays, rest, strict=True):
        for start in range(0, flat.size, _ELEMENTS_A_PIECE):
            text = memoryview(_list_of(flat[start : start + _ELEMENTS_A_PIECE]))
            parts.append((b"," if start else b"") + text[1:-1])
        parts.append(text_after)
    return parts


def _list_of(flat: Array) -> bytes:
    """Floats are written as doubles, so a reader of either width gets exactly the value."""
    flat = flat.astype(np.float64, copy=False) if flat.dtype.kind == "f" else flat
    text = orjson.dumps(flat, option=orjson.OPT_SERIALIZE_NUMPY)
    if ord("n") not in text:
        return text
    # orjson writes null for what is not finite. Single letters are found far faster than a word.
    text = text.replace(b"l", b"").replace(b"u", b"")
    special = flat[~np.isfinite(flat)]
    kinds = (special > 0) + 2 * (special < 0)
    if (kinds == kinds[0]).all():
        return text.replace(b"n", _WORDS[kinds[0]])
    return text.replace(b"n", b"%s") % tuple(_WORDS[kinds])
