"""Second derivatives, by running a textbook formula's first partials on dual numbers."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from probserve.distributions.common.distribution import Terms
from probserve.distributions.common.special import sc
from probserve.tensors import Array


def hessian_row(textbook: Callable[..., Terms], along: int, *inputs: Array) -> Terms:
    """As kernels/families/hessian.h has it, except that an impossible sample is in no support."""
    in_support, log_density, _ = textbook(*inputs)  # only its partials need work on duals
    value = np.where(np.isnan(log_density), np.nan, 0)
    return Terms(in_support & (log_density != -np.inf), value, _row(textbook, along, inputs, 1))


def vector_hessian_row(textbook: Callable[..., Terms], along: int, *inputs: Array) -> Terms:
    """Moving all components at once gives each one's own derivative plus all of the others'."""
    in_support, value, together = hessian_row(textbook, along, *inputs)
    count = inputs[0].shape[-1]
    by_first = _row(textbook, along, inputs, np.arange(count) == 0)[along]
    off_diagonal, own = by_first[..., -1:], list(together)
    own[along] = together[along] - (count - 1) * off_diagonal
    return Terms(in_support, value + off_diagonal, tuple(own))


def _row(
    textbook: Callable[..., Terms], along: int, inputs: Sequence[Array], change: Any
) -> tuple[Any, ...]:
    seeded = [_Dual(each, change) if i == along else each for i, each in enumerate(inputs)]
    return tuple(_dual(partial).derivative for partial in textbook(*seeded).partials)


class _Dual(NDArrayOperatorsMixin):
    """An array with a derivative. A function that `_rules` lacks makes the derivative NaN."""

    def __init__(self, value: Any, derivative: Any) -> None:
        self.value, self.derivative = value, np.broadcast_to(derivative, np.shape(value))

    def __array_ufunc__(self, function: Any, method: str, *arguments: Any) -> Any:
        values = [_dual(each).value for each in arguments]
        result = getattr(function, method)(*values)
        if result.dtype == bool:
            return result
        rule = _rules().get(function)
        partials = rule(*values) if rule else [np.nan] * len(values)
        changes = (_dual(each).derivative for each in arguments)
        # What does not change adds nothing, even at a pole.
        terms = (np.where(c == 0, 0, c * p) for c, p in zip(changes, partials, strict=True))
        return _Dual(result, sum(terms))

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if function is not np.where:
            return NotImplemented
        chosen, yes, no = arguments[0], _dual(arguments[1]), _dual(arguments[2])
        value = np.where(chosen, yes.value, no.value)
        return _Dual(value, np.where(chosen, yes.derivative, no.derivative))

    def sum(self, axis: int, keepdims: bool) -> "_Dual":
        return _Dual(*(a.sum(axis, keepdims=keepdims) for a in (self.value, self.derivative)))


def _dual(number: Any) -> _Dual:
    return number if isinstance(number, _Dual) else _Dual(number, 0)


@cache
def _rules() -> dict[Any, Callable[..., tuple[Any, ...]]]:
    """Each function's partial derivatives."""
    return {
        np.add: lambda a, b: (1, 1),
        np.subtract: lambda a, b: (1, -1),
        np.negative: lambda a: (-1,),
        np.multiply: lambda a, b: (b, a),
        np.divide: lambda a, b: (np.divide(1, b), -np.divide(a, b) / b),
        np.power: lambda a, b: (b * a ** (b - 1.0), sc.xlogy(a**b, a)),
        np.sqrt: lambda a: (0.5 / np.sqrt(a),),
        np.absolute: lambda a: (np.sign(a),),
        np.exp: lambda a: (np.exp(a),),
        np.expm1: lambda a: (np.exp(a),),
        np.log: lambda a: (1 / (a + 0.0),),
        np.log1p: lambda a: (1 / (1 + a),),
        sc.expit: lambda a: (sc.expit(a) * sc.expit(-a),),
        sc.digamma: lambda a: (sc.zeta(2, a),),
    }
