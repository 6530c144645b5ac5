"""What a regression's errors are multiplied by, and the distribution that tests are referred to."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from probserve.distributions.common.distribution import Distribution
from probserve.distributions.common.fitting import Fixed
from probserve.distributions.common.regression import Regression
from probserve.distributions.common.special import sc
from probserve.formulas import Formula
from probserve.tensors import Array

_OVERDISPERSED = 1.5  # times the degrees of freedom
_BY_CHANCE = 1e-3


class Method(NamedTuple):
    distribution: Distribution
    cox_reid: bool = False
    information: str = "observed"

    @property
    def kind(self) -> type[Regression]:
        assert self.distribution.regression  # or there would be no such operation
        return self.distribution.regression

    @property
    def formula(self) -> Formula:
        """With an exposure, if there is such a form."""
        return self.kind.own_formula or self.distribution.formulas[-1]

    @property
    def is_robust(self) -> bool:
        return self.information == "robust"

    @property
    def assumes_the_variance(self) -> bool:
        return self.kind.scale_name is None and not self.is_robust


class Reference(NamedTuple):
    """For each fit. The factors multiply variances that come from the information or sandwich."""

    reported_factor: Array
    tested_factor: Array
    degrees: Array  # of Student's t; infinite for the normal distribution

    @classmethod
    def of(cls, method: Method, given: Fixed, size: Array, rank: Array) -> "Reference":
        """`given` is a scale that is held, or its prior."""
        ones, spare = np.ones(len(size)), spare_observations(size, rank)
        factor = size / spare
        if method.is_robust:
            return cls(factor, factor, spare)
        if given or method.kind.scale_name is None:
            return cls(ones, ones, ones * np.inf)
        if method.cox_reid:
            return cls(ones, ones, spare)
        return cls(ones if method.distribution.is_discrete else factor, factor, spare)

    def p_values(self, z: Array) -> Array:
        t = -np.abs(z) / np.sqrt(self.tested_factor)[:, None]
        return np.asarray(2 * sc.stdtr(self.degrees[:, None], t))

    def critical_value(self, level: float) -> Array:
        """The z whose p-value is 1 - level."""
        degrees, places = np.unique(self.degrees, return_inverse=True)
        quantiles = -sc.stdtrit(degrees, (1 - level) / 2)
        return np.asarray(quantiles[places] * np.sqrt(self.tested_factor))


def spare_observations(size: Array, rank: Array) -> Array:
    return np.where(size > rank, size - rank, np.nan)


def overdispersion(pearson: Array, spare: Array) -> Array:
    """The Pearson statistic over its degrees of freedom where that is too high, and else NaN."""
    ratio = np.where(pearson > _OVERDISPERSED * spare, pearson / spare, np.nan)
    return np.where(sc.chdtrc(spare, ratio * spare) < _BY_CHANCE, ratio, np.nan)


def overdispersion_warnings(ratios: Array, remedy: str) -> Iterator[str]:
    if count := np.count_nonzero(~np.isnan(ratios)):
        where, most = (
            (f" in {count} of {ratios.size} fits", "up to ") if ratios.size > 1 else ("", "")
        )
        yield (
            f"The counts are overdispersed{where}: their variance is {most}{np.nanmax(ratios):.3g} "
            f"times the model's, so the errors, p-values and intervals are too small. {remedy}"
        )
