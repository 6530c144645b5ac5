"""What sigma or alpha maximises, with the coefficients refitted at each value."""

from typing import NamedTuple

import numpy as np

from probserve.distributions.common.regression import ScaledRegression
from probserve.estimation.coordinates import Coordinates, maximise_within
from probserve.estimation.matrices import dot, times
from probserve.estimation.newton import ROUGH_TOLERANCE, TOLERANCE, Maximum
from probserve.estimation.objective import Derivatives
from probserve.estimation.outcomes import Status
from probserve.estimation.peaks import highest_peak
from probserve.families.glm.model import Model
from probserve.fields import NONNEGATIVE, POSITIVE
from probserve.tensors import Array

_STEEP = 50  # a step of the survey changes the value this many times as much as its refit
_GAIN_GROWTH = 8  # of what a refit would gain, with each step that goes without
_CLIMBING = 1e-4  # a refit's tolerance on the way; near the top, its steps are far shorter anyway
_BEYOND_ANY_PEAK = 1e4  # past the survey's ends, as a factor; much further, rounding hides a rise


class Prior(NamedTuple):
    """The scale's logarithm is normal."""

    median: Array
    width: Array

    def at(self, scale: Array, rows: Array) -> Derivatives:
        distance, precision = np.log(scale / self.median[rows]), self.width[rows] ** -2
        derivatives = -(distance**2) / 2, -distance / scale, (distance - 1) / scale**2
        return Derivatives.of_one_unknown(*(precision * each for each in derivatives))


