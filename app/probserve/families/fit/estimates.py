"""A batch of fits through its distribution's estimator, with the rules that all share."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from probserve.distributions import DISTRIBUTIONS
from probserve.distributions.common.distribution import Distribution
from probserve.distributions.common.fitting import Estimate, Fixed, loglik_of, rows_of
from probserve.distributions.common.observations import Observations, Sample
from probserve.engine.plan import Plan
from probserve.estimation.matrices import diagonals
from probserve.estimation.outcomes import Status
from probserve.families.batched.run import Part
from probserve.families.fit.reasons import reasons
from probserve.tensors import Array


def fit_batch(plan: Plan, data: Sample, fixed: Fixed, _: Mapping[str, Array]) -> Iterator[Part]:
    distribution = DISTRIBUTIONS[plan.operation.subject]
    for rows, some, may_exist in _by_kind(distribution, data, fixed):
        for own, outputs in _fits(plan, some, rows_of(fixed, rows), may_exist):
            yield rows[own], outputs


def _by_kind(
    distribution: Distribution, data: Sample, fixed: Fixed
) -> Iterator[tuple[Array, Sample, bool]]:
    """Some of the fits, their data, and whether they may have an estimate.

    So a fit whose values are all exact is the same, whatever else is in its batch.
    """
    if not data.is_partial:
        yield np.arange(len(data.size)), data, True
        return
    is_partial = data.any(lambda part: part.bounds.is_censored | part.bounds.is_truncated)
    if distribution.is_discrete:  # a mean of 0 makes zeros certain, however they were truncated
        is_partial &= data.any(lambda part: part.sample != 0) | bool(fixed)
    least, greatest = data.span()
    is_one_sided = np.isinf(least) | np.isinf(greatest)
    can_close_in = len(distribution.parameters) > 1 and not distribution.is_discrete
    is_unbounded = (is_one_sided | (can_close_in & (greatest <= least))) & (not fixed)
    if len(rows := np.flatnonzero(~is_partial)):
        yield rows, data.as_exact().rows(rows), True
    for may_exist in (True, False):
        if len(rows := np.flatnonzero(is_partial & (is_unbounded != may_exist))):
            yield rows, data.rows(rows).map(_merged), may_exist


def _merged(data: Observations) -> Observations:
    return replace(data, intervals=data.intervals and data.intervals.merged())


def _fits(plan: Plan, data: Sample, fixed: Fixed, may_exist: bool) -> Iterator[Part]:
    distribution = DISTRIBUTIONS[plan.operation.subject]
    entries, formula = distribution.parameters, distribution.formula_for(data)
    if may_exist and len(fixed) < len(entries):
        estimate = _estimate(distribution, data, fixed)
    else:
        estimate = Estimate({each.name: np.nan * data.size for each in entries}, {})
    outputs = {}
    for entry in entries:
        values = fixed[entry.name] if entry.name in fixed else estimate.parameters[entry.name]
        is_outside = entry.domain is not None and entry.domain.excludes(values)
        outputs[entry.name] = np.where(is_outside, np.nan, values)
    columns = [each[:, None] for each in outputs.values()]
    loglik = loglik_of(data, formula, columns)
    if "covariance" in plan.outputs:
        outputs["covariance"] = _covariance(outputs, estimate)
    outputs |= {f"se_{name}": errors for name, errors in estimate.standard_errors.items()}
    outputs |= {"loglik": loglik, "status": np.broadcast_to(estimate.status, loglik.shape)}
    exists = np.isfinite(loglik) & (data.size > 0)
    yield np.flatnonzero(exists), {name: each[exists] for name, each in outputs.items()}
    if "reason" in plan.outputs:
        facts = outputs["status"] == Status.ON_BOUNDARY, exists, plan.simplex_tolerance
        found = reasons(distribution, data, fixed, *facts, estimate.is_unbounded | data.is_partial)
        yield np.arange(len(exists)), {"reason": found}


def _estimate(distribution: Distribution, data: Sample, fixed: Fixed) -> Estimate:
    normalised, growth = data.normalised()
    estimate = distribution.estimate(normalised, fixed)
    errors = {
        name: np.where(np.isfinite(grown), (grown.T / growth).T, np.nan)  # a row may be a vector
        for name, grown in estimate.standard_errors.items()
        if name not in fixed
    }
    return estimate._replace(standard_errors=errors)


def _covariance(parameters: Mapping[str, Array], estimate: Estimate) -> Array:
    given = estimate.standard_errors
    errors = np.column_stack([given.get(name, np.nan * each) for name, each in parameters.items()])
    covariance: Array = errors[..., None] * estimate.correlations() * errors[:, None]
    diagonals(covariance)[...] = errors**2
    return covariance
