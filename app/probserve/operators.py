"""The elementwise operators. Each has a struct of its name in kernels/elementwise."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from probserve.fields import FLOAT_DTYPES, INTEGER_DTYPES, Domain, Input, Role
from probserve.formulas import Formula
from probserve.tensors import Array

_Value = Callable[[Array, Array], Any]
_Backward = Callable[[Array, Array, Array], tuple[Any, Any]]  # g times each partial


@dataclass(frozen=True)
class Operator:
    name: str
    summary: str
    value: _Value  # this and the next are the textbook's, on NumPy
    backward: _Backward = lambda a, b, g: (0, 0)
    aliases: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = FLOAT_DTYPES + INTEGER_DTYPES
    integer_rhs: Domain | None = None

    @cached_property
    def formula(self) -> Formula:
        lhs = Input("lhs", Role.OPERAND, "The left operand.", (1, 2, 7))
        rhs = Input("rhs", Role.OPERAND, "The right operand.", (2,), None, self.integer_rhs)
        return Formula(self.name, "operator", (lhs, rhs), (self.value, self.backward), self.dtypes)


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


def _extreme(wins: np.ufunc, loses: np.ufunc) -> tuple[_Value, _Backward]:
    return (
        lambda a, b: np.where(wins(a, b) | (a != a), a, b),
        lambda a, b, g: (np.where(wins(a, b), g, 0), np.where(loses(a, b), g, 0)),
    )


_DIVISOR = Domain("nonzero in an integer division", excludes_zero=True)
_EXPONENT = Domain("at least 0 in an integer power", low=0, includes_low=True)

_ALL = (
    Operator("add", "lhs + rhs", np.add, lambda a, b, g: (g, g), aliases=("grad_add",)),
    Operator("sub", "lhs - rhs", np.subtract, lambda a, b, g: (g, -g)),
    Operator("mul", "lhs * rhs", np.multiply, lambda a, b, g: (g * b, g * a)),
    Operator(
        "div",
        "lhs / rhs; integers truncate toward 0",
        _div,
        lambda a, b, g: (g / b, -g * (a / b / b)),
        integer_rhs=_DIVISOR,
    ),
    Operator(
        "mod",
        "The remainder of lhs / rhs, with the sign of rhs",
        np.remainder,
        lambda a, b, g: (g, -g * np.floor_divide(a, b)),
        integer_rhs=_DIVISOR,
    ),
    Operator("power", "lhs to the power of rhs", _power, _power_backward, integer_rhs=_EXPONENT),
    Operator("maximum", "The larger of lhs and rhs", *_extreme(np.greater_equal, np.less)),
    Operator("minimum", "The smaller of lhs and rhs", *_extreme(np.less_equal, np.greater)),
    Operator(
        "hypot", "The square root of lhs^2 + rhs^2", np.hypot, _hypot_backward, dtypes=FLOAT_DTYPES
    ),
    Operator("equal", "1 where lhs == rhs, else 0", np.equal),
    Operator("not_equal", "1 where lhs != rhs, else 0", np.not_equal),
    Operator("greater", "1 where lhs > rhs, else 0", np.greater),
    Operator("greater_equal", "1 where lhs >= rhs, else 0", np.greater_equal),
    Operator("lesser", "1 where lhs < rhs, else 0", np.less, aliases=("less",)),
    Operator("lesser_equal", "1 where lhs <= rhs, else 0", np.less_equal, aliases=("less_equal",)),
    Operator("logical_and", "1 where lhs and rhs are both nonzero, else 0", np.logical_and),
    Operator("logical_or", "1 where lhs or rhs is nonzero, else 0", np.logical_or),
    Operator("logical_xor", "1 where just one of lhs and rhs is nonzero, else 0", np.logical_xor),
)

OPERATORS = {name: operator for operator in _ALL for name in (operator.name, *operator.aliases)}
