"""The best coefficients at a given scale, by Newton's method with a line search."""

from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

from probserve.distributions.common.observations import Fixed, Observations
from probserve.distributions.common.regression import Regression
from probserve.families.glm.design import Design
from probserve.families.glm.matrices import dot, inverted, times
from probserve.tensors import Array

R = TypeVar("R", bound=Regression)

# Steps are measured by the most that they change a predictor.
LAST_STEP = 1e-7  # Newton's method then leaves about its square
ROUGH_STEP = 0.3
_NOISE = 1e-3  # below this, a step that does not shrink is rounding
_FAR = 0.7
_LONGEST_DOUBLED = 8  # much further on, the information may have underflowed
_MOST_PASSES = 400  # over the observations
_MOST_TRIALS = 64


@dataclass(frozen=True)
class Model(Generic[R]):
    """Some regressions, with a row for each."""

    kind: type[R]
    data: Observations
    given: Fixed  # a scale that is held, or its prior
    design: Design
    offset: Array
    unit: Array

    @classmethod
    def of(cls, kind: type[R], data: Observations, given: Fixed, design: Design) -> Self:
        offset = kind.offset(data) if data.offset is None else kind.offset(data) + data.offset
        return cls(kind, data, given, design, offset, kind.unit(data))

    def rows(self, chosen: Array) -> Self:
        """`chosen` must be increasing."""
        if len(chosen) == len(self.unit):
            return self
        parts = self.data.rows(chosen), rows_of(self.given, chosen), self.design.rows(chosen)
        return type(self)(self.kind, *parts, self.offset.take(chosen, 0), self.unit[chosen])

    def thinned(self, stride: int) -> Self:
        """With one observation in every `stride`, which weighs as much as they all did."""

        def thin(table: Array) -> Array:
            return table[..., ::stride].copy()

        data = self.data.with_tables(thin)
        data = replace(data, weights=stride * data.weights)
        design = replace(self.design, columns=thin(self.design.columns))
        return replace(self, data=data, design=design, offset=thin(self.offset))

    def start(self) -> Array:
        """Least squares, on the scale of the predictors."""
        return self.design.project(self.kind.start(self.data) - self.offset)

    def predict(self, coordinates: Array) -> Array:
        return np.asarray(self.design.predict(coordinates) + self.offset)

    def at(self, predictor: Array, scale: Array) -> R:
        self.data.check_limits(predictor.size)
        return self.kind(self.data, predictor, scale[:, None])

    def project(self, table: Array) -> Array:
        return self.design.project(self.data.weights * table)

    def inverse_information(self, table: Array) -> tuple[Array, Array]:
        return inverted(self.design.information(self.data.weights * table))


def rows_of(given: Fixed, rows: Array) -> dict[str, Array]:
    return {name: values[rows] for name, values in given.items()}


class Solution(NamedTuple):
    coordinates: Array
    predictor: Array
    covariance: Array  # the inverse of the observed information, before the last step
    is_converged: Array
    gain: Array  # about the most by which the steps raised the likelihood
    passes: Array


def best_coefficients(
    model: Model[R], scale: Array, start: Array, last_step: float = LAST_STEP
) -> Solution:
    count, size = start.shape
    coordinates, predictor = start.copy(), model.predict(start)
    blanks = np.empty((count, size, size)), np.zeros(count, bool), *np.zeros((2, count))
    found = Solution(coordinates, predictor, *blanks)
    rows, previous = np.arange(count), np.full(count, np.inf)
    while True:
        found.passes[rows] += 1
        point = model.at(predictor, scale)
        covariance, _ = model.inverse_information(point.observed)
        gradient = model.project(point.score) - model.design.ridge * coordinates
        step = times(covariance, gradient)
        move = model.design.predict(step)
        length = np.abs(move).max(1) / model.unit
        if len(far := np.flatnonzero(length > _FAR)):
            line = coordinates[far], step[far], predictor[far], move[far]
            stretch, passes = _stretch(model.rows(far), scale[far], _Line(*line), length[far])
            step[far] *= stretch[:, None]
            move[far] *= stretch[:, None]
            found.passes[rows[far]] += passes
        found.gain[rows] += dot(gradient, step)
        coordinates += step
        predictor += move

        is_converged = (length <= last_step) | ((length < _NOISE) & (length >= previous))
        goes_on = ~is_converged & np.isfinite(length) & (found.passes[rows] < _MOST_PASSES)
        if not goes_on.all():
            latest = coordinates, predictor, covariance, is_converged
            for whole, part in zip(found, latest, strict=False):
                whole[rows] = part
            if not goes_on.any():
                return found
            left = np.flatnonzero(goes_on)
            model, rows, scale, length = model.rows(left), rows[left], scale[left], length[left]
            coordinates, predictor = coordinates.take(left, 0), predictor.take(left, 0)
        previous = length


class _Line(NamedTuple):
    coordinates: Array
    step: Array
    predictor: Array
    move: Array


def _stretch(model: Model[R], scale: Array, line: _Line, length: Array) -> tuple[Array, Array]:
    """How much of each step to take: doubled while the likelihood rises, or shrunk until it does.

    The likelihood is concave, so its slopes are enough, and they overflow nowhere. An information
    changes by at most e^length, so a step of length 1 always gains. Also counts the passes.
    """
    passes = np.zeros(len(length))

    def slope_at(stretch: Array, rows: Array) -> Array:
        passes[rows] += 1
        part = model.rows(rows)
        coordinates, step, predictor, move = line if part is model else (a[rows] for a in line)
        score = part.at(predictor + stretch[:, None] * move, scale[rows]).score
        pull = part.design.ridge * (coordinates + stretch[:, None] * step)
        return np.asarray(dot(part.data.weights * score, move) - dot(pull, step))

    rows, stretch, safe = np.arange(len(length)), np.ones(len(length)), np.minimum(1, 1 / length)
    slope = slope_at(stretch, rows)
    is_growing = slope > 0
    for trials in range(_MOST_TRIALS):
        shrunk = np.maximum(stretch[rows] / 2 ** max(1, trials - 4), safe[rows])
        trial = np.where(is_growing, 2 * stretch[rows], shrunk)
        before, slope = slope, slope_at(trial, rows)
        # The second half of a step may give back some of what the first half gained.
        is_worse = np.where(is_growing, ~(slope > 0), (trials == 0) & (slope + 2 * before > 0))
        stretch[rows] = np.where(is_worse, stretch[rows], trial)
        may_grow = (slope > 0) & (trial * length[rows] < _LONGEST_DOUBLED)
        goes_on = np.where(is_growing, may_grow, ~(slope > 0) & (trial > safe[rows]))
        rows, slope, is_growing = rows[goes_on], slope[goes_on], is_growing[goes_on]
        if not len(rows):
            break
    return stretch, passes
