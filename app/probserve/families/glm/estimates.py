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
from probserve.families.glm.matrices import times
from probserve.families.glm.profile import ScaleProfile
from probserve.tensors import Array

_ILL_CONDITIONED = 1e8
_MOST_RERUNS = 3


class Method(NamedTuple):
    distribution: Distribution
    cox_reid: bool
    is_expected: bool  # the information is; otherwise it is the observed one
    wants_covariance: bool


def estimates(
    method: Method, model: Model[Any], start: Array, is_infinite: Array
) -> dict[str, Array]:
    """Those whose observations inform very unequally run again, on a design that allows for it."""
    outputs, solution, weights = _fitted(method, model, start, is_infinite)
    coordinates = solution.coordinates
    is_unequal = _variance(model.design, solution) * weights.max(1) > _ILL_CONDITIONED
    for _ in range(_MOST_RERUNS):
        runs_again = is_unequal | (outputs["status"] == Status.NOT_CONVERGED)
        chosen = np.flatnonzero(runs_again & np.isfinite(outputs["loglik"]))
        for rows in in_pieces(chosen, *model.design.columns.shape[1:]):
            state = model.rows(rows), coordinates[rows], weights[rows], is_infinite[rows]
            again, coordinates[rows], weights[rows], is_unequal[rows] = _rerun(method, *state)
            for name, values in again.items():
                outputs[name][rows] = values
    return outputs


def _variance(design: Design, solution: Solution) -> Array:
    """Of all the coordinates together."""
    return np.asarray(np.abs(np.einsum("bii->bi", solution.covariance) * ~design.is_null).sum(1))


def _rerun(
    method: Method, model: Model[Any], coordinates: Array, weights: Array, is_infinite: Array
) -> tuple[dict[str, Array], Array, Array, Array]:
    """What only means far below rounding would determine is as good as infinite, and stays put."""
    design, change = model.design.reweighted(weights)
    start = np.linalg.solve(change, coordinates[..., None])[..., 0]
    held = times(change, start * design.is_null)
    own = replace(model, design=design, offset=model.predict(held))
    is_infinite = is_infinite | design.undetermined()
    outputs, solution, weights = _fitted(method, own, start * ~design.is_null, is_infinite)
    outputs["coefficients"] += model.design.coefficients(held)
    is_still_unequal = _variance(design, solution) > _ILL_CONDITIONED
    return outputs, held + times(change, solution.coordinates), weights, is_still_unequal


def in_pieces(rows: Array, columns: int, observations: int) -> Iterator[Array]:
    """As many at a time as may each have a design of their own."""
    step = Footprint(columns, columns * columns).fits_a_batch(observations)
    return (rows[start : start + step] for start in range(0, len(rows), step))


class _Scale(NamedTuple):
    """sigma or alpha, and the coefficients that go with it."""

    value: Array
    solution: Solution
    status: Any = Status.CONVERGED
    error: Any = np.nan
    sway: Array | None = None  # how far one such error moves the coordinates, if that counts
    is_exact: Any = False  # so is the fit, which leaves no scale


def _scale(method: Method, model: Model[Any], start: Array) -> _Scale:
    name = model.kind.scale_name
    if name is None or name in model.given:
        value = model.given.get(name, np.zeros(len(start)))
        return _Scale(value, best_coefficients(model, value, start))
    profile = ScaleProfile(model, start, method.cox_reid)
    value, status = profile.best_scale()
    peak, solution = profile.solved_at(value, np.arange(len(start)))
    error = np.where(value > 0, (-peak.bend) ** -0.5, np.nan)
    status[(value > 0) & ~(peak.bend < 0)] = Status.NOT_CONVERGED
    is_joint = profile.is_likelihood and not method.is_expected
    sway = profile.drift * np.where(value > 0, error, 0)[:, None] if is_joint else None
    is_exact = profile.runs_to_an_exact_fit & np.isnan(value)
    if not method.distribution.is_discrete:
        is_exact |= _is_exact(model, profile.pilot) | _is_exact(model, solution)
    return _Scale(value, solution, status, error, sway, is_exact)


def _fitted(
    method: Method, model: Model[Any], start: Array, is_infinite: Array
) -> tuple[dict[str, Array], Solution, Array]:
    """The outputs, the solution behind them, and each observation's information there."""
    scale = _scale(method, model, start)
    solution = scale.solution
    point, covariance = model.at(solution.predictor, scale.value), solution.covariance
    if method.is_expected and point.expected is not point.observed:
        covariance = model.inverse_information(point.expected)[0]
    if scale.sway is not None:
        covariance = covariance + scale.sway[:, None] * scale.sway[..., None]
    outputs = _coefficients(model.design, solution.coordinates, covariance, is_infinite, method)
    outputs["loglik"] = point.loglik()
    if name := model.kind.scale_name:
        outputs |= {name: scale.value.copy(), f"se_{name}": np.full(len(start), scale.error)}

    is_all_zero = ~model.data.sample.any(1) & method.distribution.is_discrete
    is_lost = ~np.isfinite(outputs["loglik"] + scale.value + outputs["coefficients"].sum(1))
    is_unfinished = ~solution.is_converged | (scale.status == Status.NOT_CONVERGED)
    in_order = {
        Reason.CONSTANT: (scale.is_exact, Status.NO_ESTIMATE),
        Reason.BEYOND_FLOAT64: (is_lost, Status.NO_ESTIMATE),
        Reason.ALL_ZERO: (is_all_zero, Status.ON_BOUNDARY),
        Reason.NONE: (is_unfinished, Status.NOT_CONVERGED),
        Reason.INFINITE_COEFFICIENT: (is_infinite.any(1), Status.ON_BOUNDARY),
        Reason.NOT_OVERDISPERSED: (scale.status == Status.ON_BOUNDARY, Status.ON_BOUNDARY),
    }
    conditions, statuses = zip(*in_order.values(), strict=True)
    status = np.select(conditions, statuses, Status.CONVERGED)
    for each in outputs.values():
        each[status == Status.NO_ESTIMATE] = np.nan
    outputs |= {"status": status, "reason": np.select(conditions, [*in_order], Reason.NONE)}
    return outputs, solution, model.data.weights * point.observed


def _coefficients(
    design: Design, coordinates: Array, covariance: Array, is_infinite: Array, method: Method
) -> dict[str, Array]:
    basis = design.basis * ~design.is_null[:, None]
    covariance, scales = basis @ covariance @ basis.mT, np.where(is_infinite, np.nan, design.scales)
    coefficients = design.coefficients(coordinates)
    errors = np.sqrt(np.einsum("bii->bi", covariance)) / scales
    p_values = 2 * sc.ndtr(-np.abs(coefficients / errors))
    outputs = {"coefficients": coefficients, "coefficient_errors": errors, "p_values": p_values}
    if method.wants_covariance:
        symmetric = (covariance + covariance.mT) / 2
        outputs["covariance"] = symmetric / scales[:, None] / scales[..., None]
    return outputs


def _is_exact(model: Model[Any], solution: Solution) -> Array:
    """Whether the residuals are only what rounding the predictors' terms leaves."""
    is_counted, unit = model.data.weights > 0, model.unit[:, None]
    terms = np.abs(times(model.design.basis, solution.coordinates) / unit).sum(1)
    terms += np.linalg.norm((np.abs(model.offset) / unit + 1) * is_counted, axis=1)
    residuals = np.linalg.norm(solution.predictor * is_counted / unit, axis=1)
    return np.asarray(residuals <= ROUNDING * terms)
