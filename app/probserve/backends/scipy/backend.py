"""Running a call in slices, and the rules for densities and operators."""

import math
from collections.abc import Iterator
from dataclasses import replace
from types import EllipsisType
from typing import Any

import numpy as np

from probserve.backends.protocol import Batch, Call, Cancellation, Outputs, Program
from probserve.backends.scipy import draws, hessians, tails
from probserve.domains import refuse_out_of_bounds
from probserve.errors import DeviceUnavailable
from probserve.tensors import Array, Dtype, Shape, cast

# Bounds the formulas' temporaries, and the time between looks at the cancellation.
_SLICE_ELEMENTS = 1 << 18
_HEAVY_SLICE_ELEMENTS = 1 << 12  # at a vast shape, SciPy is a hundred times as slow
_BYTES_AN_ELEMENT = 128  # those temporaries, and the float64 totals

Slices = tuple[slice, ...]


class ScipyBackend:
    def describe(self) -> dict[str, object]:
        return {"backend": "scipy", "isa": "none", "threads": 1}

    def scratch_bytes(self, shape: Shape, dtype: Dtype, is_staged: bool, gradients: int) -> int:
        return min(math.prod(shape), max(shape[-1], _SLICE_ELEMENTS)) * _BYTES_AN_ELEMENT

    def run_program(self, program: Program, batch: Batch, cancellation: Cancellation) -> None:
        raise DeviceUnavailable(
            "Models need the native extension, and probserve is running on its scipy backend. "
            "Install a C++ compiler and reinstall, or unset PROBSERVE_CPU_BACKEND.",
            field="model",
        )

    @np.errstate(all="ignore")
    def run(self, call: Call, cancellation: Cancellation) -> Outputs:
        refuse_out_of_bounds(call.bounds, call.arrays)
        is_empty = not all(call.shape)
        value = np.zeros(call.value_shape, call.output_dtype) if call.wants_value else None
        totals = [
            np.zeros(array.shape, call.output_dtype if is_empty else float) if is_wanted else None
            for array, is_wanted in zip(call.inputs, call.wants_gradient, strict=True)
        ]
        evaluate = _LOOPS[call.formula.loop]
        outputs = Outputs(value, [], 0)
        for where in () if is_empty else _slices(call):
            if cancellation.must_stop():
                break
            index = _part(call.groups.index, where).ravel() if call.groups else None
            by_group = call.groups.inputs if call.groups else [False] * len(call.inputs)
            indices = [index if is_grouped else None for is_grouped in by_group]
            inputs = [
                _part(array, where) if chosen is None else array[chosen]
                for array, chosen in zip(call.inputs, indices, strict=True)
            ]
            weight = None if call.weight is None else _part(call.weight, where)
            part = evaluate(
                replace(call, inputs=list(np.broadcast_arrays(*inputs)), weight=weight),
                cancellation,
            )
            outputs.outside_support += part.outside_support
            outputs.missing += part.missing
            if value is not None and call.summed_to is None:
                _part(value, where)[...] = part.value
            else:
                _add_summed(value, part.value, where, index)
            for total, terms, chosen in zip(totals, part.gradients, indices, strict=False):
                _add_summed(total, terms, where, chosen)
        outputs.gradients = [None if g is None else cast(g, call.output_dtype, "") for g in totals]
        return outputs


def _add_summed(
    total: Array | None, terms: Array | None, where: Slices, groups: Array | None
) -> None:
    if total is None or terms is None:
        return
    if groups is not None:
        np.add.at(total, groups, terms)
        return
    stretched = tuple(axis for axis, size in enumerate(total.shape) if size == 1)
    _part(total, where)[...] += np.sum(terms, axis=stretched, keepdims=True)


def _slices(call: Call) -> Iterator[Slices]:
    """Cuts the call along its longest axis that does not hold components."""
    whole = (slice(None),) * len(call.shape)
    samples = call.shape[:-1] if call.formula.has_components else call.shape
    if math.prod(samples) == 1:
        yield whole
        return
    axis = int(np.argmax(samples))
    is_slow = call.formula.is_heavy and not call.formula.is_hessian
    most = _HEAVY_SLICE_ELEMENTS if is_slow else _SLICE_ELEMENTS
    step = max(1, call.shape[axis] * most // math.prod(call.shape))
    for start in range(0, call.shape[axis], step):
        yield (*whole[:axis], slice(start, start + step), *whole[axis + 1 :])


def _part(array: Array, where: Slices) -> Array:
    cuts = (slice(None) if size == 1 else cut for size, cut in zip(array.shape, where, strict=True))
    index: tuple[slice | EllipsisType, ...] = (*cuts, ...)  # the ellipsis keeps rank 0 an array
    return array[index]


def _densities(call: Call, _: Cancellation) -> Outputs:
    inputs = [array.astype(np.float64) for array in call.inputs]
    if call.formula.is_hessian:
        row = hessians.vector_hessian_row if call.formula.has_components else hessians.hessian_row
        terms = row(call.formula.textbook, call.along, *inputs)
    else:
        terms = call.formula.textbook(*inputs)
    lacks_sample: Any = np.isnan(inputs[0])
    is_unknown = np.isnan(inputs).any(axis=0)
    in_support = terms.in_support & np.isfinite(inputs[0])
    if call.formula.has_components:
        lacks_sample = lacks_sample.any(-1, keepdims=True)
        is_unknown = is_unknown.any(-1, keepdims=True)
        sums_to_one = np.abs(inputs[0].sum(-1, keepdims=True) - 1) <= call.simplex_tolerance
        in_support = in_support.all(-1, keepdims=True) & sums_to_one
    is_outside = ~in_support & ~is_unknown & call.check_support

    outside = 0 if call.formula.is_hessian else -np.inf
    log_density = np.select([is_unknown, is_outside], [np.nan, outside], terms.log_density)
    value = log_density if call.is_log else np.exp(log_density)
    if call.weight is None:
        return Outputs(value, [], int(is_outside.sum()))

    weight, missing = call.weight, 0
    factor = weight * (np.ones_like(value) if call.is_log else value)
    if call.summed_to is not None:
        weight, missing = np.where(lacks_sample, 0, weight), int(lacks_sample.sum())
        value, is_outside = np.where(weight == 0, 0, weight * value), is_outside & (weight != 0)
    adds_nothing = (weight == 0) | is_outside | (log_density == -np.inf)
    rules = [adds_nothing, np.isnan(log_density) | np.isnan(weight)]
    gradients: list[Array | None] = [
        np.select([*rules, np.equal(partial, 0)], [0.0, np.nan, 0.0], factor * partial)
        for partial in terms.partials
    ]
    return Outputs(value, gradients, int(is_outside.sum()), missing)


def _operators(call: Call, _: Cancellation) -> Outputs:
    forward, backward = call.formula.textbook
    value = forward(*call.inputs)
    if call.weight is None:
        return Outputs(value, [], 0)
    a, b, g = np.broadcast_arrays(*(x.astype(np.float64) for x in call.arrays))
    return Outputs(value, [np.where(g == 0, 0.0, term) for term in backward(a, b, g)], 0)


# Each takes inputs of equal shape, and neither sums nor rounds. One that is stopped gives anything.
_LOOPS = {
    "density": _densities,
    "vector_density": _densities,
    "hessian": _densities,
    "vector_hessian": _densities,
    "tail": tails.probabilities,
    "quantile": tails.quantiles,
    "draw": draws.numbers,
    "vector_draw": draws.vectors,
    "operator": _operators,
}
