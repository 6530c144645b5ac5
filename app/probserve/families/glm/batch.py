"""Sorting a batch's regressions into those with no estimate, plain ones and awkward ones."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from probserve.distributions.common.observations import Fixed, Observations, Status
from probserve.distributions.common.special import is_count
from probserve.families.fit.reasons import Reason, reasons
from probserve.families.fit.run import Part
from probserve.families.glm.coefficients import ROUGH_STEP, Model, best_coefficients, rows_of
from probserve.families.glm.design import Design
from probserve.families.glm.estimates import Method, estimates, in_pieces
from probserve.families.glm.matrices import inverted
from probserve.families.glm.separation import Separation, far_enough, separation
from probserve.tensors import Array

_LARGEST_VARIANCE = 1e6  # of a coordinate, where all the observations together would give 1
_STRIDE = 17  # a prime, which is seldom a design's own period
_THINNED_FROM = 200 * _STRIDE  # observations for each column


@dataclass(frozen=True)
class Regressions:
    method: Method
    ridge: Array
    shared_design: Array | None  # otherwise each batch has its groups' own

    def __call__(
        self, data: Observations, given: Fixed, tables: Mapping[str, Array]
    ) -> Iterator[Part]:
        known = {**given, "ridge": np.full(len(data.sample), self.ridge.sum())}
        is_valid = self._is_possible(data) & (data.size > 0) & ~np.isnan(sum(known.values()))
        if len(rows := np.flatnonzero(~is_valid)):
            facts = data.rows(rows), rows_of(known, rows), np.full(len(rows), Status.NO_ESTIMATE)
            yield rows, {"reason": reasons(self.method.distribution, *facts, is_valid[rows], 0)}
        if len(rows := np.flatnonzero(is_valid)):
            matrix = tables["design"][rows] if self.shared_design is None else self.shared_design
            for part, outputs in self._fitted(data.rows(rows), rows_of(given, rows), matrix):
                yield rows[part], outputs

    def _is_possible(self, data: Observations) -> Array:
        distribution, x = self.method.distribution, data.sample
        is_possible = np.isfinite(x)
        if distribution.fits_logarithms:
            is_possible &= x > 0
        if distribution.is_discrete:
            is_possible &= is_count(x)
        if data.exposure is not None:
            is_possible &= data.exposure > 0
        return np.asarray(is_possible.all(1))

    def _fitted(self, data: Observations, given: Fixed, matrix: Array) -> Iterator[Part]:
        is_used = np.atleast_2d(data.weights.any(0)) if len(matrix) == 1 else data.weights > 0
        model = self._model(data, given, Design.of(matrix, is_used, self.ridge, data.check_time))
        is_plain, start = self._look_at(model)
        if len(rows := np.flatnonzero(is_plain)):
            none_infinite = np.zeros((len(rows), 1), bool)
            yield rows, estimates(self.method, model.rows(rows), start[rows], none_infinite)
        del model

        for rows in in_pieces(np.flatnonzero(~is_plain), len(self.ridge), data.sample.shape[1]):
            own = matrix if len(matrix) == 1 else matrix[rows]
            for part, outputs in self._awkward(data.rows(rows), rows_of(given, rows), own):
                yield rows[part], outputs

    def _model(self, data: Observations, given: Fixed, design: Design) -> Model[Any]:
        assert self.method.distribution.regression  # or there would be no such operation
        return Model.of(self.method.distribution.regression, data, given, design)

    def _look_at(self, model: Model[Any]) -> tuple[Array, Array]:
        """Which regressions are plain, and where to start. A few of many observations can tell."""
        if model.data.sample.shape[1] >= _THINNED_FROM * max(len(self.ridge), 8):
            few, scale = model.thinned(_STRIDE), np.full(len(model.unit), model.kind.pilot_scale)
            if (is_plain := self._is_plain(few)).all():
                rough = best_coefficients(few, scale, _STRIDE * few.start(), ROUGH_STEP / 10)
                if rough.is_converged.all():
                    return is_plain, rough.coordinates
        return self._is_plain(model), model.start()

    def _is_plain(self, model: Model[Any]) -> Array:
        """If the anchors determine every coefficient, the rank is full and nothing is infinite."""
        inverse, _ = inverted(model.design.information(1.0 * self._anchors(model.data)))
        variances = np.einsum("bii->bi", inverse)
        is_determined = (variances > 0) & (variances < _LARGEST_VARIANCE) & ~model.design.is_null
        return np.asarray(is_determined.all(1))

    def _anchors(self, data: Observations) -> Array:
        """The observations whose means cannot run off."""
        return (data.weights > 0) & ((data.sample > 0) | (not self.method.distribution.is_discrete))

    def _awkward(self, data: Observations, given: Fixed, matrix: Array) -> Iterator[Part]:
        """Each gets a design of its own observations. Those of one pattern share the work."""
        is_counted, anchors = data.weights > 0, self._anchors(data)
        first = pattern = np.arange(len(anchors))
        if len(matrix) == 1:
            codes = np.add(is_counted, anchors, dtype=np.int8, order="C")
            _, first, pattern = np.unique(codes.view(f"V{codes.shape[1]}")[:, 0], True, True)
        is_counted, rest = is_counted[first], (self.ridge, data.check_time)
        is_deficient = np.c_[Design.of(matrix, is_counted, *rest).is_null.any(1)]
        yield np.flatnonzero(is_deficient[pattern]), {"reason": Reason.RANK_DEFICIENT}
        if not len(rows := np.flatnonzero(~is_deficient[pattern])):
            return

        found = separation(matrix, is_counted, anchors[first] | (is_counted & is_deficient), *rest)
        design = Design.of(matrix, is_counted & ~found.vanishes, *rest).rows(pattern[rows])
        found, data = Separation(*(each[pattern[rows]] for each in found)), data.rows(rows)
        kept = replace(data, weights=data.weights * ~found.vanishes)
        model = self._model(kept, rows_of(given, rows), design)
        outputs = estimates(self.method, model, model.start(), found.is_infinite)
        matrix = matrix if len(matrix) == 1 else matrix[rows]
        outputs["coefficients"] += far_enough(data, matrix, outputs["coefficients"], found)
        yield rows, outputs
