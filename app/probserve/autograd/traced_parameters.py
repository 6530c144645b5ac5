"""Computing a step whose traced parameters may be outside their domains.

Such a value is replaced by NaN, which the library takes as missing: it makes NaN of that element's
value and derivatives, and of no other's.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from probserve.autograd.evaluation import evaluate
from probserve.autograd.steps import Step
from probserve.engine.foreign_arrays import with_nans
from probserve.tensors import FLOAT64, Array, Shape, cast


def evaluate_with_nans(step: Step, operands: Sequence[Array]) -> list[Array]:
    """As `evaluate`, for arrays on the host."""
    expression, slots = step.expression, step.by_slot(operands)
    inputs, entries = slots[0], expression.operation.tensors

    def rounded(name: str) -> Array:
        """Rounding to the dtype can take a value out of its domain."""
        if name in inputs:
            array = inputs[name]
        else:
            array = with_nans(expression.constant(name))[(None,) * step.batch_rank + (...,)]
        return cast(array, np.dtype(expression.options["dtype"]), name)

    for name in expression.traced:
        domain, array = entries[name].domain, rounded(name)
        if domain and (is_outside := domain.excludes(array)).any():
            inputs[name] = np.where(is_outside, np.nan, array)

    for upper, entry in entries.items():
        lower = entry.exceeds
        if lower and (traced := [name for name in (lower, upper) if name in expression.traced]):
            low, high = rounded(lower), rounded(upper)
            rank = max(low.ndim, high.ndim)
            is_crossed = _padded(low, rank) >= _padded(high, rank)
            if is_crossed.any():
                name = traced[0]
                inputs[name] = np.where(is_crossed, np.nan, _padded(rounded(name), rank))
                shapes = [shape for shape, _ in step.output_forms(operands)]
                return [*map(_summed, _evaluate_stretched(step, slots, name), shapes)]
    return evaluate(step, [array for slot in slots for array in slot.values()])


def _evaluate_stretched(step: Step, slots: list[dict[str, Array]], name: str) -> list[Array]:
    """For an input that was stretched, because a shared bound may be wrong for only some elements.

    Its tangents stretch with it. The gradients that came with the value no longer have its shape.
    """
    inputs, *factors = slots
    shape, rank = inputs[name].shape, step.batch_rank
    for factor in factors:
        if name in factor:
            tangent = _padded(factor[name], len(shape))
            factor[name] = np.broadcast_to(tangent, tangent.shape[:rank] + shape[rank:])
    slots = [{n: each for n, each in inputs.items() if n not in step.byproducts}, *factors]
    step = replace(step, slots=[[*slot] for slot in slots])
    return evaluate(step, [array for slot in slots for array in slot.values()])


def _padded(array: Array, rank: int) -> Array:
    return array.reshape(array.shape + (1,) * (rank - array.ndim))


def _summed(array: Array, shape: Shape) -> Array:
    axes = tuple(axis for axis in range(array.ndim) if shape[axis : axis + 1] in ((), (1,)))
    with np.errstate(all="ignore"):
        return np.reshape(array.sum(axes, FLOAT64), shape)
