"""Solving regressions: most share a design, and those that it does not determine get their own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from probserve.distributions.common.fitting import Fixed, rows_of
from probserve.distributions.common.observations import Observations
from probserve.estimation.matrices import diagonals, dot, inverted, taken
from probserve.estimation.outcomes import Reason, Status
from probserve.families.glm.design import Design
from probserve.families.glm.estimates import Solved, estimates, with_own_designs
from probserve.families.glm.inference import Method
from probserve.families.glm.model import Model
from probserve.families.glm.prediction import Estimates
from probserve.families.glm.separation import limit_of, separation
from probserve.tensors import Array

_LARGEST_VARIANCE = 1e6  # of a coordinate, where all the observations together would give 1
_STRIDE = 17  # a prime, which is seldom a design's own period
_ROUGH_TOLERANCE = 0.03
_FARTHEST_START = 50  # of a predictor, in its unit
_PATIENCE = 25  # evaluations, for a rough fit that may have no maximum
_THINNED_FROM = 200 * _STRIDE  # observations for each column


@dataclass(frozen=True)
class Problems:
    """Regressions that each have observations, and all of them in the support."""

    method: Method
    data: Observations
    given: Fixed
    matrix: Array  # [fits or 1, observations, P]
    ridge: Array

    def rows(self, chosen: Array) -> "Problems":
        """`chosen` must be increasing."""
        if len(chosen) == len(self.data.sample):
            return self
        data, given = self.data.rows(chosen), rows_of(self.given, chosen)
        return replace(self, data=data, given=given, matrix=taken(self.matrix, chosen))

    def without(self, column: int | np.integer) -> "Problems":
        matrix, ridge = (np.delete(each, column, -1) for each in (self.matrix, self.ridge))
        return replace(self, matrix=matrix, ridge=ridge)

    def solved(self) -> Iterator[Solved]:
        """Each regression once, in parts."""
        weights = self.data.weights
        is_used = np.atleast_2d(weights.any(0)) if len(self.matrix) == 1 else weights > 0
        model = self._model(self.data, self._design(is_used))
        is_plain, start = self._look_at(model)
        if len(rows := np.flatnonzero(is_plain)):
            none_infinite = np.zeros((len(rows), 1), bool)
            found = estimates(self.method, model.rows(rows), start[rows], none_infinite)
            yield from (each._replace(rows=rows[each.rows]) for each in found)
        del model
        for rows in self._in_pieces(np.flatnonzero(~is_plain)):
            found = self.rows(rows)._solved_apart()
            yield from (each._replace(rows=rows[each.rows]) for each in found)

    def ranks(self, fits: Estimates) -> Array:
        """Of the design alone, over each one's observations."""
        if not self.ridge.any():
            nullity = fits.dependent.directions.any(1).sum(1) if fits.dependent else 0
            return np.asarray(len(self.ridge) - nullity)
        is_counted, bare = self.data.weights > 0, replace(self, ridge=0 * self.ridge)
        first, pattern = self._patterns(is_counted)
        designs = (
            replace(bare, matrix=taken(self.matrix, rows))._design(is_counted[rows])
            for rows in self._in_pieces(first)
        )
        return np.concatenate([(~each.is_null).sum(1) for each in designs])[pattern]

    def _in_pieces(self, rows: Array) -> Iterator[Array]:
        return with_own_designs(rows, len(self.ridge), self.data.sample.shape[1])

    def _design(self, is_used: Array) -> Design:
        return Design.of(self.matrix, is_used, self.ridge, self.data.check_limits)

    def _model(self, data: Observations, design: Design) -> Model[Any]:
        return Model.of(self.method, data, self.given, design)

    def _look_at(self, model: Model[Any]) -> tuple[Array, Array]:
        """Which regressions are plain, and where to start. A few of many observations can tell."""
        if model.data.sample.shape[1] >= _THINNED_FROM * max(len(self.ridge), 8):
            few = model.thinned(_STRIDE)
            is_plain, start = self._tried(few, _STRIDE * few.start())
            if is_plain.all():
                rough = few.maximum(few.pilot_scale, start, _ROUGH_TOLERANCE)
                # It has not seen every row, and may put a far one out of range.
                farthest = dot(np.abs(rough.point), model.design.largest) / model.unit
                if ((rough.status == Status.CONVERGED) & (farthest < _FARTHEST_START)).all():
                    return is_plain, rough.point
        return self._tried(model, model.start())

    def _tried(self, model: Model[Any], start: Array) -> tuple[Array, Array]:
        """Whether the rank is full and no coefficient is infinite, and a start that is no worse.

        That is so if the anchors determine every coefficient. Single trials have no anchors, but
        it is also so if Newton's step moves no predictor by 1: the residuals that the step would
        leave keep their signs, and balance, which separated data cannot.
        """
        data, design = model.data, model.design

        def is_determined(inverse: Array, scale: Array | float = 1) -> Array:
            is_small = diagonals(inverse) * scale < _LARGEST_VARIANCE
            return np.asarray((is_small & ~design.is_null).all(1))

        anchors = (data.weights > 0) & (model.kind.sides(data) == 0)
        is_plain = is_determined(inverted(design.information(1.0 * anchors)).matrices)
        if is_plain.all() or not model.kind.link.has_two_ends:
            return is_plain, start
        rough = model.maximum(model.pilot_scale, start, _ROUGH_TOLERANCE, _PATIENCE)
        heaviest = (data.weights * data.exposed(1.0)).max(1, keepdims=True)
        settles = (rough.status == Status.CONVERGED) & is_determined(rough.covariance, heaviest)
        return is_plain | settles, np.where(settles[:, None], rough.point, start)

    def _patterns(self, codes: Array) -> tuple[Array, Array]:
        """The first fit of each pattern, and each one's pattern. They can share only one design."""
        if len(self.matrix) > 1:
            return (np.arange(len(codes)),) * 2
        whole_rows = np.ascontiguousarray(codes, np.int8).view(f"V{codes.shape[1]}")[:, 0]
        return np.unique(whole_rows, True, True)[1:]

    def _solved_apart(self) -> Iterator[Solved]:
        """Each gets a design of its own observations. Those of one pattern share the work."""
        data, matrix = self.data, self.matrix
        is_counted = data.weights > 0
        sides = self.method.kind.sides(data) * is_counted
        first, pattern = self._patterns(is_counted + 2 * sides)
        anchors, signs = is_counted & (sides == 0), np.where(sides < 0, -1.0, 1.0)
        is_counted, falling = is_counted[first], _signed(matrix, signs[first])
        dependent = self._design(is_counted).null_space()
        is_held = (self.ridge > 0) | dependent.redundant_columns()
        found = separation(falling, is_counted, anchors[first], is_held, data.check_limits)
        design = self._design(is_counted & ~found.vanishes).rows(pattern)
        found, dependent = taken(found, pattern), taken(dependent, pattern)

        model = self._model(replace(data, weights=data.weights * ~found.vanishes), design)
        is_infinite = found.space.moves_coefficients() & np.ones((len(pattern), 1), bool)
        for rows, outputs, fits in estimates(self.method, model, model.start(), is_infinite):
            own, space = self.rows(rows), taken(dependent, rows)
            offset = None if own.data.offset is None else own.data.offset * signs[rows]
            signed = replace(own.data, offset=offset), _signed(own.matrix, signs[rows])
            limit = limit_of(*signed, fits.coefficients, taken(found, rows))
            coefficients = fits.coefficients + limit.shift
            is_deficient = space.directions.any((1, 2)) & (outputs["status"] < Status.NO_ESTIMATE)
            outputs["status"][is_deficient] = Status.ON_BOUNDARY
            outputs["reason"][is_deficient] = Reason.RANK_DEFICIENT
            fits = fits._replace(coefficients=coefficients, limit=limit, dependent=space)
            yield Solved(rows, outputs, fits)


def _signed(matrix: Array, signs: Array) -> Array:
    return matrix * signs[..., None] if (signs < 0).any() else matrix
