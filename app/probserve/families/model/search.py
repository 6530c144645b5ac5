"""Looking for a model's highest maximum: from which starts, and how often."""

from typing import NamedTuple

import numpy as np

from probserve.estimation.climbing import MANY_UNKNOWNS, RUNAWAY, climb, units_at
from probserve.estimation.coordinates import Coordinates
from probserve.estimation.outcomes import Reason, Status
from probserve.estimation.verdict import verdict
from probserve.families.model.evaluation import Evaluator
from probserve.tensors import Array

_ENDS = np.array([-800.0, 600.0])  # coordinates at which a parameter is on a bound, or is infinite
_POWERS = np.arange(25) // 2 * (-1.0) ** np.arange(25)  # of 10, the nearest first
_NUMBERS = np.outer(10 ** _POWERS[1:20], [1, -1]).ravel()
_RANDOM_STARTS = 64
_RESTARTS, _MIXTURE_RESTARTS = 3, 6
_SAME = 1e-9  # as a share of the value
_SLACK = 0.01  # of a variance: if more of it lies along level directions, it means nothing
_IF_TOO_COSTLY = " Give starts in parameters, or fit fewer groups at once."


class Found(NamedTuple):
    point: Array  # in coordinates, as are the spread and the slack
    value: Array
    status: Array
    reason: Array
    spread: Array
    slack: Array
    units: Array


def is_loose(spread: Array, slack: Array) -> Array:
    """From a quantity's variances along the two kinds of direction."""
    return np.asarray(slack > _SLACK * spread)


