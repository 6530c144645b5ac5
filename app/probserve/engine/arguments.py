"""From the library's Python arguments to arrays and options."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from probserve.engine.operation import Operation
from probserve.engine.options import Options, read_options, unknown_field
from probserve.engine.plan import Job, Promoted, Signature, make_job
from probserve.errors import InvalidInput
from probserve.fields import INTEGER_DTYPES
from probserve.tensors import FLOAT64, Array, from_nested, is_on_card

_PROMOTED_AS: dict[type, Promoted] = {
    bool: bool,
    int: int,
    float: float,
    list: FLOAT64,
    tuple: FLOAT64,
}


def job_of(
    operation: Operation, tensors: Mapping[str, object], options: Mapping[str, object]
) -> Job:
    arrays, checked, signature = read_arguments(operation, tensors, options, leaves_on_card=True)
    return make_job(operation, arrays, checked, signature)


def read_arguments(
    operation: Operation,
    tensors: Mapping[str, Any],
    options: Mapping[str, object],
    *,
    leaves_on_card: bool = False,
) -> tuple[dict[str, Array], Options, Signature]:
    """The arguments of `make_job`. None means not given. An index always comes to the host."""
    arrays, checked, signature = {}, read_options(operation, options, _plain), []
    known = operation.tensors
    promoted: Promoted
    for name, value in tensors.items():
        if value is None:
            continue
        if name not in known:
            raise unknown_field(operation, name, known)
        if type(value) is np.ndarray and value.dtype.kind in "biuf":
            array, promoted = value, value.dtype
        else:
            is_index = name == operation.index
            stays = (
                leaves_on_card and not is_index and is_on_card(value) and value.dtype.kind in "biuf"
            )
            wants_integers = is_index or checked["dtype"] in INTEGER_DTYPES
            array = value if stays else to_array(value, name, wants_integers)
            promoted = _PROMOTED_AS.get(type(value), array.dtype)
        arrays[name] = array
        signature.append((name, array.shape, promoted))
    return arrays, checked, tuple(signature)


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
