"""Arrays as callers hold them, read into NumPy. No library is imported to recognise its own."""

import contextlib
import math
import sys
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from probserve import machine
from probserve.errors import InvalidInput, TooLarge, clipped
from probserve.tensors import (
    BFLOAT16,
    EXACT_BELOW,
    NUMPY_MAX_RANK,
    SEQUENCES,
    Array,
    from_nested,
    is_on_card,
    is_rounded_integer,
    rounded_integer,
    widened,
)

_BFLOAT16_NAN = np.array((0x7FC0,), BFLOAT16)
_SCALARS = (float, int, np.number)
_SPARSE = ("scipy.sparse", "spmatrix", "sparray")
_REMEDIES = {  # by the kind of dtype
    "c": "Take its real part or its absolute value",
    "m": "Divide it by a unit, such as np.timedelta64(1, 's')",
    "M": "Subtract a start, and divide by a unit such as np.timedelta64(1, 's')",
    "V": "Choose one field, or convert it with astype('float32')",
}
_USUAL_REMEDY = "Make it a list or an array of numbers. For labels, use pandas.factorize"


class PandasLabels(NamedTuple):
    """The indexes of a pandas Series or frame, or of each of a list of them."""

    members: list[list[Any]]
    is_list: bool


class Kept:
    """What `Client.keep` returns. It stands for its array anywhere, in the library too.

    It holds a copy, so that a server which has forgotten it gets the same values again. A list
    becomes float64, or int64 if only that holds it.
    """

    def __init__(self, values: Any) -> None:
        array = read_array(values, "array")
        is_list = isinstance(values, list | tuple)
        self._labels = labels_of(values)
        self._rounded = _rounded_index(values, array) if has_no_dtype(values) else None
        self._array = widened(array).astype(float, "C") if is_list else array.copy("C")
        if self._rounded is not None:
            with contextlib.suppress(InvalidInput):
                self._array = read_array(values, "array", wants_integers=True).copy("C")
        self._array.flags.writeable = False
        self.ref: str | None = None  # the server's id for it, after its first use

    def __repr__(self) -> str:
        dtype = "bfloat16" if self._array.dtype == BFLOAT16 else self._array.dtype
        return f"<Kept {dtype} {list(self._array.shape)}>"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(widened(with_nans(self._array)), dtype, copy=copy)


def is_instance(value: object, module: str, *classes: str) -> bool:
    """A value can be of a module's class only if the caller has imported that module."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, c, ()) for c in classes))


def labels_of(value: Any) -> PandasLabels | None:
    if isinstance(value, Kept):
        return value._labels
    is_list = isinstance(value, list | tuple)
    members = value if is_list else [value]
    if not (members and hasattr(members[0], "axes")):
        return None
    for kind in ("Series", "DataFrame"):
        if all(is_instance(each, "pandas", kind) for each in members):
            return PandasLabels([each.axes for each in members], is_list)
    return None


def has_no_dtype(value: Any) -> bool:
    """Whether it holds Python's objects, and so counts as float64 whatever they are."""
    if isinstance(value, Kept):
        return value._rounded is not None
    dtype = getattr(value, "dtype", None)
    return isinstance(value, list | tuple) or (isinstance(dtype, np.dtype) and dtype.kind == "O")


def refuse_rounded(value: Any, array: Array, field: str) -> None:
    if (index := _rounded_index(value, array)) is not None:
        raise rounded_integer(field, index)


def _rounded_index(value: Any, array: Array) -> list[int] | None:
    """The index of the value's first integer that float64 cannot hold. It was read as `array`."""
    if isinstance(value, Kept) and value._rounded is not None:
        return value._rounded
    if array.dtype.itemsize < 8:
        return None
    array = array.get() if is_on_card(array) else array  # type: ignore[attr-defined]
    if not np.count_nonzero(abs(array) >= EXACT_BELOW):
        return None
    return _first_rounded(value if array.dtype.kind == "f" else array)


