"""Running a fit's plan: batch by batch through an estimator, with the rules that all share."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from probserve.backends.protocol import Call, Outputs
from probserve.catalog.distributions import simplex_tolerance
from probserve.catalog.operations import EXPOSURE, WEIGHTS, Operation
from probserve.engine.fits import continuous, counts
from probserve.engine.fits.batches import Batch, batches
from probserve.engine.fits.observations import Estimate, Estimator, Fixed, Observations, Status
from probserve.engine.plan import Plan
from probserve.tensors import INT64, Array

_ESTIMATORS: dict[str, Estimator] = {
    estimator.__name__: estimator
    for estimator in (
        continuous.uniform,
        continuous.normal,
        continuous.gamma,
        continuous.exponential,
        counts.poisson,
        counts.negative_binomial,
        counts.generalized_negative_binomial,
        continuous.dirichlet,
    )
}


@np.errstate(all="ignore")
def run_fit(
    plan: Plan, lined_up: Mapping[str, Array], compute: Callable[[Call], Outputs]
) -> tuple[dict[str, Array], int]:
    """The plan's outputs, and how many samples are missing."""
    operation, layout, count = plan.operation, plan.layout, math.prod(plan.shape)
    results: dict[str, Array] = {
        name: np.full((count, *shape[len(plan.shape) :]), np.nan)
        for name, shape in plan.outputs.items()
    }
    results["status"] = np.full(count, Status.NO_ESTIMATE, INT64)
    missing = 0
    for batch in batches(layout, lined_up):
        data, dropped = _observations(batch, simplex_tolerance(plan.dtype.name), compute)
        missing += dropped
        fixed = {
            name: batch.tables[name][:, 0].astype(np.float64)
            for name in operation.input_names[1:]
            if name in batch.tables
        }
        outputs, exists = _fit(operation, data, fixed)
        for name in outputs.keys() & results.keys():
            results[name][batch.fits[exists]] = outputs[name][exists]
    return {name: results[name].reshape(shape) for name, shape in plan.outputs.items()}, missing


def _observations(
    batch: Batch, tolerance: float, compute: Callable[[Call], Outputs]
) -> tuple[Observations, int]:
    shape = batch.is_padding.shape

    def table(name: str) -> Array:
        """Without the axis of size 1 that stood for any components."""
        given = batch.tables[name]
        return np.broadcast_to(given.reshape(given.shape[:2]).astype(np.float64, copy=False), shape)

    sample = batch.tables["sample"].astype(np.float64, copy=False)
    sample = np.broadcast_to(sample, shape + sample.shape[2:])
    exposure = table(EXPOSURE.name) if EXPOSURE.name in batch.tables else None
    is_missing = np.isnan(sample).reshape(*shape, -1).any(-1) & ~batch.is_padding
    given_weights = table(WEIGHTS.name) if WEIGHTS.name in batch.tables else 1.0
    weights = np.where(is_missing | batch.is_padding, 0.0, given_weights)
    is_counted = weights != 0
    if not is_counted.all():
        columns = np.where(is_counted, np.arange(shape[1]), is_counted.argmax(1)[:, None])
        stand_ins = np.arange(shape[0])[:, None], columns
        sample, exposure = sample[stand_ins], None if exposure is None else exposure[stand_ins]
    return Observations(sample, weights, exposure, tolerance, compute), int(is_missing.sum())


def _fit(operation: Operation, data: Observations, fixed: Fixed) -> tuple[dict[str, Array], Array]:
    """The outputs by name, and the rows that have an estimate."""
    entries = operation.inputs[1:]
    is_all_fixed = len(fixed) == len(entries)
    estimate = Estimate({}, {}) if is_all_fixed else _estimate(operation.kernel, data, fixed)
    outputs = {}
    for entry in entries:
        values = fixed[entry.name] if entry.name in fixed else estimate.parameters[entry.name]
        is_outside = entry.domain is not None and entry.domain.excludes(values)
        outputs[entry.name] = np.where(is_outside, np.nan, values)
    loglik = data.likelihood(operation.kernel, *outputs.values()).value
    outputs |= {f"se_{name}": errors for name, errors in estimate.standard_errors.items()}
    outputs |= {"loglik": loglik, "status": np.broadcast_to(estimate.status, loglik.shape)}
    return outputs, np.isfinite(loglik) & (data.size > 0)


def _estimate(distribution: str, data: Observations, fixed: Fixed) -> Estimate:
    normalised, growth = data.normalised()
    estimate = _ESTIMATORS[distribution](normalised, fixed)
    errors = {
        name: np.where(np.isfinite(grown), (grown.T / growth).T, np.nan)  # a row may be a vector
        for name, grown in estimate.standard_errors.items()
        if name not in fixed
    }
    return estimate._replace(standard_errors=errors)
