"""From the library's Python arguments to a plan."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from probserve.backends.protocol import FLOAT64
from probserve.catalog.operations import Operation
from probserve.engine.options import Options, check_names, read_options
from probserve.engine.plan import Plan, make_plan
from probserve.errors import InvalidInput
from probserve.tensors import Array, Dtype, from_nested, is_on_card


class Arguments(NamedTuple):
    arrays: dict[str, Array]
    options: Options
    promoted_as: dict[str, Dtype | float]


def plan_call(
    operation: Operation, tensors: Mapping[str, object], options: Mapping[str, object]
) -> Plan:
    return make_plan(operation, *read_arguments(operation, tensors, options, leaves_on_card=True))


def read_arguments(
    operation: Operation,
    tensors: Mapping[str, Any],
    options: Mapping[str, object],
    *,
    leaves_on_card: bool = False,
) -> Arguments:
    """None means not given. A group index comes to the host in any case, to be sorted."""
    tensors = {name: value for name, value in tensors.items() if value is not None}
    check_names(operation, tensors, operation.tensors)
    given = {name: _plain(name, value) for name, value in options.items() if value is not None}
    checked = read_options(operation, given)
    wants_integers = checked.dtype is not None and np.dtype(checked.dtype).kind != "f"
    arguments = Arguments({}, checked, {})
    for name, value in tensors.items():
        if type(value) is np.ndarray and value.dtype.kind in "biuf":
            arguments.arrays[name], arguments.promoted_as[name] = value, value.dtype
            continue
        is_index = operation.tensors[name].is_index
        if leaves_on_card and not is_index and is_on_card(value) and value.dtype.kind in "biuf":
            array = value
        else:
            array = to_array(value, name, wants_integers or is_index)
        arguments.arrays[name], arguments.promoted_as[name] = array, _promoted_as(value, array)
    return arguments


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
    return FLOAT64 if type(value) in (list, tuple) else array.dtype


def to_array(value: Any, field: str, wants_integers: bool) -> Array:
    if is_on_card(value):
        return to_array(value.get(), field, wants_integers)
    if type(value).__module__.startswith("torch"):
        return to_array(_from_torch(value, field), field, wants_integers)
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


def _from_torch(tensor: Any, field: str) -> Array:
    try:
        array: Array = tensor.numpy(force=True)
    except (AttributeError, TypeError, RuntimeError):
        raise InvalidInput(
            f"{field} must be a dense tensor that NumPy can hold.", field=field
        ) from None
    return array