def _first_rounded(value: Any) -> list[int] | None:
    if isinstance(value, list | tuple):
        for position, each in enumerate(() if leaf_types(value) == {float} else value):
            if (index := _first_rounded(each)) is not None:
                return [position, *index]
        return None
    if not _is_array(type(value)):
        return [] if is_rounded_integer(value) else None
    array, is_missing = _elements(value, "array")
    if array.dtype.kind == "O":
        return _first_rounded(np.where(is_missing, 0, array).tolist())
    if array.dtype.kind not in "iu" or array.dtype.itemsize < 8:
        return None
    floats = array.astype(float)
    # The largest integers round to a float that their dtype cannot hold.
    is_lost = (
        np.where(floats < float(np.iinfo(array.dtype).max), floats, 0).astype(array.dtype) != array
    )
    found = np.argwhere(is_lost & np.logical_not(is_missing))
    return list(map(int, found[0])) if len(found) else None


def to_array(value: Any, field: str, wants_integers: bool = False) -> Array:
    """A plain array on the host, with NaN for whatever is masked or null."""
    return with_nans(read_array(value, field, wants_integers))


def with_nans(array: Array) -> Array:
    if type(array) is np.ndarray:
        return array
    nan = _BFLOAT16_NAN if array.dtype == BFLOAT16 else np.nan
    return np.where(_mask_of(array), nan, np.asarray(array))


def read_array(value: Any, field: str, wants_integers: bool = False) -> Array:
    """A plain array on the host or, if any element is missing, a masked array."""
    if isinstance(value, _SCALARS):
        return _from_python(value, field, wants_integers)
    if isinstance(value, list | tuple):
        if any(map(_is_foreign, leaf_types(value))):
            value = _with_plain_leaves(value, field, wants_integers, NUMPY_MAX_RANK)
        return _from_python(value, field, wants_integers)
    if isinstance(value, Kept):
        return value._array
    array, is_missing = _elements(value, field, wants_integers)
    if array.dtype.kind in "OU":
        array = _from_objects(array, is_missing, value, field, wants_integers)
    array = _real(array, value, field)
    return np.ma.array(array, mask=is_missing) if np.any(is_missing) else array


def leaf_types(nested: list[Any] | tuple[Any, ...]) -> set[type]:
    """The types in nested lists, down to the first depth that has more than lists."""
    for _ in range(NUMPY_MAX_RANK):
        types = set(map(type, nested))
        if not types or not types <= SEQUENCES:
            break
        nested = list(chain.from_iterable(nested))
    return types


def _is_foreign(kind: type) -> bool:
    """Whether NumPy might misread such an element of a list, or what the element holds."""
    is_plain = kind is np.ndarray or issubclass(kind, np.generic)
    return issubclass(kind, list | tuple) or (_is_array(kind) and not is_plain)


def _is_array(kind: type) -> bool:
    return hasattr(kind, "__array__") or hasattr(kind, "toarray")


def _with_plain_leaves(value: Any, field: str, wants_integers: bool, depth: int) -> Any:
    if not isinstance(value, list | tuple):
        return to_array(value, field, wants_integers) if _is_foreign(type(value)) else value
    if not depth:
        raise InvalidInput(f"{field} is nested too deeply.", field=field)
    parts = [_with_plain_leaves(each, field, wants_integers, depth - 1) for each in value]
    forms = {(p.dtype, p.shape) if isinstance(p, np.ndarray) else None for p in parts}
    if len(forms) == 1 and None not in forms:
        return np.stack(parts)
    return [widened(p).tolist() if isinstance(p, np.ndarray) else p for p in parts]


def _from_python(value: Any, field: str, wants_integers: bool) -> Array:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        return from_nested(value, field, exact_integers=wants_integers)
    # NumPy makes floats of large integers that share a list with a float.
    if wants_integers and array.dtype.kind == "f" and array.ndim:
        return from_nested(np.asarray(value, object).tolist(), field, exact_integers=True)
    if array.dtype.kind in "OU":
        return from_nested(value, field, exact_integers=wants_integers)
    return _real(array, value, field)


