"""Sorting a batch's regressions into those with no estimate, plain ones and awkward ones."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from probserve.distributions.common.distribution import Distribution
from probserve.distributions.common.observations import Fixed, Observations, Status
from probserve.families.fit.reasons import Reason, reasons
from probserve.families.fit.run import Part
from probserve.families.glm.design import Design
from probserve.families.glm.estimates import Method, estimates, in_pieces, rows_of
from probserve.families.glm.matrices import inverted
from probserve.families.glm.separation import Separation, separation
from probserve.tensors import Array

_LARGEST_VARIANCE = 1e6  # of a coordinate, where all the observations together would give 1


@dataclass(frozen=True)
class Regressions:
    distribution: Distribution
    method: Method
    ridge: Array
    shared_design: Array | None  # otherwise each batch has its groups' own

    def __call__(
        self, data: Observations, given: Fixed, tables: Mapping[str, Array]
    ) -> Iterator[Part]:
        is_valid = self._is_valid(data, given)
        if not is_valid.all():
            rows = np.flatnonzero(~is_valid)
            ended = np.full(len(rows), Status.NO_ESTIMATE), is_valid[rows], 0.0
            given_ = rows_of(given, rows) | {"ridge": np.full(len(rows), self.ridge.sum())}
            yield rows, {"reason": reasons(self.distribution, data.rows(rows), given_, *ended)}
        if len(rows := np.flatnonzero(is_valid)):
            matrix = tables["design"][rows] if self.shared_design is None else self.shared_design
            for part, outputs in self._fitted(data.rows(rows), rows_of(given, rows), matrix):
                yield rows[part], outputs

    def _is_valid(self, data: Observations, given: Fixed) -> Array:
        """Whether everything is known, and in the support."""
        x = data.sample
        is_possible = np.isfinite(x)
        if self.distribution.fits_logarithms:
            is_possible &= x > 0
        if self.distribution.is_discrete:
            is_possible &= (x >= 0) & (x == np.floor(x))
        if data.exposure is not None:
            is_possible &= data.exposure > 0
        is_known = ~np.isnan(sum(given.values(), self.ridge.sum()))
        return np.asarray(is_possible.all(1) & (data.size > 0) & is_known)

    def _fitted(self, data: Observations, given: Fixed, matrix: Array) -> Iterator[Part]:
        is_counted = data.weights > 0
        holds = is_counted & (data.sample > 0) if self.distribution.is_discrete else is_counted
        is_used = is_counted.any(0)[None] if len(matrix) == 1 else is_counted
        design = Design.of(matrix, is_used, self.ridge, data.check_time)

        # Where the observations that hold their means in place determine every coefficient, the
        # design has full rank and nothing is infinite.
        variances = np.einsum("bii->bi", inverted(design.information(1.0 * holds))[0])
        is_plain = ((variances > 0) & (variances < _LARGEST_VARIANCE) & ~design.is_null).all(1)
        if len(rows := np.flatnonzero(is_plain)):
            problem = data.rows(rows), rows_of(given, rows), design.rows(rows)
            yield (
                rows,
                estimates(self.distribution, self.method, *problem, np.zeros((len(rows), 1), bool)),
            )
        del design

        for rows in in_pieces(np.flatnonzero(~is_plain), len(self.ridge), holds.shape[1]):
            own = matrix if len(matrix) == 1 else matrix[rows]
            for part, outputs in self._awkward(
                data.rows(rows), rows_of(given, rows), own, holds[rows]
            ):
                yield rows[part], outputs

    def _awkward(
        self, data: Observations, given: Fixed, matrix: Array, holds: Array
    ) -> Iterator[Part]:
        """Each gets a design of its own observations. Those with the same pattern share the work."""
        is_counted = data.weights > 0
        first = pattern = np.arange(len(holds))
        if len(matrix) == 1:
            patterns = np.add(is_counted, holds, dtype=np.int8, order="C").view(
                f"V{holds.shape[1]}"
            )
            _, first, pattern = np.unique(patterns[:, 0], return_index=True, return_inverse=True)
        is_counted, rest = is_counted[first], (self.ridge, data.check_time)
        is_deficient = Design.of(matrix, is_counted, *rest).is_null.any(1)
        yield np.flatnonzero(is_deficient[pattern]), {"reason": Reason.RANK_DEFICIENT}
        if len(rows := np.flatnonzero(~is_deficient[pattern])):
            found = separation(
                matrix, is_counted, holds[first] | (is_counted & is_deficient[:, None]), *rest
            )
            design = Design.of(matrix, is_counted & ~found.vanishes, *rest).rows(pattern[rows])
            found, data = Separation(*(each[pattern[rows]] for each in found)), data.rows(rows)
            kept = replace(data, weights=data.weights * ~found.vanishes)
            outputs = estimates(
                self.distribution,
                self.method,
                kept,
                rows_of(given, rows),
                design,
                found.is_infinite,
            )
            matrix = matrix if len(matrix) == 1 else matrix[rows]
            outputs["coefficients"] += _far_enough(data, matrix, outputs["coefficients"], found)
            yield rows, outputs


def _far_enough(data: Observations, matrix: Array, coefficients: Array, found: Separation) -> Array:
    """A stand-in for the infinite move, after which the means that vanish add up to nearly 0."""
    logarithms = (matrix @ coefficients[..., None])[..., 0] + np.log(data.size)[:, None]
    if data.exposure is not None:
        logarithms += np.log(data.exposure)
    needed = np.where(found.vanishes, (30 + np.maximum(logarithms, 0)) / found.falls, 0)
    return np.asarray(needed.max(1, keepdims=True) * found.direction)
