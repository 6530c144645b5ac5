"""From the library's Python arguments to a plan."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from probserve.catalog.operations import Operation
from probserve.engine.options import check_names, read_options
from probserve.engine.plan import Plan, make_plan
from probserve.errors import InvalidInput
from probserve.tensors import Array, Dtype, from_nested

_FLOAT64 = np.dtype(np.float64)


def plan_call(
    operation: Operation, tensors: Mapping[str, object], options: Mapping[str, object]
) -> Plan:
    check_names(operation, tensors, operation.tensors)
    checked = read_options(operation, {name: _plain(name, v) for name, v in options.items()})
    wants_integers = checked.dtype is not None and np.dtype(checked.dtype).kind != "f"
    given = {name: value for name, value in tensors.items() if value is not None}
    arrays = {name: _to_array(value, name, wants_integers) for name, value in given.items()}
    promoted_as = {name: _promoted_as(value, arrays[name]) for name, value in given.items()}
    return make_plan(operation, arrays, checked, promoted_as)


def _plain(name: str, value: Any) -> object:
    """An option as JSON would have it."""
    if isinstance(value, np.bool_):
        return bool(value)
    if name == "wrt" and isinstance(value, str):
        return [value]
    if name == "dtype" and isinstance(value, type | np.dtype):
        return np.dtype(value).name
    return value


def _promoted_as(value: Any, array: Array) -> Dtype | float:
    if type(value) in (bool, int, float):
        return type(value)()  # type: ignore[no-any-return]  # weak, whatever its size
    return _FLOAT64 if type(value) in (list, tuple) else array.dtype


def _to_array(value: Any, field: str, wants_integers: bool) -> Array:
    is_python = type(value) in (list, tuple, int)
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        return from_nested(value, field, exact_integers=wants_integers)
    # NumPy makes floats of large integers that share a list with a float.
    if array.dtype.kind in "OU" or (is_python and wants_integers and array.dtype.kind == "f"):
        nested = value if is_python else array.tolist()
        return from_nested(nested, field, exact_integers=wants_integers)
    if array.dtype.kind not in "biuf":
        raise InvalidInput(f"{field} must hold real numbers, not {array.dtype}.", field=field)
    if type(value).__module__.startswith("numpy.ma") and np.ma.is_masked(value):
        return np.where(value.mask, np.nan, array)
    return array
