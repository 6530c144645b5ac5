"""The intervals in which a batch's values are known to lie, as terms of its log-likelihoods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from probserve.distributions.common.probabilities import Pointwise, Probabilities
from probserve.estimation.objective import Derivatives
from probserve.formulas import Formula
from probserve.tensors import Array

_AT_ONCE = 1 << 14


class Ends(NamedTuple):
    """Tables with a row for each fit, and a column for each observation or one for them all."""

    lower: Array  # the value is above this, or exactly this if `upper` is the same
    upper: Array
    below: Array  # only a value between these two could have been recorded
    above: Array

    @property
    def is_censored(self) -> Array:
        return np.asarray(self.lower != self.upper)

    @property
    def is_truncated(self) -> Array:
        return (self.below > -np.inf) | (self.above < np.inf)


@dataclass(frozen=True)
class Intervals:
    """A flat list, so that exact observations have no part in it."""

    pointwise: Pointwise
    fits: Array
    shares: Array  # of its fit's weight: above 0 for a censored value, and below 0 for a truncation
    lower: Array
    upper: Array
    exposure: Array  # 1 if there is none

    @classmethod
    def of(
        cls, pointwise: Pointwise, ends: Ends, weights: Array, exposure: Array | None
    ) -> "Intervals":
        sizes = weights.sum(1, keepdims=True)

        def listed(is_term: Array, weights: Array, sign: int, *tables: Array) -> list[Array]:
            is_term = is_term & (weights != 0)
            fits, _ = places = np.divmod(np.flatnonzero(is_term), is_term.shape[1])
            tables = weights, *tables, np.ones(1) if exposure is None else exposure
            own, *others = (np.broadcast_to(each, is_term.shape)[places] for each in tables)
            return [fits, sign * own / sizes[fits, 0], *others]

        is_shared = exposure is None and ends.is_truncated.shape[1] == 1
        censored = listed(ends.is_censored, weights, 1, ends.lower, ends.upper)
        truncated = listed(ends.is_truncated, sizes if is_shared else weights, -1, *ends[2:])
        return cls(pointwise, *map(np.concatenate, zip(censored, truncated, strict=True)))

    def merged(self) -> "Intervals":
        """Each distinct interval once, as suits binned data and a study that ends on one day."""
        keys = self.exposure, self.upper, self.lower, self.fits
        order = np.lexsort(keys)
        is_new = np.arange(len(order)) == 0
        for each in (key[order] for key in keys):
            is_new[1:] |= each[1:] != each[:-1]
        shares = np.add.reduceat(self.shares[order], np.flatnonzero(is_new))
        return replace(self._taken(order[is_new]), shares=shares)

    def rows(self, chosen: Array, count: int) -> "Intervals":
        places = np.full(count, -1)
        places[chosen] = np.arange(len(chosen))
        kept = self._taken(np.flatnonzero(places[self.fits] >= 0))
        return replace(kept, fits=places[kept.fits])

    def reflected(self) -> "Intervals":
        return replace(self, lower=-self.upper, upper=-self.lower)

    def averages(
        self,
        formula: Formula,
        parameters: Sequence[Array],
        free: Sequence[int],
        units: Array,
        with_hessian: bool,
    ) -> tuple[Derivatives, int]:
        """For each unit of a fit's weight, and how many censored values are impossible."""
        count, size, impossible = len(units), len(free), 0
        columns = np.array([np.broadcast_to(each.ravel(), count) for each in parameters])
        totals = np.zeros((1 + size + size * size, count))
        for start in range(0, len(self.fits), _AT_ONCE):
            some = self._taken(slice(start, start + _AT_ONCE))
            inputs = [*columns.take(some.fits, 1), some.exposure][: len(formula.inputs) - 1]
            at = Probabilities(
                self.pointwise, formula, inputs, free, units.T.take(some.fits, 1), with_hessian
            )
            value, gradient, hessian = at.between(some.lower, some.upper)
            is_impossible = value == -np.inf  # as is whatever lies in an impossible truncation
            impossible += int(np.count_nonzero(is_impossible & (some.shares > 0)))
            terms = [*gradient, *(entry for row in hessian for entry in row)]
            totals[0] += np.bincount(
                some.fits, np.where(is_impossible, value, value * some.shares), count
            )
            for total, each in zip(totals[1:], terms, strict=False):
                total += np.bincount(some.fits, each * some.shares, count)
        hessians = totals[1 + size :].T.reshape(count, size, size)
        return Derivatives(totals[0], totals[1 : 1 + size].T, hessians), impossible

    def _taken(self, chosen: Array | slice) -> "Intervals":
        columns = self.fits, self.shares, self.lower, self.upper, self.exposure
        return Intervals(self.pointwise, *(each[chosen] for each in columns))
