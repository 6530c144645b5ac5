"""The one solver: Newton's method within a trust radius, for a batch of problems."""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

from probserve.estimation.matrices import diagonals, dot, inverted, outer, taken, times
from probserve.estimation.objective import Derivatives, Objective
from probserve.estimation.outcomes import Status
from probserve.tensors import Array

# These are lengths of steps.
TOLERANCE = 1e-7  # Newton's method then leaves about its square
ROUGH_TOLERANCE = 0.3
_SHORT = 1e-3  # if the next step is no shorter, both are rounding
_LONGEST_STRETCHED = 8  # much further on, the Hessian may have underflowed
_LEAST_RADIUS = 1e-12
_LONG = 0.01
_FLAT = 10  # the square of one over which the value hardly curves

# These are shares of the value.
_VALUE_ROUNDING = 1e-10
_SLIGHT_GAIN = 1e-5
_NO_GAIN = 1e-8

_SUFFICIENT_GAIN = 0.1  # of what the gradient promises
_MOST_EVALUATIONS = 300
_MOST_IDLE_STEPS = 3  # that promise no gain, but lead to no maximum

Bounds = tuple[Array, Array]  # the least and the greatest of each unknown
GivesUp = Callable[[Array, Array], Array]  # from points and their problems, as for an objective


class Maximum(NamedTuple):
    point: Array
    value: Array
    covariance: Array  # the inverse of minus the Hessian, before the last step
    status: Array
    gain: Array  # in value, since the start
    evaluations: Array


class _Iterate(NamedTuple):
    point: Array
    value: Array
    gradient: Array
    covariance: Array
    is_concave: Array
    step: Array  # Newton's
    length: Array  # of that step; NaN if the objective is not finite


class _Trust(NamedTuple):
    radius: Array
    stretch: Array  # of the next step, where Newton's have been too short
    is_stalled: Array  # by rounding
    idle_steps: Array


def maximise(
    objective: Objective,
    start: Array,
    *,
    scales: Array | float = 1,
    bounds: Bounds | None = None,
    radius: float = np.inf,
    tolerance: float = TOLERANCE,
    gives_up: GivesUp | None = None,
    least_size: float | None = None,
) -> Maximum:
    """A step's length is the norm of step * `scales`, and at 1 it is neither small nor large.

    The objective must be finite at the start, or there is no estimate. Elsewhere, a value that is
    not finite only fails the step. Finished problems leave the batch, and so do those that have run
    off to a point at which the caller `gives_up`.

    An objective that may level off with no maximum says the `least_size` that its terms have. The
    solver then stops on such a plateau, before it can take rounding for a maximum.
    """
    problems, size = start.shape
    point, value, covariance = (np.full((problems, *[size] * axes), np.nan) for axes in (1, 0, 2))
    status = np.full(problems, Status.NO_ESTIMATE)
    found = Maximum(point, value, covariance, status, *np.zeros((2, problems)))
    rows, scales = np.flatnonzero(~np.isnan(dot(start, start))), np.atleast_2d(scales)

    def clipped(point: Array, rows: Array) -> Array:
        return point if bounds is None else point.clip(*(taken(each, rows) for each in bounds))

    def visit(point: Array, rows: Array) -> _Iterate:
        at = objective(point := clipped(point, rows), rows)
        if bounds is not None:
            at = _held_within(at, point, *(taken(each, rows) for each in bounds))
        return _iterate(point, at, taken(scales, rows))

    if not len(rows):
        return found
    best = visit(start.take(rows, 0), rows)
    found.gain[rows] = -best.value
    zeros = np.zeros(len(rows))
    trust = _Trust(zeros + radius, zeros + 1, zeros != 0, zeros)
    for evaluations in count(1):
        is_still = (best.length <= tolerance) | trust.is_stalled
        is_over = is_still | np.isnan(best.length) | (trust.radius < _LEAST_RADIUS)
        if least_size is not None:
            no_gain = _NO_GAIN * (np.abs(best.value) + least_size)
            is_flat = diagonals(best.covariance).max(1, initial=0) * no_gain > _FLAT
            is_idle = (dot(best.gradient, best.step) < no_gain) & (is_flat | (best.length > _LONG))
            trust.idle_steps[:] = (trust.idle_steps + 1) * is_idle
            is_still &= ~is_flat
            is_over |= trust.idle_steps >= _MOST_IDLE_STEPS
        if gives_up:
            is_lost = gives_up(best.point, rows)
            is_still, is_over = is_still & ~is_lost, is_over | is_lost
        if len(over := np.flatnonzero(is_over | (evaluations >= _MOST_EVALUATIONS))):
            ended, last = rows[over], taken(best, over)
            is_converged, exists = is_still[over] & last.is_concave, ~np.isnan(last.length)
            share = np.where(exists, is_converged, np.nan)  # of the last step
            found.point[ended] = clipped(last.point + share[:, None] * last.step, ended)
            found.value[ended] = last.value + share * dot(last.gradient, last.step) / 2
            found.covariance[ended], found.evaluations[ended] = last.covariance, evaluations
            found.status[ended] = Status.of(exists=exists, converged=is_converged)
            if len(over) == len(rows):
                break
            left = np.flatnonzero(~is_over)
            rows, best, trust = rows[left], taken(best, left), taken(trust, left)

        share = np.minimum(trust.stretch, trust.radius / best.length)
        trial = visit(best.point + share[:, None] * best.step, rows)
        is_better, trust = _judged(best, trial, share, trust)
        if len(worse := np.flatnonzero(~is_better)):
            for new, old in zip(trial, best, strict=True):
                new[worse] = old[worse]
        best = trial
    return found._replace(gain=found.gain + found.value)


