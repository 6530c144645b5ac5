"""The outputs of regressions whose coefficients are all determined, or are held at 0."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from probserve.distributions.common.distribution import Distribution
from probserve.distributions.common.observations import ROUNDING, Status
from probserve.distributions.common.special import sc
from probserve.families.fit.batches import Footprint
from probserve.families.fit.reasons import Reason
from probserve.families.glm.coefficients import Model, Solution, best_coefficients
from probserve.families.glm.design import Design
from probserve.families.glm.matrices import dot, times
from probserve.families.glm.profile import Prior, ScaleProfile
from probserve.tensors import Array

_ILL_CONDITIONED = 1e8


class Method(NamedTuple):
    distribution: Distribution
    cox_reid: bool
    is_expected: bool  # the information is; otherwise it is the observed one
    wants_covariance: bool


def estimates(
    method: Method, model: Model[Any], start: Array, is_infinite: Array
) -> dict[str, Array]:
    """Those whose observations inform very unequally run again, on a design that allows for it."""
    design, (outputs, solution, weights) = model.design, _fitted(method, model, start, is_infinite)
    variances = np.einsum("bii->bi", solution.covariance) * ~design.is_null
    condition = np.abs(variances).sum(1) * weights.max(1)
    is_unequal = (condition > _ILL_CONDITIONED) & (outputs["status"] != Status.NO_ESTIMATE)
    for rows in in_pieces(np.flatnonzero(is_unequal), *design.columns.shape[1:]):
        part = model.rows(rows)
        own, start = part.design.reweighted(weights[rows], solution.coordinates[rows])
        again, *_ = _fitted(method, replace(part, design=own), start, is_infinite[rows])
        for name, values in again.items():
            outputs[name][rows] = values
    return outputs


def in_pieces(rows: Array, columns: int, observations: int) -> Iterator[Array]:
    """As many at a time as may each have a design of their own."""
    step = Footprint(columns, columns * columns).fits_a_batch(observations)
    return (rows[start : start + step] for start in range(0, len(rows), step))


def _fitted(
    method: Method, model: Model[Any], start: Array, is_infinite: Array
) -> tuple[dict[str, Array], Solution, Array]:
    """The outputs, the solution behind them, and each observation's information there."""
    name, count, is_exact = model.kind.scale_name, len(start), np.zeros(len(start), bool)
    given, distribution = model.given, method.distribution
    is_estimated = name is not None and name not in given
    if is_estimated:
        prior = Prior(given["prior_alpha"], given["prior_width"]) if given else None
        profile = ScaleProfile(model, start, method.cox_reid, prior)
        scale, status = profile.best_scale()
        peak, solution = profile.solved_at(scale, np.arange(count))
        variance = np.where(scale > 0, -1 / peak.bend, np.nan)
        if not distribution.is_discrete:
            is_exact = _is_exact(model, profile.pilot) | _is_exact(model, solution)
    else:
        scale, status = given.get(name, np.zeros(count)).copy(), np.full(count, Status.CONVERGED)
        solution, variance = best_coefficients(model, scale, start), np.full(count, np.nan)

    point, covariance = model.at(solution.predictor, scale), solution.covariance
    if method.is_expected and point.expected is not point.observed:
        covariance = model.inverse_information(point.expected)[0]
    elif is_estimated and not (method.is_expected or method.cox_reid or prior):
        drift = profile.drift * np.sqrt(np.where(scale > 0, variance, 0))[:, None]
        covariance = covariance + drift[:, None] * drift[..., None]
    outputs = _coefficients(model.design, solution.coordinates, covariance, is_infinite, method)
    outputs |= {"loglik": point.loglik(), str(name): scale, f"se_{name}": np.sqrt(variance)}

    is_all_zero = ~model.data.sample.any(1) & distribution.is_discrete
    is_lost = ~np.isfinite(outputs["loglik"] + scale + outputs["coefficients"].sum(1))
    in_order = {
        Reason.CONSTANT: (is_exact, Status.NO_ESTIMATE),
        Reason.BEYOND_FLOAT64: (is_lost, Status.NO_ESTIMATE),
        Reason.ALL_ZERO: (is_all_zero, Status.ON_BOUNDARY),
        Reason.NONE: (
            ~solution.is_converged | (status == Status.NOT_CONVERGED),
            Status.NOT_CONVERGED,
        ),
        Reason.INFINITE_COEFFICIENT: (is_infinite.any(1), Status.ON_BOUNDARY),
        Reason.NOT_OVERDISPERSED: (status == Status.ON_BOUNDARY, Status.ON_BOUNDARY),
    }
    conditions, statuses = zip(*in_order.values(), strict=True)
    status = np.select(conditions, statuses, Status.CONVERGED)
    weights = model.data.weights * point.observed
    for each in outputs.values():
        each[status == Status.NO_ESTIMATE] = np.nan
    reason = np.select(conditions, [*in_order], Reason.NONE)
    return outputs | {"status": status, "reason": reason}, solution, weights


def _coefficients(
    design: Design, coordinates: Array, covariance: Array, is_infinite: Array, method: Method
) -> dict[str, Array]:
    basis, scales = (
        design.basis * ~design.is_null[:, None],
        np.where(is_infinite, np.nan, design.scales),
    )
    covariance = basis @ covariance @ basis.mT
    coefficients = design.coefficients(coordinates)
    errors = np.sqrt(np.einsum("bii->bi", covariance)) / scales
    outputs = {
        "coefficients": coefficients,
        "coefficient_errors": errors,
        "p_values": 2 * sc.ndtr(-np.abs(coefficients / errors)),
    }
    if method.wants_covariance:
        outputs["covariance"] = (
            (covariance + covariance.mT) / 2 / scales[:, None] / scales[..., None]
        )
    return outputs


def _is_exact(model: Model[Any], solution: Solution) -> Array:
    """Whether the residuals are only what rounding the predictors' terms leaves."""
    is_counted = model.data.weights > 0
    terms = np.abs(times(model.design.basis, solution.coordinates)).sum(1)
    unit = model.unit[:, None]
    residuals, offset = (
        solution.predictor * is_counted / unit,
        (np.abs(model.offset) / unit + 1) * is_counted,
    )
    return np.asarray(
        np.sqrt(dot(residuals, residuals))
        <= ROUNDING * (terms / model.unit + np.sqrt(dot(offset, offset)))
    )
