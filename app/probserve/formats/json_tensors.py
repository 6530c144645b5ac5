"""Reading the forms that a tensor takes in JSON."""

import math
from typing import Any

import numpy as np

from probserve.errors import InvalidInput
from probserve.formats.json_arrays import read_array
from probserve.formats.json_document import PIECE, ArrayText, plain
from probserve.limits import Limits
from probserve.tensors import Array, Shape, from_nested, is_size

_MEMBERS = {"shape", "data", "ref"}


def read_ref(node: Any, field: str) -> object:
    """The id in {"ref": id}, or None. Generated clients add an empty or null shape and data."""
    if not isinstance(node, dict) or node.get("ref") is None:
        return None
    if any(_is_given(node[key]) or key not in _MEMBERS for key in node.keys() - {"ref"}):
        raise InvalidInput(f'With a ref, {field} must be just {{"ref": ...}}.', field=field)
    return node["ref"]


def _is_given(node: Any) -> bool:
    return (isinstance(node, ArrayText) and len(node) > PIECE) or plain(node) not in (None, [])


def length_if_long(node: Any) -> int:
    """The length of a flat list that would be slow to parse. 0 for any other, or a wrong shape."""
    data, shape = (node.get("data"), node.get("shape")) if isinstance(node, dict) else (node, None)
    if not (length := _long_length(data)):
        return 0
    sizes = plain(shape) or [length]
    is_as_declared = (
        isinstance(sizes, list) and all(map(is_size, sizes)) and math.prod(sizes) == length
    )
    return length if is_as_declared else 0


def _long_length(node: Any) -> int:
    is_long_list = isinstance(node, ArrayText) and node.is_flat and len(node) > PIECE
    return node.commas + 1 if is_long_list else 0


def read_tensor(node: Any, field: str, limits: Limits, *, exact_integers: bool) -> Array:
    """A number, a nested list, or {"shape", "data"}: as float64, or as int64 to keep it exact."""
    if not isinstance(node, dict):
        return _read_elements(node, field, limits, exact_integers)
    if not node.keys() <= _MEMBERS or not isinstance(node.get("data"), list | ArrayText):
        raise InvalidInput(
            f'{field} must be a number, a list, {{"shape": [...], "data": [...]}} or a ref.',
            field=field,
        )
    shape = None if node.get("shape") is None else read_shape(node["shape"], field, limits)
    if shape:
        return read_data(node["data"], shape, field, limits, exact_integers=exact_integers)
    data = _read_elements(node["data"], field, limits, exact_integers)
    # Generated clients send an empty shape for one that was never set.
    return _reshaped(data, (), field) if shape == () and data.size == 1 else data


def read_data(
    node: Any, shape: Shape, field: str, limits: Limits, *, exact_integers: bool
) -> Array:
    """The elements of a tensor whose shape was declared."""
    if (length := _long_length(node)) > 1 and length != math.prod(shape):
        raise _mismatch(shape, (length,), field)  # before the time that parsing takes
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


def _reshaped(data: Array, shape: Shape, field: str) -> Array:
    if data.size != math.prod(shape) or (data.ndim > 1 and data.shape != shape):
        raise _mismatch(shape, data.shape, field)
    return data.reshape(shape)


def _mismatch(declared: Shape, found: Shape, field: str) -> InvalidInput:
    return InvalidInput(
        f"{field} declares the shape {list(declared)}, but its data has {list(found)}.", field=field
    )


def _read_elements(node: Any, field: str, limits: Limits, exact_integers: bool) -> Array:
    if isinstance(node, ArrayText):
        array = read_array(node, field, limits, exact_integers)
    elif not exact_integers and _is_flat_floats(node):
        array = np.array(node, np.float64)
    else:
        array = from_nested(_to_python(node), field, exact_integers=exact_integers)
    limits.check_shape(array.shape, field)
    return array


def _is_flat_floats(node: Any) -> bool:
    return set(map(type, node if isinstance(node, list) else [node])) <= {float}


def _to_python(node: Any) -> Any:
    is_nested = isinstance(node, list) and not _is_flat_floats(node)
    return list(map(_to_python, node)) if is_nested else plain(node)
