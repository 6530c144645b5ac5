"""What needs each sum's own derivatives: gradients weighted by sum, and the Hessian.

The arithmetic is done by the operators' kernels, so that arrays on a card stay there.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from probserve.backends.protocol import Call, Compute
from probserve.engine.card_arrays import stretched
from probserve.engine.plan import Job
from probserve.fields import GRAD_OUTPUT, Role
from probserve.operators import OPERATORS
from probserve.tensors import FLOAT64, Array, Shape, cast, is_on_card


def weighted_gradients(job: Job, plain: Mapping[str, Array], compute: Compute) -> dict[str, Array]:
    """From the gradients that weigh all sums alike."""
    lined_up, weights = job.plan.layout.lined_up, job.arrays[GRAD_OUTPUT.name]
    weights = weights if is_on_card(weights) else cast(weights, FLOAT64, GRAD_OUTPUT.name)
    weights = weights.reshape(lined_up[GRAD_OUTPUT.name])
    names = {f"grad_{name}": name for name in job.plan.operation.named(Role.PARAMETER)}
    totals = {key: plain[key].reshape(lined_up[n]) for key, n in names.items() if key in plain}
    parts: Mapping[str, Array | None] = totals
    if any(each.shape != _common(each, weights) for each in totals.values()):
        # A parameter is shared by sums of different weights.
        gradients = compute(_with_own_parameters(job, weights.shape)).gradients[1:]
        parts = dict(zip(names, gradients, strict=False))
    return {
        key: _weighted(compute, weights, part, totals[key]).reshape(plain[key].shape)
        for key, part in parts.items()
        if part is not None
    }


def hessian(job: Job, compute: Compute) -> Array:
    """As [sums, unknowns, unknowns]."""
    layout, count = job.plan.layout, len(job.plan.operation.named(Role.PARAMETER))
    call, sums = _with_own_parameters(job, layout.summed_to or ()), math.prod(layout.shape)
    wanted = [0 < position <= count for position in range(len(call.inputs))]
    call = replace(call, wants_value=bool(layout.components), wants_gradient=wanted)
    like = np.eye(layout.unknowns // count)  # which components pair up

    def placed(entry: Array, first: int, second: int, components: Array) -> Array:
        pair = np.zeros((count, count))
        pair[first, second] = pair[second, first] = 1
        place = (pair * components)[None]  # with components there is only one parameter
        entry = entry.reshape((sums, 1, entry.shape[-1] if layout.components else 1))
        return _weighted(compute, place, entry, stretched(entry, _common(place, entry)))

    def parts() -> Iterator[Array]:
        for i in range(count):
            row = compute(call.hessian_row(1 + i))
            entries = [each for each in row.gradients if each is not None]
            yield from (placed(entries[j], i, j, like) for j in range(i, count))
            if row.value is not None:  # which all pairs of unlike components share
                yield placed(row.value, i, i, 1 - like)

    return reduce(partial(_added, compute), parts())


def _with_own_parameters(job: Job, sums: Shape) -> Call:
    """The job's call, with a copy of each parameter for each of these sums."""
    call, count = job.call(), len(job.plan.operation.named(Role.PARAMETER))
    for position, array in enumerate(call.inputs[1 : 1 + count], 1):
        call.inputs[position] = stretched(array, np.broadcast_shapes(array.shape, sums))
        if call.groups and sums[0] != 1:
            call.groups.inputs[position] = True
    return replace(call, wants_value=False, bounds=(), prepared={})  # the first call checked them


def _weighted(compute: Compute, weights: Array, terms: Array, like: Array) -> Array:
    """The products, summed to the shape of `like`. A weight of 0 gives 0, whatever the term is."""
    product = compute(_operator_call("mul", [like, terms], weights)).gradients[0]
    assert product is not None
    return product


def _added(compute: Compute, lhs: Array, rhs: Array) -> Array:
    total = compute(_operator_call("add", [lhs, rhs], None)).value
    assert total is not None
    return total


def _operator_call(name: str, operands: list[Array], weight: Array | None) -> Call:
    """For the value or, with a weight, for the first operand's gradient."""
    return Call(
        formula=OPERATORS[name].formula,
        dtype=FLOAT64,
        shape=_common(*operands),
        is_log=False,
        check_support=True,
        simplex_tolerance=0,
        wants_value=weight is None,
        wants_gradient=[weight is not None, False],
        summed_to=None,
        bounds=(),
        prepared={},
        inputs=operands,
        weight=weight,
    )


def _common(*arrays: Array) -> Shape:
    return np.broadcast_shapes(*(each.shape for each in arrays))
