"""Making arrays of a given dtype from what callers send, without losing anything silently."""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import chain
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probserve.errors import InvalidInput, clipped, element_name

Array = NDArray[Any]
Dtype = np.dtype[Any]
Shape = tuple[int, ...]

NON_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
NUMPY_MAX_RANK = 64
EXACT_BELOW = 2.0**53  # float64 holds every integer that is smaller in size
INT64 = np.dtype(np.int64)
FLOAT64 = np.dtype(np.float64)
# NumPy has no bfloat16, so such an array holds its bits until it is cast.
BFLOAT16 = np.dtype([("bfloat16", "<u2")])
SEQUENCES = {list, tuple}
_SIZES = (float, int, Decimal, np.integer)
# About an element of a nested list, by what it is.
COMPLAINTS = {
    "ragged": "differs in length or depth from the first of its neighbours: the list is ragged",
    "null": 'is null; write "NaN" for a missing value',
    "boolean": "is a boolean; write 1 or 0",
    "text": 'is not a number; the only strings allowed are "NaN", "Infinity", "-Infinity"',
    "object": "is not a number, but of type dict",
    "not whole": "is not a whole number that fits the dtype",
}


@functools.cache
def dtype_name(dtype: Dtype) -> str:
    """Cached, because `dtype.name` takes as long as a small kernel."""
    return dtype.name


def is_size(number: Any) -> bool:
    """Whether it is a whole number that could be the length of an axis."""
    if isinstance(number, bool) or not isinstance(number, _SIZES):
        return False
    return bool(0 <= number < 10**30 and number == int(number))


def is_on_card(value: object) -> bool:
    """Whether it is a CuPy array, which it can be only if the caller has imported CuPy."""
    return isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ()))


def bad_element(field: str, shape: Shape, position: int, complaint: str) -> InvalidInput:
    index = [int(i) for i in np.unravel_index(position, shape)]
    return InvalidInput(f"{element_name(field, index)} {complaint}.", field=field, index=index)


def refuse_first(is_bad: Array, field: str, complaint: str, blamed: str = "") -> None:
    """`blamed` is the field to change, if that is another."""
    if is_bad.any():
        error = bad_element(field, is_bad.shape, int(is_bad.argmax()), complaint)
        error.field = blamed or field
        raise error


def refuse_unknown_groups(index: Array, count: int, field: str) -> None:
    complaint = f"must be at least 0 and less than the number of groups, {count}"
    refuse_first((index < 0) | (index >= count), field, complaint)


def is_rounded_integer(number: object) -> bool:
    """Whether it is a Python integer that float64 cannot hold."""
    return isinstance(number, int) and _to_float(+number) != number


def rounded_integer(field: str, index: Sequence[int]) -> InvalidInput:
    return InvalidInput(
        f"{element_name(field, index)} is an integer that float64 cannot hold. Give dtype: "
        '"int64" keeps integers exact, and "float64" rounds them.',
        field="dtype",
    )


def widened(array: Array) -> Array:
    """bfloat16 as the float32 whose upper half it is. Any other array is left as it is."""
    if array.dtype != BFLOAT16:
        return array
    return np.asarray(np.left_shift(array.view("<u2"), 16, dtype=np.uint32)).view(np.float32)


def cast(array: Array, dtype: Dtype, field: str) -> Array:
    """Converts an array. Floats round to the nearest; an integer dtype must hold each value."""
    array = widened(array)
    if array.dtype == dtype:
        return array
    if dtype.kind in "iu" and not np.can_cast(array.dtype, dtype):
        limits = np.iinfo(dtype)
        if array.dtype.kind == "f":
            wide = array.astype(np.promote_types(array.dtype, np.float64), copy=False)
            fits = (wide >= limits.min) & (wide < float(limits.max + 1)) & (np.floor(wide) == wide)
        else:
            own = np.iinfo(array.dtype)  # NumPy 2.2.0 and older can crash on a bound beyond these
            fits = (array >= max(limits.min, own.min)) & (array <= min(limits.max, own.max))
        span = f"whole numbers from {limits.min} to {limits.max}"
        refuse_first(~fits, field, f"does not fit {dtype}, which holds {span}")
    with np.errstate(all="ignore"):
        return array.astype(dtype)


def from_nested(
    nested: object,
    field: str,
    *,
    exact_integers: bool,
    null_is_nan: bool = False,
    rounds_integers: bool = True,
) -> Array:
    """A number or nested lists, as float64 or exact int64. Slow, but names what is wrong."""
    shape, elements = _flatten(nested, field)
    if null_is_nan:
        elements = [math.nan if each is None else each for each in elements]
    if not exact_integers and set(map(type, elements)) <= {float}:
        return np.array(elements, np.float64).reshape(shape)
    convert: Callable[[object], float] = _to_integer if exact_integers else _to_float
    numbers: list[float] = []
    try:
        numbers.extend(map(convert, elements))
    except InvalidInput as error:
        raise bad_element(field, shape, len(numbers), str(error)) from None
    if not (exact_integers or rounds_integers):
        for position, each in enumerate(elements):
            if is_rounded_integer(each):
                raise rounded_integer(field, [*map(int, np.unravel_index(position, shape))])
    return np.array(numbers, INT64 if exact_integers else np.float64).reshape(shape)


def _flatten(nested: object, field: str) -> tuple[Shape, list[Any]]:
    shape: Shape = ()
    level: list[Any] = [nested]
    while not SEQUENCES.isdisjoint(map(type, level)):
        if len(shape) == NUMPY_MAX_RANK:
            raise InvalidInput(f"{field} is nested too deeply.", field=field)
        length = _length(level[0])
        if any(is_odd := [_length(item) != length for item in level]):
            raise bad_element(field, shape, is_odd.index(True), COMPLAINTS["ragged"])
        shape, level = (*shape, length), list(chain.from_iterable(level))
    return shape, level


def _length(item: Any) -> int:
    return len(item) if type(item) in SEQUENCES else -1


def _to_number(element: object) -> Any:
    if element is None:
        raise InvalidInput(COMPLAINTS["null"])
    if isinstance(element, bool):
        raise InvalidInput(COMPLAINTS["boolean"])
    if isinstance(element, str) and element in NON_FINITE:
        return NON_FINITE[element]
    if isinstance(element, int | float | Decimal | Real):
        return element
    if isinstance(element, str):
        raise InvalidInput(COMPLAINTS["text"])
    raise InvalidInput(f"is not a number, but of type {clipped(type(element).__name__)}")


def _to_float(element: object) -> float:
    number = _to_number(element)
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def _to_integer(element: object) -> int:
    number = _to_number(element)
    if -(2**63) <= number < 2**63 and (isinstance(number, Integral) or number == int(number)):
        return int(number)
    raise InvalidInput(COMPLAINTS["not whole"])
