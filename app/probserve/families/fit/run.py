"""Running a fit: batch by batch through an estimator, with the rules that all share."""

import math
from functools import partial

import numpy as np

from probserve.backends.protocol import Call, Cancellation
from probserve.distributions import DISTRIBUTIONS
from probserve.distributions.common.distribution import Distribution
from probserve.distributions.common.observations import (
    Estimate,
    Fixed,
    LogLikelihood,
    Observations,
    Status,
)
from probserve.domains import refuse_out_of_bounds
from probserve.engine.calls import Compute, groups_of, lined_up
from probserve.engine.plan import Job
from probserve.engine.results import Result
from probserve.families.fit.batches import Batch, batches
from probserve.families.fit.reasons import Reason, reasons
from probserve.fields import EXPOSURE, WEIGHTS
from probserve.tensors import FLOAT64, INT64, Array, dtype_name


def _evaluate(
    compute: Compute, tolerance: float, data: Observations, name: str, parameters: tuple[Array, ...]
) -> LogLikelihood:
    """Runs a distribution's kernel for an estimator, whose parameters are not checked."""
    exposure = [] if data.exposure is None else [data.exposure]
    formula = DISTRIBUTIONS[name].formulas[len(exposure)]
    call = Call(
        formula=formula,
        dtype=FLOAT64,
        shape=data.sample.shape,
        inputs=[data.sample, *(each[:, None] for each in parameters), *exposure],
        weight=data.weights[..., None] if formula.has_components else data.weights,
        wants_value=True,
        wants_gradient=[False, *[True] * len(parameters), *[False] * len(exposure)],
        simplex_tolerance=tolerance,
        is_log=True,
        check_support=True,
        bounds=(),
        prepared={},
        summed_to=(len(data.sample), 1, 1)[: data.sample.ndim],
    )
    outputs = compute(call)
    value, *gradients = (a[:, 0] for a in (outputs.value, *outputs.gradients) if a is not None)
    return LogLikelihood(value.ravel(), gradients)


@np.errstate(all="ignore")
def run_fit(job: Job, compute: Compute, cancellation: Cancellation) -> Result:
    plan, arrays, groups = job.plan, lined_up(job), groups_of(job)
    refuse_out_of_bounds(plan.bounds, arrays)  # estimators read them before any kernel does
    distribution, layout = DISTRIBUTIONS[plan.operation.subject], plan.layout
    evaluate = partial(_evaluate, compute, plan.simplex_tolerance)
    count = math.prod(layout.shape)
    results: dict[str, Array] = {
        name: np.full((count, *shape[len(layout.shape) :]), np.nan)
        for name, shape in plan.outputs.items()
    }
    results["status"] = np.full(count, Status.NO_ESTIMATE, INT64)
    if "reason" in results:
        results["reason"] = np.full(count, Reason.NO_OBSERVATIONS, INT64)
    missing = 0
    named = dict(zip(plan.shapes, arrays, strict=True))
    for batch in batches(layout, named, groups.index.ravel() if groups else None):
        tables, dropped = _observations(batch, distribution.sample.name)
        data = Observations(*tables, evaluate, cancellation.check)
        missing += dropped
        fixed = {
            name: batch.tables[name][:, 0].astype(np.float64)
            for name in plan.operation.optional
            if name in batch.tables
        }
        outputs, exists = _fit(distribution, data, fixed)
        for name in outputs.keys() & results.keys():
            results[name][batch.fits[exists]] = outputs[name][exists]
        if "reason" in results:
            results["reason"][batch.fits] = reasons(
                distribution,
                data,
                fixed,
                status=outputs["status"],
                exists=exists,
                simplex_tolerance=plan.simplex_tolerance,
            )
    tensors = {name: results[name].reshape(shape) for name, shape in plan.outputs.items()}
    return Result(tensors, {"missing": missing, "dtype": dtype_name(plan.dtype), "device": "cpu"})


def _observations(batch: Batch, sample_name: str) -> tuple[tuple[Array, Array, Array | None], int]:
    """The batch's sample, weights and exposure, and how many observations are missing."""
    shape = batch.is_padding.shape

    def table(name: str) -> Array:
        """An input as [fits, observations], without any components' axis."""
        given = batch.tables[name]
        return np.broadcast_to(given.reshape(given.shape[:2]).astype(np.float64, copy=False), shape)

    sample = batch.tables[sample_name].astype(np.float64, copy=False)
    sample = np.broadcast_to(sample, shape + sample.shape[2:])
    exposure = table(EXPOSURE.name) if EXPOSURE.name in batch.tables else None
    is_missing = np.isnan(sample).reshape(*shape, -1).any(-1) & ~batch.is_padding
    given_weights = table(WEIGHTS.name) if WEIGHTS.name in batch.tables else 1.0
    weights = np.where(is_missing | batch.is_padding, 0.0, given_weights)
    if exposure is not None:  # a count that could only have been 0 says nothing
        weights[(exposure == 0) & (sample == 0)] *= 0
    is_counted = weights != 0
    if not is_counted.all():
        columns = np.where(is_counted, np.arange(shape[1]), is_counted.argmax(1)[:, None])
        stand_ins = np.arange(shape[0])[:, None], columns
        sample, exposure = sample[stand_ins], None if exposure is None else exposure[stand_ins]
    return (sample, weights, exposure), int(is_missing.sum())


def _fit(
    distribution: Distribution, data: Observations, fixed: Fixed
) -> tuple[dict[str, Array], Array]:
    """The outputs by name, and the rows that have an estimate."""
    entries = distribution.parameters
    is_all_fixed = len(fixed) == len(entries)
    estimate = Estimate({}, {}) if is_all_fixed else _estimate(distribution, data, fixed)
    outputs = {}
    for entry in entries:
        values = fixed[entry.name] if entry.name in fixed else estimate.parameters[entry.name]
        is_outside = entry.domain is not None and entry.domain.excludes(values)
        outputs[entry.name] = np.where(is_outside, np.nan, values)
    loglik = data.likelihood(distribution.name, *outputs.values()).value
    outputs |= {f"se_{name}": errors for name, errors in estimate.standard_errors.items()}
    outputs |= {"loglik": loglik, "status": np.broadcast_to(estimate.status, loglik.shape)}
    return outputs, np.isfinite(loglik) & (data.size > 0)


def _estimate(distribution: Distribution, data: Observations, fixed: Fixed) -> Estimate:
    normalised, growth = data.normalised()
    assert distribution.estimator  # or there would be no such operation
    estimate = distribution.estimator(normalised, fixed)
    errors = {
        name: np.where(np.isfinite(grown), (grown.T / growth).T, np.nan)  # a row may be a vector
        for name, grown in estimate.standard_errors.items()
        if name not in fixed
    }
    return estimate._replace(standard_errors=errors)
