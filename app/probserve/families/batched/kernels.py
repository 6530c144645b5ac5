"""Calls of the kernels for an estimator, whose parameters are not checked."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from probserve.backends.protocol import Call, Compute, Positions
from probserve.distributions.common.intervals import Ends, Intervals
from probserve.distributions.common.observations import Observations
from probserve.formulas import Formula
from probserve.tensors import FLOAT64, Array


def observations_of(
    compute: Compute,
    check_limits: Callable[..., None],
    sample: Array,
    weights: Array,
    exposure: Array | None = None,
    ends: Ends | None = None,
    simplex_tolerance: float = 0,
    **others: Any,
) -> Observations:
    """With the kernels that evaluate them."""
    intervals = ends and Intervals.of(partial(run_pointwise, compute), ends, weights, exposure)
    evaluate = partial(_run_density, compute, simplex_tolerance)
    return Observations(
        sample, weights, exposure, evaluate, check_limits, ends=ends, intervals=intervals, **others
    )


def _run_density(
    compute: Compute,
    tolerance: float,
    data: Observations,
    formula: Formula,
    parameters: Sequence[Array],
    row: int | None,
) -> list[Array]:
    """An `Evaluate`, given the first two."""
    inputs = [data.sample, *parameters, *([] if data.exposure is None else [data.exposure])]
    call = _call(
        formula,
        data.sample.shape,
        inputs,
        range(len(parameters) if row is None else 1 + row),
        weight=data.weights[..., None] if formula.has_components else data.weights,
        wants_value=row is None,
        simplex_tolerance=tolerance,
        check_support=data.check_support,
        summed_to=(len(data.sample), 1, 1)[: data.sample.ndim],
    )
    outputs = compute(call if row is None else call.hessian_row(1 + row))
    gradients = [each for each in outputs.gradients if each is not None]
    return gradients if outputs.value is None else [outputs.value.ravel(), *gradients]


def run_pointwise(
    compute: Compute,
    formula: Formula,
    inputs: list[Array],
    wanted: Sequence[int] = (),
    **switches: Any,
) -> list[Array]:
    """A `Pointwise`, given the first."""
    shape = np.broadcast_shapes(*(each.shape for each in inputs))
    ones = {"weight": np.ones((1,) * len(shape))} if wanted else {}
    outputs = compute(_call(formula, shape, inputs, wanted, **ones | switches))
    return [each for each in (outputs.value, *outputs.gradients) if each is not None]


def run_draws(compute: Compute, formula: Formula, inputs: list[Array], at: Positions) -> Array:
    sample = compute(_call(formula, at.shape, inputs, ()).at(at)).value
    assert sample is not None
    return sample


def _call(
    formula: Formula, shape: tuple[int, ...], inputs: list[Array], wanted: Sequence[int], **own: Any
) -> Call:
    """For logarithms in float64, with gradients for the `wanted` ones of the parameters."""
    usual: dict[str, Any] = {"weight": None, "wants_value": True, "summed_to": None}
    usual |= {"is_log": True, "check_support": True, "simplex_tolerance": 0}
    return Call(
        formula=formula,
        dtype=FLOAT64,
        shape=shape,
        inputs=inputs,
        wants_gradient=[position - 1 in wanted for position in range(len(inputs))],
        bounds=(),
        prepared={},
        **usual | own,
    )