def _elements(value: Any, field: str, wants_integers: bool = False) -> tuple[Array, Any]:
    """The value's elements in any dtype, and which of them are missing."""
    if is_on_card(value):
        return value.get(), False
    if is_instance(value, "torch", "Tensor"):
        return _from_torch(value, field), False
    if is_instance(value, *_SPARSE):
        if math.prod(value.shape) * value.dtype.itemsize > machine.usable_memory():
            raise TooLarge(f"{field} {list(value.shape)} would not fit in memory as a dense array.")
        return value.toarray(), False
    frame_dtypes = set(value.dtypes) if is_instance(value, "pandas", "DataFrame") else set()
    if len(frame_dtypes) > 1 or not all(map(_is_plain, frame_dtypes)):
        return _side_by_side([column for _, column in value.items()], field, wants_integers)
    if is_instance(value, "pyarrow", "Table", "RecordBatch") and value.num_columns:
        return _side_by_side(value.columns, field, wants_integers)
    if is_instance(value, "pyarrow", "Array", "ChunkedArray") and value.null_count:
        return _spread(value.drop_null(), value.is_null())
    if _is_pandas_column(value) and not _is_plain(value.dtype):
        return _spread(value.dropna(), value.isna())
    try:
        array = np.asanyarray(value)
    except (ValueError, TypeError, RuntimeError):
        raise _refusal(value, field, "is not an array that NumPy can read") from None
    return np.asarray(array), type(array) is not np.ndarray and _mask_of(array)


def _mask_of(array: Array) -> Array:
    mask = np.ma.getmaskarray(array)
    return mask[BFLOAT16.names[0]] if array.dtype == BFLOAT16 else mask  # type: ignore[index]


def _from_torch(tensor: Any, field: str) -> Array:
    torch = sys.modules["torch"]
    try:
        if tensor.dtype == torch.bfloat16:
            return np.asarray(tensor.detach().view(torch.int16).numpy(force=True).view(BFLOAT16))
        return np.asarray(tensor.numpy(force=True))
    except (TypeError, RuntimeError):
        complaint = f"has layout {tensor.layout} and dtype {tensor.dtype}, which NumPy cannot hold"
        raise _refusal(tensor, field, complaint, "Convert it with to_dense() or float()") from None


def _is_plain(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind != "O"


def _is_pandas_column(value: object) -> bool:
    is_array = is_instance(value, "pandas.api.extensions", "ExtensionArray")
    is_flat_index = is_instance(value, "pandas", "Index") and not hasattr(value, "levels")
    return is_array or is_flat_index or is_instance(value, "pandas", "Series")


def _spread(present: Any, nulls: Any) -> tuple[Array, Array]:
    """Read with its nulls, a column of integers would be rounded to floats."""
    values, is_missing = np.asarray(present), np.asarray(nulls)
    array = np.zeros(len(is_missing), values.dtype)
    array[~is_missing] = values
    return array, is_missing


def _side_by_side(columns: list[Any], field: str, wants_integers: bool) -> tuple[Array, Array]:
    arrays, masks = zip(*(_elements(column, field) for column in columns), strict=True)
    kinds = {each.dtype.kind for each in arrays}
    # NumPy makes floats of integers that stand beside floats, or of signed beside unsigned ones.
    may_be_rounded = wants_integers and len(kinds) > 1 and any(map(_first_rounded, arrays))
    if may_be_rounded or not kinds <= set("biuf"):
        arrays = tuple(
            (each if each.dtype.kind in "OU" else _real(each, column, field)).astype(object)
            for each, column in zip(arrays, columns, strict=True)
        )
    is_missing = [np.broadcast_to(mask, len(arrays[0])) for mask in masks]
    return np.stack(arrays).T, np.stack(is_missing).T


def _from_objects(
    array: Array, is_missing: Any, value: Any, field: str, wants_integers: bool
) -> Array:
    elements = np.where(is_missing, 0, array.astype(object))
    is_boolean = np.vectorize(lambda each: isinstance(each, bool | np.bool_), "?")(elements)
    elements[is_boolean] = elements[is_boolean].astype(int)
    try:
        return from_nested(elements.tolist(), field, exact_integers=wants_integers)
    except InvalidInput as error:
        advice = _refusal(value, field, "must hold real numbers")
        raise InvalidInput(f"{error} {advice}", field=field, index=error.index) from None


def _real(array: Array, value: Any, field: str) -> Array:
    if array.dtype.kind in "biuf" or array.dtype == BFLOAT16:
        return array
    if array.dtype.name == "bfloat16":  # that of ml_dtypes, which JAX and TensorFlow use
        return array.view(BFLOAT16)
    complaint = f"must hold real numbers, not {clipped(array.dtype)}"
    raise _refusal(value, field, complaint, _REMEDIES.get(array.dtype.kind, _USUAL_REMEDY))


def _refusal(value: Any, field: str, complaint: str, remedy: str = _USUAL_REMEDY) -> InvalidInput:
    kind = clipped(type(value).__name__)
    return InvalidInput(f"{field}, of type {kind}, {complaint}. {remedy}.", field=field)
