"""Fitted regressions, and the means that they give to new rows."""

from typing import NamedTuple

import numpy as np

from probserve.distributions.common.regression import Regression
from probserve.estimation.matrices import diagonals, dot, outer, times
from probserve.families.glm.design import NullSpace
from probserve.families.glm.inference import Reference
from probserve.families.glm.separation import Limit
from probserve.tensors import Array


class Estimates(NamedTuple):
    """Each array has a first axis of fits, or of 1 if they share it."""

    coefficients: Array  # one solution of many, if the data do not determine them
    scale: Array  # sigma or alpha
    # The covariance is in the design's coordinates, where a prediction's variance does not cancel.
    covariance: Array
    rounding: Array | None  # of a sandwich, which is all that it gives a level of one observation
    basis: Array
    scales: Array
    is_infinite: Array
    negligible: NullSpace | None = None  # what only means far below rounding would determine
    limit: Limit | None = None  # of infinite coefficients
    dependent: NullSpace | None = None  # of the design

    @property
    def is_undetermined(self) -> Array:
        if self.dependent is None:
            return np.zeros((1, 1), bool)
        return self.dependent.moves_coefficients()

    def errors(self) -> Array:
        variances = self.variances(self.basis)
        return np.where(
            self.is_infinite | self.is_undetermined, np.nan, variances**0.5 / self.scales
        )

    def covariances(self, errors: Array) -> Array:
        """Of the coefficients, given their errors. NaN where one of those is."""
        scaled = self.basis @ self.covariance @ self.basis.mT
        roots = np.sqrt(diagonals(scaled))
        correlations = (scaled + scaled.mT) / 2 / roots[:, None] / roots[..., None]
        return np.asarray(correlations * outer(errors, errors))

    def variances(self, rows: Array) -> Array:
        """Of each row times the coordinates."""
        variances = dot(rows @ self.covariance, rows)
        if self.rounding is None:
            return variances
        return np.where(variances >= dot(rows @ self.rounding, rows), variances, np.nan)


class Predictor(NamedTuple):
    fits: Estimates
    reach: Array  # of the interval on each side, in errors

    @classmethod
    def of(cls, fits: Estimates, reference: Reference, level: float) -> "Predictor":
        return cls(fits, reference.critical_value(level))

    @np.errstate(all="ignore")
    def means(self, kind: type[Regression], rows: Array, offset: Array | float = 0) -> list[Array]:
        """For rows [fits or 1, M, P]: the means, and their intervals' lower and upper ends."""
        fits = self.fits
        linear = times(rows, fits.coefficients) + offset
        variances = fits.variances((rows / fits.scales[:, None]) @ fits.basis)
        margin = self.reach[:, None] * np.sqrt(variances)
        for space in (fits.negligible, fits.dependent):
            if space:
                linear = np.where(space.moves(rows), np.nan, linear)
        if fits.limit:
            is_moved = fits.limit.space.moves(rows)
            far = fits.limit.predictors(rows, linear)
            if kind.link.has_two_ends:
                far = np.fmin(far, -fits.limit.predictors(-rows, -linear))
            linear = np.where(is_moved, far, linear)
            margin = np.where(is_moved, np.nan, margin)
        return [kind.link.mean(each) for each in (linear, linear - margin, linear + margin)]
