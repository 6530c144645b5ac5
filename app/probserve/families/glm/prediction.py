"""Fitted regressions, and the means that they give to new rows."""

from typing import NamedTuple

import numpy as np

from probserve.distributions.common.regression import Regression
from probserve.families.glm.design import NullSpace
from probserve.families.glm.inference import Reference
from probserve.families.glm.matrices import dot, times
from probserve.families.glm.separation import Limit
from probserve.tensors import Array


class Fits(NamedTuple):
    """Each array has a first axis of fits, or of 1 if they share it."""

    coefficients: Array  # one solution of many, if the data do not determine them
    scale: Array  # sigma or alpha
    # The covariance is in the design's coordinates, where a prediction's variance does not cancel.
    covariance: Array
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

    def errors(self, variance_factor: Array) -> tuple[Array, Array]:
        """The coefficients' errors, and their covariance times the scales."""
        covariance = self.basis @ self.covariance @ self.basis.mT * variance_factor[:, None, None]
        return np.sqrt(np.einsum("bii->bi", covariance)) / self._known_scales, covariance

    def unscaled(self, covariance: Array) -> Array:
        scales = self._known_scales
        return np.asarray((covariance + covariance.mT) / 2 / scales[:, None] / scales[..., None])

    @property
    def _known_scales(self) -> Array:
        return np.where(self.is_infinite | self.is_undetermined, np.nan, self.scales)


class Predictor(NamedTuple):
    fits: Fits
    reach: Array  # of the interval on each side, in errors

    @classmethod
    def of(cls, fits: Fits, reference: Reference, level: float) -> "Predictor":
        return cls(fits, reference.critical_value(level))

    @np.errstate(all="ignore")
    def means(self, kind: type[Regression], rows: Array, offset: Array | float = 0) -> list[Array]:
        """For rows [fits or 1, M, P]: the means, and their intervals' lower and upper ends."""
        fits = self.fits
        linear = times(rows, fits.coefficients) + offset
        coordinates = rows / fits.scales[:, None] @ fits.basis
        variances = np.maximum(dot(coordinates @ fits.covariance, coordinates), 0)
        margin = self.reach[:, None] * np.sqrt(variances)
        for space in (fits.negligible, fits.dependent):
            if space:
                linear = np.where(space.moves(rows), np.nan, linear)
        if fits.limit:
            is_moved = fits.limit.space.moves(rows)
            linear = np.where(is_moved & ~fits.limit.takes_to_zero(rows), np.nan, linear)
            margin = np.where(is_moved, np.nan, margin)
        return [kind.mean(each) for each in (linear, linear - margin, linear + margin)]