def _iterate(point: Array, at: Derivatives, scales: Array) -> _Iterate:
    covariance, _, is_concave = inverted(-at.hessian)
    step = times(covariance, at.gradient)
    scaled = step * scales
    length = np.sqrt(dot(scaled, scaled))
    length[~np.isfinite(at.value + length)] = np.nan
    return _Iterate(point, at.value, at.gradient, covariance, is_concave, step, length)


def _held_within(at: Derivatives, point: Array, least: Array, greatest: Array) -> Derivatives:
    """An unknown that is at a bound, and would rise beyond it, takes no part in the step."""
    is_free = ~(
        ((point <= least) & (at.gradient <= 0)) | ((point >= greatest) & (at.gradient >= 0))
    )
    hessian = np.where(outer(is_free, is_free), at.hessian, -np.eye(point.shape[1]))
    return Derivatives(at.value, np.where(is_free, at.gradient, 0), hessian)


def _judged(best: _Iterate, trial: _Iterate, share: Array, trust: _Trust) -> tuple[Array, _Trust]:
    """Whether to keep a trial, which took a `share` of Newton's step, and how far to go next."""
    move, distance, size = trial.point - best.point, share * best.length, np.abs(best.value)
    before, after = np.abs(dot(best.gradient, move)), dot(trial.gradient, move)
    # Where the values are too close to tell, the gradients at the two ends can.
    gain = trial.value - best.value
    gain = np.where(np.abs(gain) > _VALUE_ROUNDING * size, gain, (before + after) / 2)
    is_enough = gain >= _SUFFICIENT_GAIN * before / np.maximum(share, 1)  # Armijo's rule
    is_slight = (distance < _SHORT) & (before <= _SLIGHT_GAIN * size)
    is_better = (is_enough | is_slight) & ~np.isnan(trial.length)

    shrunk = np.minimum(distance / 4, 4 * np.sqrt(distance))
    radius = np.where(is_better, np.maximum(trust.radius, 4 * distance), shrunk)
    radius[is_better & is_slight & (share < 1)] = 0  # longer ones failed, so the gradient is noise
    # On a function like -exp(x), Newton's steps are all of length 1, however far the top is.
    is_crawling = (trial.length > np.maximum(0.7 * best.length, 0.5)) | ~trial.is_concave
    doubled = np.minimum(2 * trust.stretch, np.maximum(_LONGEST_STRETCHED / trial.length, 1))
    stretch = np.where(is_better & is_crawling & (after > 0), doubled, 1)
    is_no_shorter = (best.length <= trial.length) & (trial.length < _SHORT)
    is_stalled = is_slight & (share == 1) & is_no_shorter
    return is_better, _Trust(radius, stretch, is_stalled, trust.idle_steps)