class ScaleProfile:
    """Each refit starts where the last one points, so that the steps are Newton's for both."""

    def __init__(
        self, model: Model[ScaledRegression], start: Array, cox_reid: bool, most_passes: int
    ) -> None:
        self._model, self._cox_reid, given = model, cox_reid, model.given
        self._prior = Prior(given["prior_alpha"], given["prior_width"]) if given else None
        self.is_likelihood = not (cox_reid or given)  # and nothing else but a ridge
        self._has_zero, count = model.method.distribution.is_discrete, len(start)
        self._scale = np.full(count, model.kind.pilot_scale, float)
        pilot = model.maximum(self._scale, start, ROUGH_TOLERANCE if self._has_zero else TOLERANCE)
        self.pilot = np.where(np.isnan(pilot.point), start, pilot.point)  # or it overflowed
        self._passes_left, self._coordinates = most_passes - pilot.evaluations, self.pilot.copy()
        self.sensitivity = np.zeros_like(start)  # the coordinates' derivative in the scale
        self._top_value, self._at_top = np.full(count, -np.inf), start.copy()  # of the survey
        self._top_scale, self._last_value, self._refit_gain = np.full((3, count), np.nan)
        self._is_steep = np.full(count, self._has_zero)  # the pilot is the first refit

    def best_scale(self) -> tuple[Array, Array, Array]:
        """Also its status, and whether the likelihood rises for ever towards an exact fit."""
        low, high = self._ends()
        is_all_zero = self._has_zero & ~self._model.data.sample.any(1)
        limits = low / _BEYOND_ANY_PEAK * (not self._has_zero), high * _BEYOND_ANY_PEAK
        if self._has_zero and (self._prior or not self._cox_reid):  # it falls in the end
            limits = limits[0], np.full(len(low), np.inf)
        if self._prior:
            median = self._prior.median
            ends = np.minimum(low, median), np.maximum(high, median)
            low, high = np.where(is_all_zero, median, ends)
        may_be_zero = self._has_zero and not self._prior

        def objective(scales: Array, rows: Array, units: Array) -> Derivatives:
            scale = self._unless_spent(scales[:, 0], rows)
            return self.at(scale, rows, _CLIMBING)[0].in_units(units)

        def climb(start: Array) -> Maximum:
            domain = NONNEGATIVE if may_be_zero else POSITIVE
            coordinates = Coordinates.of([domain], start[:, None], low[:, None])
            return maximise_within(objective, coordinates, (limits[0][:, None], limits[1][:, None]))

        found = highest_peak(self._rough_value, climb, low, high, may_be_zero)
        last, status = found.point[:, 0], found.status
        scale = np.where(status == Status.NO_ESTIMATE, np.nan, last)
        is_spent = self._passes_left < 0
        scale[is_spent], status[is_spent] = self._scale[is_spent], Status.NOT_CONVERGED
        scale[is_all_zero & may_be_zero], status[is_all_zero & may_be_zero] = 0, Status.ON_BOUNDARY
        is_towards_exact = last > high if self._model.kind.power > 0 else last < low
        return scale, status, np.isnan(scale) & is_towards_exact & (not self._has_zero)

    def _ends(self) -> tuple[Array, Array]:
        model = self._model
        low, high = model.at(self.pilot, self._scale).scales_to_survey()
        if (model.design.ridge * ~model.design.is_null).any():  # the penalty may win instead
            ends = model.at(0 * self.sensitivity, self._scale).scales_to_survey()
            low, high = np.fmin(low, ends[0]), np.fmax(high, ends[1])
        return low, high

    def _unless_spent(self, scale: Array, rows: Array) -> Array:
        """A scale of NaN ends a refit at once."""
        return np.where(self._passes_left[rows] < 0, np.nan, scale)

    def _rough_value(self, scale: Array, rows: Array) -> Array:
        """On a flank so steep that refitting would hardly show, it is left out."""
        model, coordinates = self._model.rows(rows), self._coordinates.take(rows, 0)
        if (self._is_steep | (self._passes_left < 0))[rows].all():
            value = model.at(coordinates, scale).loglik - model.penalty(coordinates)
            self._refit_gain[rows] *= _GAIN_GROWTH
        else:
            found = self._refit(model, self._unless_spent(scale, rows), rows, ROUGH_TOLERANCE)
            coordinates, value, self._refit_gain[rows] = found.point, found.value, found.gain
        if self._cox_reid:
            likelihood = model.at(coordinates, scale)
            value -= model.inverse_expected_information(likelihood).log_determinants / 2
        if self._prior:
            value += self._prior.at(scale, rows).value
        self._is_steep[rows] = (
            np.abs(value - self._last_value[rows]) > _STEEP * self._refit_gain[rows]
        )
        self._last_value[rows] = value
        is_higher = value > self._top_value[rows]
        higher = rows[is_higher]
        self._top_value[higher], self._at_top[higher] = value[is_higher], coordinates[is_higher]
        self._top_scale[higher] = scale[is_higher]
        return np.asarray(value)

    def at(
        self, scale: Array, rows: Array, tolerance: float = TOLERANCE
    ) -> tuple[Derivatives, Maximum, ScaledRegression]:
        """The profile, the refitted coordinates, and the likelihood there."""
        from_top, from_last = (_apart(scale, each[rows]) for each in (self._top_scale, self._scale))
        back = rows[from_top < from_last]  # as when a climb starts, or ends after another
        self._coordinates[back], self.sensitivity[back] = self._at_top[back], 0
        model = self._model.rows(rows)
        found = self._refit(model, scale, rows, tolerance)
        likelihood = model.at(found.point, scale)
        mixed = model.design.project(likelihood.mixed)
        self.sensitivity[rows] = sensitivity = times(found.covariance, mixed)
        of_refitting = -model.penalty(found.point), np.zeros(len(rows)), dot(mixed, sensitivity)
        profile = likelihood.by_scale() + Derivatives.of_one_unknown(*of_refitting)
        if self._cox_reid:
            profile += _cox_reid(model, likelihood, found.covariance, sensitivity)
        if self._prior:
            profile += self._prior.at(scale, rows)
        return profile, found, likelihood

    def _refit(
        self, model: Model[ScaledRegression], scale: Array, rows: Array, tolerance: float
    ) -> Maximum:
        change = scale - self._scale[rows]
        change = np.where(np.abs(change) < self._scale[rows] / 2, change, 0)
        start = self._coordinates.take(rows, 0) + self.sensitivity.take(rows, 0) * change[:, None]
        start = np.where(np.isfinite(start), start, self.pilot.take(rows, 0))
        found = model.maximum(scale, start, tolerance)
        self._scale[rows] = np.where(np.isnan(scale), self._scale[rows], scale)
        self.sensitivity[rows] = 0
        self._passes_left[rows] -= found.evaluations
        self._coordinates[rows] = found.point
        self._coordinates[rows[found.status != Status.CONVERGED]] = np.nan  # no place to start from
        return found


def _apart(first: Array, second: Array) -> Array:
    """In the logarithm, where 0 is the smallest number."""
    tiny = np.finfo(float).tiny
    return np.asarray(np.abs(np.log(first + tiny) - np.log(second + tiny)))


def _cox_reid(
    model: Model[ScaledRegression],
    likelihood: ScaledRegression,
    covariance: Array,
    sensitivity: Array,
) -> Derivatives:
    """Minus half the logarithm of the expected information's determinant."""
    design, weights = model.design, likelihood.weighted_expected
    inverse, log_determinant, _ = model.inverse_expected_information(likelihood)
    growth, change = likelihood.growth(
        design.predict(sensitivity),
        lambda scores: design.predict(times(covariance, design.project(scores))),
    )
    first = inverse @ design.gram(weights * growth)
    second = design.gram(weights * (growth**2 + change))
    second = np.einsum("bij,bji->b", inverse, second) - np.einsum("bij,bji->b", first, first)
    return Derivatives.of_one_unknown(
        -log_determinant / 2, -np.einsum("bii->b", first) / 2, -second / 2
    )
