"""Estimating regressions whose coefficients are all determined, or are held at 0."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from probserve.distributions.common.fitting import rows_of
from probserve.distributions.common.observations import ROUNDING, Observations
from probserve.distributions.common.regression import Regression
from probserve.estimation.matrices import diagonals, dot, outer, taken, times
from probserve.estimation.newton import Maximum
from probserve.estimation.outcomes import Reason, Status
from probserve.families.batched.batches import Footprint
from probserve.families.glm.inference import Method
from probserve.families.glm.model import Model
from probserve.families.glm.prediction import Estimates
from probserve.families.glm.profile import ScaleProfile
from probserve.tensors import Array

_ILL_CONDITIONED = 1e8
_SANDWICH_ROUNDING = 1e-14
# Over the observations, in the search for a scale: in the first run, and then in each rerun.
_MOST_PASSES = (1600, 400, 400, 400)


class Solved(NamedTuple):
    rows: Array
    outputs: dict[str, Array]  # those that are one number for each fit
    fits: Estimates


class _Run(NamedTuple):
    outputs: dict[str, Array]
    fits: Estimates
    coordinates: Array
    information: Array  # the most that one observation is expected to give
    variance: Array  # of all the coordinates together


def estimates(
    method: Method, model: Model[Any], start: Array, is_infinite: Array
) -> Iterator[Solved]:
    run = _fitted(method, model, start, is_infinite, _MOST_PASSES[0])
    return _settled(method, model, is_infinite, np.arange(len(start)), run, 0)


def _settled(
    method: Method, model: Model[Any], is_infinite: Array, rows: Array, run: _Run, reruns: int
) -> Iterator[Solved]:
    """Those whose observations inform very unequally run again, on a design that allows for it."""
    is_unequal = run.variance * (1 if reruns else run.information) > _ILL_CONDITIONED
    runs_again = is_unequal | (run.outputs["status"] == Status.NOT_CONVERGED)
    runs_again &= np.isfinite(run.outputs["loglik"]) & (reruns + 1 < len(_MOST_PASSES))
    if len(done := np.flatnonzero(~runs_again)):
        yield Solved(rows[done], rows_of(run.outputs, done), taken(run.fits, done))
    for part in with_own_designs(np.flatnonzero(runs_again), *model.design.columns.shape[1:]):
        own = rows[part]
        state = model.rows(own), run.coordinates[part], run.fits.scale[part], is_infinite[own]
        again = _rerun(method, *state, _MOST_PASSES[reruns + 1])
        yield from _settled(method, model, is_infinite, own, again, reruns + 1)


def _rerun(
    method: Method,
    model: Model[Any],
    coordinates: Array,
    scale: Array,
    is_infinite: Array,
    passes: int,
) -> _Run:
    """What only means far below rounding would determine is as good as infinite, and stays put."""
    design, change = model.design.reweighted(model.at(coordinates, scale).observed)
    start = np.linalg.solve(change, coordinates[..., None])[..., 0]
    held, negligible = times(change, start * design.is_null), design.null_space()
    own = replace(model, design=design, offset=model.predict(held))
    is_infinite = is_infinite | negligible.moves_coefficients()
    run = _fitted(method, own, start * ~design.is_null, is_infinite, passes)
    coefficients = run.fits.coefficients + model.design.coefficients(held)
    fits = run.fits._replace(coefficients=coefficients, negligible=negligible)
    return run._replace(fits=fits, coordinates=held + times(change, run.coordinates))


def with_own_designs(rows: Array, columns: int, observations: int) -> Iterator[Array]:
    """As many at a time as may each have a design of their own."""
    step = Footprint(columns, columns * columns).fits_a_batch(observations)
    return (rows[start : start + step] for start in range(0, len(rows), step))


class _Scale(NamedTuple):
    """sigma or alpha, and the coefficients that go with it."""

    value: Array
    coordinates: Maximum
    likelihood: Regression
    status: Any = Status.CONVERGED
    error: Any = np.nan
    shift: Array | None = None  # how far one such error moves the coordinates, if that counts
    is_exact: Any = np.False_  # so is the fit, which leaves no scale


def _scale(method: Method, model: Model[Any], start: Array, passes: int) -> _Scale:
    name = model.kind.scale_name
    if name is None or name in model.given:
        value = model.given.get(name, np.zeros(len(start)))
        found = model.maximum(value, start)
        return _Scale(value, found, model.at(found.point, value))
    profile = ScaleProfile(model, start, method.cox_reid, passes)
    value, status, is_exact = profile.best_scale()
    peak, found, likelihood = profile.at(value, np.arange(len(start)))
    error = np.where(value > 0, (-peak.hessian[:, 0, 0]) ** -0.5, np.nan)
    status[(value > 0) & np.isnan(error)] = Status.NOT_CONVERGED
    is_joint = profile.is_likelihood and method.information != "expected"
    shift = profile.sensitivity * np.where(value > 0, error, 0)[:, None] if is_joint else None
    if not method.distribution.is_discrete:
        is_exact |= _is_exact(model, profile.pilot) | _is_exact(model, found.point)
    return _Scale(value, found, likelihood, status, error, shift, is_exact)


def _fitted(
    method: Method, model: Model[Any], start: Array, is_infinite: Array, passes: int
) -> _Run:
    scale, design, data = _scale(method, model, start, passes), model.design, model.data
    found, likelihood = scale.coordinates, scale.likelihood
    coefficients, outputs = design.coefficients(found.point), {"loglik": likelihood.loglik}
    if name := model.kind.scale_name:
        outputs |= {name: scale.value.copy(), f"se_{name}": np.full(len(start), scale.error)}
    if method.assumes_the_variance:
        outputs["pearson"] = pearson = 1.0 * model.kind.shows_dispersion(data)
        if pearson.any():
            score = likelihood.score
            pearson *= dot(score / likelihood.expected, _unweighted(score, data))

    exists = np.isfinite(outputs["loglik"] + scale.value + coefficients.sum(1)) & ~scale.is_exact
    exists &= likelihood.expected.any(1)  # or it underflowed
    boundaries = {
        Reason.ALL_ZERO: exists & ~data.sample.any(1) & method.distribution.is_discrete,
        Reason.INFINITE_COEFFICIENT: exists & is_infinite.any(1),
        Reason.NOT_OVERDISPERSED: exists & (scale.status == Status.ON_BOUNDARY),
    }
    converged = (found.status == Status.CONVERGED) & (scale.status != Status.NOT_CONVERGED)
    status = Status.of(exists=exists, converged=converged, on_boundary=sum(boundaries.values()))
    covariance, rounding = _covariance(method, model, scale)
    for each in (*outputs.values(), coefficients, covariance):
        each[~exists] = np.nan
    reason = Reason.of(status, {**boundaries, Reason.CONSTANT: scale.is_exact})

    basis = design.basis * ~design.is_null[:, None]
    value = outputs[name] if name else scale.value
    fits = Estimates(coefficients, value, covariance, rounding, basis, design.scales, is_infinite)
    variance = (diagonals(found.covariance) * ~design.is_null).sum(1)
    information = likelihood.weighted_expected.max(1)
    outputs |= {"status": status, "reason": reason}
    return _Run(outputs, fits, found.point, information, variance)


def _unweighted(table: Array, data: Observations) -> Array:
    """0 for an observation that does not count."""
    return np.asarray(table / np.maximum(data.weights, 5e-324))


def _covariance(method: Method, model: Model[Any], scale: _Scale) -> tuple[Array, Array | None]:
    """Of the coordinates, before any allowance for a small sample. Also a sandwich's rounding."""
    inverse, likelihood, shift = scale.coordinates.covariance, scale.likelihood, scale.shift
    if method.information == "expected":
        inverse = model.inverse_expected_information(likelihood).matrices
    if shift is not None:
        inverse = inverse + outer(shift, shift)
    if not method.is_robust:
        return inverse.copy(), None
    meat = model.design.gram(likelihood.score * _unweighted(likelihood.score, model.data))
    rounding = inverse * (_SANDWICH_ROUNDING * np.einsum("bii->b", meat))[:, None, None] @ inverse
    sandwich = inverse @ meat @ inverse
    if shift is not None:  # an observation also moves the coordinates through the scale
        apart: Any = replace(
            likelihood, scale=np.broadcast_to(likelihood.scale, likelihood.score.shape)
        )
        pull = np.nan_to_num(_unweighted(apart.scale_score, model.data) * scale.error[:, None])
        shared = outer(times(inverse, model.design.project(likelihood.score * pull)), shift)
        sandwich += shared + shared.mT + outer(shift, shift * model.data.total(pull**2)[:, None])
    return sandwich, rounding


def _is_exact(model: Model[Any], coordinates: Array) -> Array:
    """Whether the residuals are only what rounding the predictors' terms leaves."""
    is_counted, unit, own = (
        model.data.weights > 0,
        model.unit[:, None],
        model.kind.start(model.data),
    )
    terms = np.abs(times(model.design.basis, coordinates) / unit).sum(1)
    terms += np.linalg.norm(((np.abs(model.offset) + np.abs(own)) / unit + 1) * is_counted, axis=1)
    residuals = np.linalg.norm((model.predict(coordinates) - own) * is_counted / unit, axis=1)
    return np.asarray(residuals <= ROUNDING * terms)
