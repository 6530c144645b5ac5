"""A batch of fits through its distribution's estimator, with the rules that all share."""

from collections.abc import Iterator, Mapping

import numpy as np

from probserve.distributions import DISTRIBUTIONS
from probserve.distributions.common.distribution import Distribution
from probserve.distributions.common.fitting import Estimate, Fixed
from probserve.distributions.common.observations import Sample
from probserve.engine.plan import Plan
from probserve.estimation.matrices import diagonals
from probserve.estimation.outcomes import Status
from probserve.families.fit.reasons import reasons
from probserve.families.fit.run import Part
from probserve.tensors import Array


def fit_batch(plan: Plan, data: Sample, fixed: Fixed, _: Mapping[str, Array]) -> Iterator[Part]:
    distribution = DISTRIBUTIONS[plan.operation.subject]
    entries, formula = distribution.parameters, distribution.formula_for(data)
    is_all_fixed = len(fixed) == len(entries)
    estimate = Estimate({}, {}) if is_all_fixed else _estimate(distribution, data, fixed)
    outputs = {}
    for entry in entries:
        values = fixed[entry.name] if entry.name in fixed else estimate.parameters[entry.name]
        is_outside = entry.domain is not None and entry.domain.excludes(values)
        outputs[entry.name] = np.where(is_outside, np.nan, values)
    columns = [each[:, None] for each in outputs.values()]
    loglik = data.reduce(lambda part: part.gradients(formula, columns)[0])
    if "covariance" in plan.outputs:
        outputs["covariance"] = _covariance(outputs, estimate)
    outputs |= {f"se_{name}": errors for name, errors in estimate.standard_errors.items()}
    outputs |= {"loglik": loglik, "status": np.broadcast_to(estimate.status, loglik.shape)}
    exists = np.isfinite(loglik) & (data.size > 0)
    yield np.flatnonzero(exists), {name: each[exists] for name, each in outputs.items()}
    if "reason" in plan.outputs:
        facts = outputs["status"] == Status.ON_BOUNDARY, exists, plan.simplex_tolerance
        found = reasons(distribution, data, fixed, *facts, estimate.is_unbounded)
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
