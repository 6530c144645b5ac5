"""From the library's Python arguments to arrays and options."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from probserve.engine.operation import Operation
from probserve.engine.options import Options, checked_option, unknown_field
from probserve.engine.plan import Job, Promoted, Signature, make_job
from probserve.errors import InvalidInput
from probserve.fields import INTEGER_DTYPES
from probserve.tensors import FLOAT64, Array, Shape, from_nested, is_on_card

_PROMOTED_AS: dict[type, Promoted] = {bool: bool, int: int, float: float}
_PROMOTED_AS |= {list: FLOAT64, tuple: FLOAT64}


def job_of(operation: Operation, arguments: Mapping[str, object]) -> Job:
    arrays, options, signature = read_arguments(operation, arguments, leaves_on_card=True)
    return make_job(operation, arrays, options, signature)


def read_arguments(
    operation: Operation, arguments: Mapping[str, Any], *, leaves_on_card: bool = False
) -> tuple[dict[str, Array], Options, Signature]:
    """The arguments of `make_job`. None means not given. An index always comes to the host."""
    options, tensors, known = operation.default_options.copy(), {}, operation.tensors
    for name, value in arguments.items():
        if value is None:
            continue
        if name in known:
            tensors[name] = value
        elif name not in options:
            raise unknown_field(operation, name, known)
        elif value is not options[name]:
            options[name] = checked_option(operation, name, _plain(name, value))

    signature: list[tuple[str, Shape, Promoted]] = []
    for name, value in tensors.items():
        if type(value) is np.ndarray and value.dtype.kind in "biuf":
            signature.append((name, value.shape, value.dtype))
            continue
        is_index = name == operation.index
        if is_index or not (leaves_on_card and is_on_card(value) and value.dtype.kind in "biuf"):
            tensors[name] = to_array(value, name, is_index or options["dtype"] in INTEGER_DTYPES)
        array = tensors[name]
        signature.append((name, array.shape, _PROMOTED_AS.get(type(value), array.dtype)))
    return tensors, options, tuple(signature)


def _plain(name: str, value: Any) -> object:
    """An option as JSON would have it."""
    if isinstance(value, np.bool_):
        return bool(value)
    if name == "wrt" and isinstance(value, str):
        return [value]
    if name == "dtype" and isinstance(value, type | np.dtype):
        return np.dtype(value).name
    return value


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
