"""What sigma or alpha maximises, with the coefficients refitted at each value."""

from typing import NamedTuple

import numpy as np

from probserve.distributions.common.observations import Status
from probserve.distributions.common.regression import ProportionalRegression, ScaledRegression
from probserve.distributions.common.solving import Point, Root, highest_peak
from probserve.families.glm.coefficients import (
    LAST_STEP,
    ROUGH_STEP,
    Model,
    Solution,
    best_coefficients,
)
from probserve.families.glm.matrices import dot, times
from probserve.tensors import Array

_STEEP = 50  # a step of the survey changes the height this many times as much as its refit
_BEYOND_ANY_PEAK = 1e6  # past the survey's ends, as a factor


class Prior(NamedTuple):
    """The scale's logarithm is normal."""

    median: Array
    width: Array

    def at(self, scale: Array, rows: Array) -> Point:
        distance, precision = np.log(scale / self.median[rows]), self.width[rows] ** -2
        derivatives = -(distance**2) / 2, -distance / scale, (distance - 1) / scale**2
        return Point(*(precision * each for each in derivatives))


class ScaleProfile:
    """Each refit starts where the last one points, so that the steps are Newton's for both."""

    def __init__(
        self, model: Model[ScaledRegression], start: Array, cox_reid: bool, most_passes: int
    ) -> None:
        self._model, self._cox_reid, given = model, cox_reid, model.given
        self._prior = Prior(given["prior_alpha"], given["prior_width"]) if given else None
        self.is_likelihood = not (cox_reid or given)  # and nothing else but a ridge
        self._has_zero, count = model.kind.pilot_scale == 0, len(start)
        self._scale = np.full(count, model.kind.pilot_scale, float)
        last_step = ROUGH_STEP if self._has_zero else LAST_STEP
        self.pilot = best_coefficients(model, self._scale, start, last_step)
        self._passes_left = most_passes - self.pilot.passes
        self._coordinates = self.pilot.coordinates.copy()
        self.drift = np.zeros_like(start)  # the coordinates' derivative in the scale
        self._top, self._at_top = np.full(count, -np.inf), start.copy()  # of the survey
        self._top_scale = np.full(count, np.nan)
        self._last, self._is_steep = np.full(count, np.nan), np.zeros(count, bool)
        self._low, self._high = self._ends()
        self.runs_to_an_exact_fit = np.zeros(count, bool)

    def _ends(self) -> tuple[Array, Array]:
        model = self._model
        low, high = model.at(self.pilot.predictor, self._scale).scales_to_survey()
        if (model.design.ridge * ~model.design.is_null).any():  # the penalty may win instead
            ends = model.at(model.predict(0 * self.drift), self._scale).scales_to_survey()
            low, high = np.fmin(low, ends[0]), np.fmax(high, ends[1])
        return low, high

    @property
    def _is_spent(self) -> Array:
        return self._passes_left < 0

    def best_scale(self) -> Root:
        """A search that has run out of passes ends at the last scale that it tried."""
        value, status = self._search()
        last = np.where(self._is_spent, self._scale, value)
        return Root(last, np.where(self._is_spent, Status.NOT_CONVERGED, status))

    def _search(self) -> Root:
        is_all_zero = self._has_zero & ~self._model.data.sample.any(1)
        if self._prior:
            median = self._prior.median
            ends = np.minimum(self._low, median), np.maximum(self._high, median)
            return highest_peak(self, *np.where(is_all_zero, median, ends))
        root = highest_peak(self, self._low, self._high, self._low if self._has_zero else None)
        root.value[is_all_zero] = 0
        return root

    def rough_height(self, scale: Array, rows: Array) -> Array:
        """On a flank so steep that refitting hardly shows, every other refit is left out."""
        if (self._is_steep | self._is_spent)[rows].all():
            model, coordinates = self._model.rows(rows), self._coordinates[rows]
            predictor, gain = model.predict(coordinates), np.full(len(rows), np.inf)
        else:
            model, found = self._refit(self._unless_spent(scale, rows), rows, ROUGH_STEP)
            coordinates, predictor, gain = found.coordinates, found.predictor, found.gain
        point = model.at(predictor, scale)
        height = point.loglik() - _penalty(model, coordinates)
        if self._cox_reid:
            height -= model.inverse_information(point.expected)[1] / 2
        if self._prior:
            height += self._prior.at(scale, rows).height
        self._is_steep[rows] = np.abs(height - self._last[rows]) > _STEEP * gain
        self._last[rows] = height
        is_higher = height > self._top[rows]
        higher = rows[is_higher]
        self._top[higher], self._at_top[higher] = height[is_higher], coordinates[is_higher]
        self._top_scale[higher] = scale[is_higher]
        return np.asarray(height)

    def at(self, scale: Array, rows: Array) -> Point:
        """NaN far past the survey, where the profile rises for ever and only rounding ends it."""
        is_above = (scale > self._high[rows] * _BEYOND_ANY_PEAK) & (not self._prior)
        is_below = (scale < self._low[rows] / _BEYOND_ANY_PEAK) & (not self._has_zero)
        if issubclass(kind := self._model.kind, ProportionalRegression):
            self.runs_to_an_exact_fit[rows] |= is_above if kind.power > 0 else is_below
        scale = np.where(is_above | is_below, np.nan, scale)
        return self.solved_at(self._unless_spent(scale, rows), rows)[0]

    def _unless_spent(self, scale: Array, rows: Array) -> Array:
        """A scale of NaN ends a refit, and a climb, at once."""
        return np.where(self._is_spent[rows], np.nan, scale)

    def solved_at(self, scale: Array, rows: Array) -> tuple[Point, Solution]:
        from_top, from_last = (_apart(scale, each[rows]) for each in (self._top_scale, self._scale))
        back = rows[from_top < from_last]  # as when a climb starts, or ends after another
        self._coordinates[back], self.drift[back] = self._at_top[back], 0
        model, solution = self._refit(scale, rows, LAST_STEP)
        point = model.at(solution.predictor, scale)
        mixed = model.project(point.mixed)
        self.drift[rows] = drift = times(solution.covariance, mixed)
        terms = [point.by_scale(), (-_penalty(model, solution.coordinates), 0, dot(mixed, drift))]
        if self._cox_reid:
            terms.append(_cox_reid(model, point, solution.covariance, drift))
        if self._prior:
            terms.append(self._prior.at(scale, rows))
        return Point._make(map(sum, zip(*terms, strict=True))), solution

    def _refit(
        self, scale: Array, rows: Array, last_step: float
    ) -> tuple[Model[ScaledRegression], Solution]:
        model, change = self._model.rows(rows), scale - self._scale[rows]
        change = np.where(np.abs(change) < self._scale[rows] / 2, change, 0)
        start = self._coordinates.take(rows, 0) + self.drift.take(rows, 0) * change[:, None]
        start = np.where(np.isfinite(start), start, self.pilot.coordinates.take(rows, 0))
        solution = best_coefficients(model, scale, start, last_step)
        self._scale[rows] = np.where(np.isnan(scale), self._scale[rows], scale)
        self.drift[rows] = 0
        self._passes_left[rows] -= solution.passes
        self._coordinates[rows] = solution.coordinates
        self._coordinates[rows[~solution.is_converged]] = np.nan  # no place to start from
        return model, solution


def _apart(first: Array, second: Array) -> Array:
    """In the logarithm, where 0 is the smallest number."""
    tiny = np.finfo(float).tiny
    return np.asarray(np.abs(np.log(first + tiny) - np.log(second + tiny)))


def _penalty(model: Model[ScaledRegression], coordinates: Array) -> Array:
    return dot(model.design.ridge * coordinates, coordinates) / 2


def _cox_reid(
    model: Model[ScaledRegression], point: ScaledRegression, covariance: Array, drift: Array
) -> Point:
    """Minus half the logarithm of the expected information's determinant."""
    design, weights = model.design, model.data.weights * point.expected
    inverse, log_determinant = model.inverse_information(point.expected)
    growth, change = point.growth(
        design.predict(drift), lambda table: design.predict(times(covariance, model.project(table)))
    )
    first = inverse @ design.gram(weights * growth)
    second = design.gram(weights * (growth**2 + change))
    bend = np.einsum("bij,bji->b", inverse, second) - np.einsum("bij,bji->b", first, first)
    return Point(-log_determinant / 2, -np.einsum("bii->b", first) / 2, -bend / 2)
