"""Each elementwise operator on NumPy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from probserve.backends.protocol import Call, Outputs
from probserve.tensors import Array


class Formula(NamedTuple):
    value: Callable[[Array, Array], Any]
    backward: Callable[[Array, Array, Array], tuple[Any, Any]] = lambda a, b, g: (0, 0)


def _div(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _power(a: Array, b: Array) -> Any:
    # For one exponent of 1/2, NumPy takes a square root, which differs at -0 and -infinity.
    return np.power(a, b.copy())


def _power_backward(a: Array, b: Array, g: Array) -> tuple[Any, Any]:
    is_flat = ((a == 0) & (b >= 0)) | ((a == np.inf) & (b < 0))
    by_a = np.where(b == 0, 0, b * _power(a, b - 1))
    return g * by_a, g * np.where(is_flat, 0, _power(a, b) * np.log(a))


def _hypot_backward(a: Array, b: Array, g: Array) -> tuple[Any, Any]:
    length = np.hypot(a, b)
    divisor = np.where(length == 0, 1, length)
    return g * (a / divisor), g * (b / divisor)


def _extreme(wins: np.ufunc, loses: np.ufunc) -> Formula:
    return Formula(
        lambda a, b: np.where(wins(a, b) | (a != a), a, b),
        lambda a, b, g: (np.where(wins(a, b), g, 0), np.where(loses(a, b), g, 0)),
    )


FORMULAS = {
    "add": Formula(np.add, lambda a, b, g: (g, g)),
    "sub": Formula(np.subtract, lambda a, b, g: (g, -g)),
    "mul": Formula(np.multiply, lambda a, b, g: (g * b, g * a)),
    "div": Formula(_div, lambda a, b, g: (g / b, -g * (a / b / b))),
    "mod": Formula(np.remainder, lambda a, b, g: (g, -g * np.floor_divide(a, b))),
    "power": Formula(_power, _power_backward),
    "maximum": _extreme(np.greater_equal, np.less),
    "minimum": _extreme(np.less_equal, np.greater),
    "hypot": Formula(np.hypot, _hypot_backward),
    "equal": Formula(np.equal),
    "not_equal": Formula(np.not_equal),
    "greater": Formula(np.greater),
    "greater_equal": Formula(np.greater_equal),
    "lesser": Formula(np.less),
    "lesser_equal": Formula(np.less_equal),
    "logical_and": Formula(np.logical_and),
    "logical_or": Formula(np.logical_or),
    "logical_xor": Formula(np.logical_xor),
}


def evaluate(call: Call) -> Outputs:
    """As `densities.evaluate`."""
    formula = FORMULAS[call.kernel]
    value = formula.value(*call.inputs)
    if call.weight is None:
        return Outputs(value, [], 0)
    a, b, g = np.broadcast_arrays(*(x.astype(np.float64) for x in (*call.inputs, call.weight)))
    return Outputs(value, [np.where(g == 0, 0.0, term) for term in formula.backward(a, b, g)], 0)