class Search:
    """Its function is the log-likelihood for each unit of weight, in coordinates without bounds."""

    def __init__(self, evaluator: Evaluator, sizes: Array) -> None:
        self._evaluator, self._model, self._sizes = evaluator, evaluator.model, sizes
        declared = self._model.parameters.values()
        domains = [
            each.domain for each in declared for _ in range(each.place.start, each.place.stop)
        ]
        self._low, self._high = low, high = np.array([(e.low, e.high) for e in domains]).T
        self._is_bounded = np.isfinite(low) | np.isfinite(high)
        self._is_scale = np.isfinite(low) != np.isfinite(high)
        inside = np.where(np.isfinite(low), low + np.maximum(1, np.abs(low) / 1024), high - np.maximum(1, np.abs(high) / 1024))  # fmt: skip
        middle = np.where(self._is_scale, inside, np.where(self._is_bounded, low / 2 + high / 2, 0))
        self._coordinates = Coordinates.of(domains, middle[None], np.zeros((1, len(domains))))
        self._cost = self._model.cost(evaluator.count) / max(evaluator.count, 1)

    def parameters_at(self, points: Array) -> tuple[Array, Array]:
        """Also their derivatives."""
        values, slopes, _ = self._coordinates.at(points)
        return values.clip(self._low, self._high), slopes

    def on_a_bound(self, points: Array) -> Array:
        return np.asarray(self._is_bounded & ((points < _ENDS[0] + 50) | (points > _ENDS[1] - 50)))

    def _function(self, points: Array, groups: Array) -> tuple[Array, Array]:
        # An iteration has one call with a point for each problem, and its Hessian is not counted.
        self._evaluator.cancellation.check(
            int(self._cost * len(points) / (self._model.size + 1)), _IF_TOO_COSTLY
        )
        parameters, slopes = self.parameters_at(points)
        values, gradients = self._evaluator.likelihood(parameters, groups)
        gradients = np.where(self.on_a_bound(points), 0, gradients * slopes)
        sizes = self._sizes[groups]
        return np.where(values < np.inf, values / sizes, -np.inf), gradients / sizes[:, None]

    def _values(self, points: Array, groups: Array) -> Array:
        """Of several points for each group, on a middle axis."""
        flat = self.parameters_at(points.reshape(-1, points.shape[-1]))[0]
        values = self._evaluator.likelihood(flat, groups.repeat(points.shape[1]), False)[0]
        return np.where(values < np.inf, values, -np.inf).reshape(points.shape[:2])

    def starts(self, given: Array, groups: Array) -> tuple[Array, Array]:
        """From parameters that are NaN where there is no start. Also whether each one is possible."""
        is_open = np.isnan(given)
        points = np.where(is_open, 0, self._coordinates.point_of(given))
        points = np.where(self._is_bounded & np.isinf(points), np.sign(points) * 10, points)
        shifts = np.log(10) * _POWERS[1:, None] * (is_open & self._is_scale)[:, None]
        if shifts.any():  # all alike, so that a mixture's parts stay alike
            points = self._best_of(points[:, None] + shifts, groups)
        lost = np.flatnonzero(np.isinf(self._values(points[:, None], groups)[:, 0]))
        if len(lost) and is_open[lost].any():
            points[lost] = self._scanned(points[lost], groups[lost], is_open[lost])
            random = np.random.default_rng(0)
            signs = random.choice([-1, 1, 1], (_RANDOM_STARTS, given.shape[1]))
            signs[: len(_POWERS)] = 1
            powers = random.normal(size=signs.shape) * np.linspace(0, 16, len(signs))[:, None]
            powers[: len(_POWERS)] = np.log(10) * _POWERS[:, None]
            tries = np.where(self._is_bounded, powers * self._is_scale, signs * np.exp(powers))
            tries = np.where(is_open[lost, None], tries, points[lost, None])
            points[lost] = self._best_of(
                np.concatenate([points[lost, None], tries], 1), groups[lost]
            )
        return points, np.isfinite(self._values(points[:, None], groups)[:, 0])

    def _best_of(self, tries: Array, groups: Array) -> Array:
        """The first that is nearly the best, since the very best is often out on a plateau."""
        values = self._values(tries, groups)
        best = values.max(1, keepdims=True)
        margin = np.fmin(
            np.nan_to_num(best - values[:, :1], nan=0) / 50, self._sizes[groups, None] / 10
        )
        margin += _SAME * (np.abs(np.nan_to_num(best)) + self._sizes[groups, None])
        return np.asarray(tries[np.arange(len(tries)), (values >= best - margin).argmax(1)])

    def _scanned(self, points: Array, groups: Array, is_chosen: Array) -> Array:
        """Tries each order of magnitude, for one parameter after another."""
        points, is_chosen = points.copy(), np.broadcast_to(is_chosen, points.shape)
        for axis in np.flatnonzero(is_chosen.any(0))[:MANY_UNKNOWNS]:
            some = np.flatnonzero(is_chosen[:, axis])
            tries = points[some, None].repeat(
                1 + len(_POWERS if self._is_bounded[axis] else _NUMBERS), 1
            )
            if self._is_bounded[axis]:
                is_far = np.abs(tries[:, :1, axis]) > 100
                tries[:, 1:, axis] = np.where(is_far, 0, tries[:, :1, axis]) + np.log(10) * _POWERS
            else:
                tries[:, 1:, axis] = _NUMBERS
            points[some] = self._best_of(tries, groups[some])
        return points

    def _moved_to_bounds(self, points: Array, groups: Array) -> Array:
        """Those parameters for which a bound is as good, and the middle of the domain is worse."""
        points = points.copy()
        for axis in np.flatnonzero(self._is_bounded):
            tries = points[:, None].repeat(4, 1)
            tries[:, 1, axis], tries[:, 2:, axis] = 0, _ENDS
            own, middle, *ends = self._values(tries, groups).T
            level = own - _SAME * (np.abs(own) + self._sizes[groups])
            for end, value in zip(_ENDS, ends, strict=True):
                points[(value >= level) & (np.fmin(middle, np.fmin(*ends)) < level), axis] = end
        return points

    def _climbed(self, start: Array, groups: Array) -> Found:
        summit = climb(self._function, start, groups, self._is_bounded)
        point, is_maximum, is_endless, spread, slack = verdict(
            self._function, summit, groups, self._sizes[groups]
        )
        is_held = self.on_a_bound(point)
        is_loosened = is_loose((spread**2).sum(1), (slack**2).sum(1)) & ~is_held
        status = Status.of(converged=is_maximum, on_boundary=(is_held | is_loosened).any(1))
        is_endless |= np.abs(summit.value) < _SAME  # every observation has become certain
        reason = np.where(is_endless, Reason.INFINITE_COEFFICIENT, Reason.RANK_DEFICIENT)
        reason = np.where(is_maximum & is_loosened.any(1), reason, Reason.NONE)
        return Found(point, summit.value, status, reason, spread, slack, summit.units)

    def _settled(self, start: Array, groups: Array) -> Found:
        """Where a climb finds no plain maximum, it may be near a bound or on a plateau."""
        found = self._climbed(start, groups)
        if len(left := np.flatnonzero(found.status != Status.CONVERGED)):
            points = self._scanned(found.point[left], groups[left], self._is_bounded)
            _put(
                found,
                left,
                self._climbed(self._moved_to_bounds(points, groups[left]), groups[left]),
            )
        if len(left := np.flatnonzero(found.status != Status.CONVERGED)):
            points = self._moved_to_bounds(found.point[left], groups[left])
            if len(
                moved := np.flatnonzero(
                    (self.on_a_bound(points) > self.on_a_bound(found.point[left])).any(1)
                )
            ):
                _put(found, left[moved], self._climbed(points[moved], groups[left[moved]]))
        is_far = (
            self._is_scale & (np.abs(found.point - start) > RUNAWAY) & ~self.on_a_bound(found.point)
        )
        is_unbounded = is_far.any(1) & (found.status != Status.CONVERGED)
        found.status[is_unbounded], found.reason[is_unbounded] = (
            Status.NO_ESTIMATE,
            Reason.UNBOUNDED,
        )
        return found

    def highest(self, start: Array, groups: Array, is_open: Array) -> Found:
        """`is_open` are the parameters that were given no start. Chance has a fixed seed."""
        model, random = self._model, np.random.default_rng(0)
        is_small = model.size <= MANY_UNKNOWNS
        is_blind = is_open.any(1) & is_small
        first = start
        if is_small and not model.is_mixture:
            for _ in range(1 + model.is_rugged):
                first = self._scanned(
                    first,
                    groups,
                    is_open & (self._is_scale | (model.is_rugged & ~self._is_bounded)),
                )
        found = self._settled(first, groups)
        centre = np.where(
            self.on_a_bound(found.point) | (found.status == Status.NO_ESTIMATE)[:, None],
            start,
            found.point,
        )
        for wave in range(2):
            is_sure = (found.status <= Status.ON_BOUNDARY) & (found.reason == Reason.NONE)
            is_wanted = (
                ~is_sure if wave else ~is_sure | (is_blind & (model.is_rugged or model.is_mixture))
            )
            if not len(left := np.flatnonzero(is_wanted)) or (wave and not is_small):
                break
            count = (_MIXTURE_RESTARTS if model.is_mixture else _RESTARTS) if is_small else 1
            noise = (
                random.normal(size=(count, model.size))
                * np.where(self._is_bounded, 0.5, 0.7)
                * (1 + wave)
            )
            tries = centre[left, None] + noise * self._units(centre[left], groups[left])[:, None]
            if is_small and not model.is_mixture:
                tries[:, 0] = start[left] + wave * noise[0]
            rows, columns = np.nonzero(np.isfinite(self._values(tries, groups[left])))
            if not len(rows):
                continue
            others = self._settled(tries[rows, columns], groups[left[rows]])
            for column in range(count):
                own = np.flatnonzero(columns == column)
                own = own[_is_better(taken_all(others, own), taken_all(found, left[rows[own]]))]
                _put(found, left[rows[own]], taken_all(others, own))
        return found

    def _units(self, points: Array, groups: Array) -> Array:
        return units_at(self._function, points, groups, self._is_bounded)


def taken_all(found: Found, rows: Array) -> Found:
    return Found(*(each[rows] for each in found))


def _put(found: Found, rows: Array, others: Found) -> None:
    for own, new in zip(found, others, strict=True):
        own[rows] = new


def _is_better(new: Found, old: Found) -> Array:
    """A maximum beats what is none, since a mixture's likelihood has no bound."""
    ranks = [np.choose(each.status, [2, 2, 0, 1]) for each in (new, old)]
    gain = (new.value - old.value) / (_SAME * (np.abs(old.value) + 1))
    is_higher = (gain > 1) | ((gain > -1) & (new.status < old.status))
    return np.asarray((ranks[0] > ranks[1]) | ((ranks[0] == ranks[1]) & is_higher))
