"""Reading the forms that a tensor takes in JSON."""

import math
from typing import Any

from probserve.errors import InvalidInput
from probserve.formats.json_document import ArrayText, plain
from probserve.settings import Limits
from probserve.tensors import Array, Shape, from_nested, is_size

_MEMBERS = {"shape", "data", "ref"}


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


def read_tensor(
    node: Any, field: str, limits: Limits, *, exact_integers: bool, rounds_integers: bool = True
) -> Array:
    """A number, a nested list, or {"shape", "data"}: as float64, or as int64 to keep it exact."""
    shape = None
    if isinstance(node, dict):
        if not node.keys() <= _MEMBERS or not isinstance(node.get("data"), list | ArrayText):
            forms = 'a number, a list, {"shape": [...], "data": [...]} or a ref'
            raise InvalidInput(f"{field} must be {forms}.", field=field)
        if node.get("shape") is not None:
            shape = read_shape(node["shape"], field, limits)
        node = node["data"]
    data = read_elements(node, field, limits, exact_integers, rounds_integers=rounds_integers)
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


def read_elements(
    node: Any,
    field: str,
    limits: Limits,
    exact_integers: bool,
    null_is_nan: bool = False,
    rounds_integers: bool = True,
) -> Array:
    if isinstance(node, ArrayText):
        limits.check_shape(node.shape, field)
        return node.read(field, exact_integers, null_is_nan, rounds_integers)
    array = from_nested(
        node,
        field,
        exact_integers=exact_integers,
        null_is_nan=null_is_nan,
        rounds_integers=rounds_integers,
    )
    limits.check_shape(array.shape, field)
    return array
