"""A batch of regressions, from its observations to its outputs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from probserve.distributions.common.fitting import Fixed, rows_of
from probserve.distributions.common.observations import Observations
from probserve.distributions.common.special import is_count
from probserve.estimation.outcomes import Status
from probserve.families.batched.run import PREDICTOR, Part
from probserve.families.fit.reasons import reasons
from probserve.families.glm.inference import (
    Method,
    Reference,
    overdispersion,
    spare_observations,
)
from probserve.families.glm.prediction import Estimates, Predictor
from probserve.families.glm.problems import Problems
from probserve.tensors import Array

MEANS = ("means", "means_lower", "means_upper")
OVERDISPERSION = "overdispersion"


@dataclass(frozen=True)
class Regressions:
    method: Method
    options: Mapping[str, Any]
    ridge: Array
    shared_design: Array | None  # otherwise each batch has its groups' own
    new_design: Array | None

    def __call__(
        self, data: Observations, given: Fixed, tables: Mapping[str, Array]
    ) -> Iterator[Part]:
        known = {**given, "ridge": np.full(len(data.sample), self.ridge.sum())}
        is_valid = self._is_possible(data) & (data.size > 0) & ~np.isnan(sum(known.values()))
        if len(rows := np.flatnonzero(~is_valid)):
            facts = data.rows(rows), rows_of(known, rows), is_valid[rows], is_valid[rows]
            yield rows, {"reason": reasons(self.method.distribution, *facts, 0)}
        if len(rows := np.flatnonzero(is_valid)):
            matrix = tables["design"][rows] if self.shared_design is None else self.shared_design
            data = replace(data.rows(rows), check_support=not self._takes_fractions)
            problems = Problems(self.method, data, rows_of(given, rows), matrix, self.ridge)
            for part, outputs in self._outputs(problems):
                yield rows[part], outputs

    @property
    def _takes_fractions(self) -> bool:
        """The sandwich needs only the mean to be right. Beside trials, a fraction is a mistake."""
        kind = self.method.kind
        return self.method.is_robust and not (kind.scale_name or kind.link.has_two_ends)

    def _is_possible(self, data: Observations) -> Array:
        distribution, x = self.method.distribution, data.sample
        is_possible = np.isfinite(x)
        if distribution.poles:
            is_possible &= x > 0
        if distribution.is_discrete:
            is_possible &= x >= 0 if self._takes_fractions else is_count(x)
        if data.exposure is not None:
            is_possible &= data.exposure > 0
            if self.method.kind.link.has_two_ends:
                is_possible &= x <= data.exposure
        return np.asarray(is_possible.all(1))

    def _outputs(self, problems: Problems) -> Iterator[Part]:
        for rows, outputs, fits in problems.solved():
            own = problems.rows(rows)
            size, rank = own.data.size, own.ranks(fits)
            reference = Reference.of(self.method, own.given, size, rank)
            errors = fits.errors()
            coefficients = np.where(fits.is_undetermined, np.nan, fits.coefficients)
            if self.options["test"] == "wald":
                z = coefficients / errors
            else:
                z = _likelihood_ratios(own, outputs, fits)
            errors *= np.sqrt(reference.reported_factor)[:, None]
            outputs |= {"coefficients": coefficients, "coefficient_errors": errors}
            outputs["p_values"] = reference.p_values(z)
            if self.options["include_covariance"]:
                outputs["covariance"] = fits.covariances(errors)
            if self.method.assumes_the_variance:
                spare = spare_observations(size, rank)
                outputs[OVERDISPERSION] = overdispersion(outputs["pearson"], spare)
            predictor = Predictor.of(fits, reference, self.options["level"])
            if self.new_design is not None:
                means = predictor.means(self.method.kind, self.new_design[None])
                outputs |= zip(MEANS, means, strict=True)
            yield rows, {**outputs, PREDICTOR: predictor}


def _likelihood_ratios(problems: Problems, outputs: Fixed, fits: Estimates) -> Array:
    """For each column, the root of twice what is lost without it, at the same scale."""

    def maximum(outputs: Fixed, fits: Estimates, ridge: Array) -> Array:
        penalty = ((fits.coefficients * np.sqrt(ridge)) ** 2).sum(1) / 2
        return np.where(outputs["status"] < Status.NO_ESTIMATE, outputs["loglik"] - penalty, np.nan)

    name, distribution = problems.method.kind.scale_name, problems.method.distribution
    held = replace(problems, method=Method(distribution), given={name: fits.scale} if name else {})
    top = maximum(outputs, fits, problems.ridge)[:, None]
    is_tested = np.broadcast_to(~np.isnan(top) & ~fits.is_undetermined, fits.coefficients.shape)
    maxima = np.full(is_tested.shape, np.nan)
    for column in np.flatnonzero(is_tested.any(0)):
        rows = np.flatnonzero(is_tested[:, column])
        smaller = held.rows(rows).without(column)
        for refit in smaller.solved():
            maxima[rows[refit.rows], column] = maximum(refit.outputs, refit.fits, smaller.ridge)
    return np.asarray(np.sqrt(2 * np.maximum(top - maxima, 0)))
