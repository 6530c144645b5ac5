"""Estimating regressions whose coefficients are all determined, or are held at 0."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from probserve.distributions.common.observations import ROUNDING, Status
from probserve.distributions.common.regression import Regression
from probserve.families.fit.batches import Footprint
from probserve.families.fit.reasons import Reason
from probserve.families.glm.coefficients import Model, Solution, best_coefficients, rows_of
from probserve.families.glm.inference import Method
from probserve.families.glm.matrices import taken, times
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
    weights: Array  # each observation's information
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
    is_unequal = run.variance * (1 if reruns else run.weights.max(1)) > _ILL_CONDITIONED
    runs_again = is_unequal | (run.outputs["status"] == Status.NOT_CONVERGED)
    runs_again &= np.isfinite(run.outputs["loglik"]) & (reruns + 1 < len(_MOST_PASSES))
    if len(done := np.flatnonzero(~runs_again)):
        yield Solved(rows[done], rows_of(run.outputs, done), taken(run.fits, done))
    for part in in_pieces(np.flatnonzero(runs_again), *model.design.columns.shape[1:]):
        own = rows[part]
        state = model.rows(own), run.coordinates[part], run.weights[part], is_infinite[own]
        again = _rerun(method, *state, _MOST_PASSES[reruns + 1])
        yield from _settled(method, model, is_infinite, own, again, reruns + 1)


def _rerun(
    method: Method,
    model: Model[Any],
    coordinates: Array,
    weights: Array,
    is_infinite: Array,
    passes: int,
) -> _Run:
    """What only means far below rounding would determine is as good as infinite, and stays put."""
    design, change = model.design.reweighted(weights)
    start = np.linalg.solve(change, coordinates[..., None])[..., 0]
    held, negligible = times(change, start * design.is_null), design.null_space()
    own = replace(model, design=design, offset=model.predict(held))
    is_infinite = is_infinite | negligible.moves_coefficients()
    run = _fitted(method, own, start * ~design.is_null, is_infinite, passes)
    coefficients = run.fits.coefficients + model.design.coefficients(held)
    fits = run.fits._replace(coefficients=coefficients, negligible=negligible)
    return run._replace(fits=fits, coordinates=held + times(change, run.coordinates))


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


def _scale(method: Method, model: Model[Any], start: Array, passes: int) -> _Scale:
    name = model.kind.scale_name
    if name is None or name in model.given:
        value = model.given.get(name, np.zeros(len(start)))
        return _Scale(value, best_coefficients(model, value, start))
    profile = ScaleProfile(model, start, method.cox_reid, passes)
    value, status = profile.best_scale()
    peak, solution = profile.solved_at(value, np.arange(len(start)))
    error = np.where(value > 0, (-peak.bend) ** -0.5, np.nan)
    status[(value > 0) & ~(peak.bend < 0)] = Status.NOT_CONVERGED
    is_joint = profile.is_likelihood and method.information != "expected"
    sway = profile.drift * np.where(value > 0, error, 0)[:, None] if is_joint else None
    is_exact = profile.runs_to_an_exact_fit & np.isnan(value)
    if not method.distribution.is_discrete:
        is_exact |= _is_exact(model, profile.pilot) | _is_exact(model, solution)
    return _Scale(value, solution, status, error, sway, is_exact)


def _fitted(
    method: Method, model: Model[Any], start: Array, is_infinite: Array, passes: int
) -> _Run:
    scale, design = _scale(method, model, start, passes), model.design
    solution = scale.solution
    point = model.at(solution.predictor, scale.value)
    coefficients, outputs = design.coefficients(solution.coordinates), {"loglik": point.loglik()}
    if name := model.kind.scale_name:
        outputs |= {name: scale.value.copy(), f"se_{name}": np.full(len(start), scale.error)}
    if method.assumes_the_variance:
        outputs["pearson"] = model.data.total(point.score * (point.score / point.expected))

    is_all_zero = ~model.data.sample.any(1) & method.distribution.is_discrete
    is_lost = ~np.isfinite(outputs["loglik"] + scale.value + coefficients.sum(1))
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
    covariance, rounding = _covariance(method, model, point, scale)
    for each in (*outputs.values(), coefficients, covariance):
        each[status == Status.NO_ESTIMATE] = np.nan
    outputs |= {"status": status, "reason": np.select(conditions, [*in_order], Reason.NONE)}

    basis = design.basis * ~design.is_null[:, None]
    value = outputs[name] if name else scale.value
    fits = Estimates(coefficients, value, covariance, rounding, basis, design.scales, is_infinite)
    variance = np.abs(np.einsum("bii->bi", solution.covariance) * ~design.is_null).sum(1)
    return _Run(outputs, fits, solution.coordinates, model.data.weights * point.observed, variance)


def _covariance(
    method: Method, model: Model[Any], point: Regression, scale: _Scale
) -> tuple[Array, Array | None]:
    """Of the coordinates, before any allowance for a small sample. Also a sandwich's rounding."""
    inverse, sway = scale.solution.covariance, scale.sway
    if method.information == "expected" and point.expected is not point.observed:
        inverse = model.inverse_information(point.expected)[0]
    if sway is not None:
        inverse = inverse + _outer(sway, sway)
    if not method.is_robust:
        return inverse.copy(), None
    meat = model.design.gram(model.data.weights * point.score**2)
    rounding = inverse * (_SANDWICH_ROUNDING * np.einsum("bii->b", meat))[:, None, None] @ inverse
    sandwich = inverse @ meat @ inverse
    if sway is not None:  # an observation also moves the coordinates through the scale
        pull = np.nan_to_num(_scale_scores(point) * scale.error[:, None])
        shared = _outer(times(inverse, model.project(point.score * pull)), sway)
        sandwich += shared + shared.mT + _outer(sway, sway * model.data.total(pull**2)[:, None])
    return sandwich, rounding


def _scale_scores(point: Any) -> Array:
    """Each log density's derivative in the scale, from a fit of that observation alone."""
    shape = point.predictor.shape

    def column(table: Array) -> Array:
        return np.broadcast_to(table, shape).reshape(-1, 1)

    alone = replace(point.data.with_tables(column), weights=column(np.ones(1)))
    slopes = type(point)(alone, column(point.predictor), column(point.scale)).by_scale().slope
    return np.asarray(slopes.reshape(shape))


def _outer(first: Array, second: Array) -> Array:
    return np.asarray(first[..., None] * second[:, None])


def _is_exact(model: Model[Any], solution: Solution) -> Array:
    """Whether the residuals are only what rounding the predictors' terms leaves."""
    is_counted, unit = model.data.weights > 0, model.unit[:, None]
    terms = np.abs(times(model.design.basis, solution.coordinates) / unit).sum(1)
    terms += np.linalg.norm((np.abs(model.offset) / unit + 1) * is_counted, axis=1)
    residuals = np.linalg.norm(solution.predictor * is_counted / unit, axis=1)
    return np.asarray(residuals <= ROUNDING * terms)
