"""Runs a call slice by slice, and sums the gradients back to their inputs' shapes."""

import math
from collections.abc import Iterator
from dataclasses import replace
from types import EllipsisType

import numpy as np

from probserve.backends.protocol import Call, Cancellation, Outputs
from probserve.backends.scipy import densities, operators
from probserve.tensors import Array

# Bounds the formulas' temporaries, and the time between looks at the cancellation.
_SLICE_ELEMENTS = 1 << 18

Slices = tuple[slice, ...]


class ScipyBackend:
    def describe(self) -> dict[str, object]:
        return {"backend": "scipy", "isa": "none", "threads": 1}

    @np.errstate(all="ignore")
    def run(self, call: Call, cancellation: Cancellation) -> Outputs:
        value = np.empty(call.value_shape, call.dtype) if call.wants_value else None
        totals = [
            np.zeros(array.shape) if is_wanted else None
            for array, is_wanted in zip(call.inputs, call.wants_gradient, strict=True)
        ]
        evaluate = (densities if call.kernel in densities.FORMULAS else operators).evaluate
        outside_support = 0
        for where in _slices(call):
            if cancellation.is_cancelled:
                break
            inputs = [_part(array, where) for array in call.inputs]
            weight = None if call.weight is None else _part(call.weight, where)
            part = replace(call, inputs=list(np.broadcast_arrays(*inputs)), weight=weight)
            result, terms, outside = evaluate(part)
            outside_support += outside
            if value is not None:
                _part(value, where)[...] = result
            for total, term in zip(totals, terms, strict=False):
                if total is not None:
                    _add_summed(_part(total, where), term)
        gradients = [None if total is None else total.astype(call.dtype) for total in totals]
        return Outputs(value, gradients, outside_support)


def _add_summed(total: Array, terms: Array) -> None:
    stretched = tuple(axis for axis, size in enumerate(total.shape) if size == 1)
    total += np.sum(terms, axis=stretched, keepdims=True)


def _slices(call: Call) -> Iterator[Slices]:
    """Along the longest axis that does not hold components."""
    whole = (slice(None),) * len(call.shape)
    if not call.shape or math.prod(call.value_shape) == 1:
        yield whole
        return
    axis = int(np.argmax(call.value_shape))
    step = max(1, call.shape[axis] * _SLICE_ELEMENTS // math.prod(call.shape))
    for start in range(0, call.shape[axis], step):
        yield (*whole[:axis], slice(start, start + step), *whole[axis + 1 :])


def _part(array: Array, where: Slices) -> Array:
    cuts = (slice(None) if size == 1 else cut for size, cut in zip(array.shape, where, strict=True))
    index: tuple[slice | EllipsisType, ...] = (*cuts, ...)  # the ellipsis keeps rank 0 an array
    return array[index]
