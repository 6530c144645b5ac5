"""Regressions at a given scale, as an objective of their coefficients."""

from dataclasses import dataclass, replace
from itertools import count
from typing import Generic, Self, TypeVar, cast

import numpy as np

from probserve.distributions.common.fitting import Fixed, rows_of
from probserve.distributions.common.observations import Observations
from probserve.distributions.common.regression import Regression
from probserve.estimation.matrices import Inverse, dot, inverted
from probserve.estimation.newton import TOLERANCE, Maximum, maximise
from probserve.estimation.objective import Derivatives
from probserve.families.glm.design import Design
from probserve.families.glm.inference import Method
from probserve.tensors import Array

R = TypeVar("R", bound=Regression)

_FAR_BELOW = 30  # an observation, in the logarithm


@dataclass(frozen=True)
class Model(Generic[R]):
    """Some regressions, with a row for each. The unknowns are the design's coordinates."""

    method: Method
    data: Observations
    given: Fixed  # a scale that is held, or its prior
    design: Design
    offset: Array
    unit: Array  # of the predictors

    @classmethod
    def of(cls, method: Method, data: Observations, given: Fixed, design: Design) -> Self:
        link = method.kind.link
        return cls(method, data, given, design, link.offset(data), link.unit(data))

    @property
    def kind(self) -> type[R]:
        return cast(type[R], self.method.kind)

    @property
    def pilot_scale(self) -> Array:
        return np.full(len(self.unit), self.kind.pilot_scale)

    def rows(self, chosen: Array) -> Self:
        """`chosen` must be increasing."""
        if len(chosen) == len(self.unit):
            return self
        parts = self.data.rows(chosen), rows_of(self.given, chosen), self.design.rows(chosen)
        return type(self)(self.method, *parts, self.offset.take(chosen, 0), self.unit[chosen])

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
        wanted = self.kind.start(self.data) - self.offset
        start, held = self.design.project(wanted), self.given.get(self.kind.scale_name or "")
        if held is None or not self.kind.link.curvature:
            return start
        # With a scale, Newton's method crawls up to an observation, but comes down in a few steps.
        below = ((wanted - self.design.predict(start)) * (self.data.weights > 0)).max(1, initial=0)
        lift = np.where((below > _FAR_BELOW) & (held > 0), below, 0)
        return self.design.project(wanted + lift[:, None]) if lift.any() else start

    def predict(self, coordinates: Array) -> Array:
        predictors = self.design.predict(coordinates)
        predictors += self.offset
        return predictors

    def at(self, coordinates: Array, scale: Array) -> R:
        self.data.check_limits(self.data.sample.size)
        return self.kind(self.method.formula, self.data, self.predict(coordinates), scale[:, None])

    def penalty(self, coordinates: Array) -> Array:
        return dot(self.design.ridge * coordinates, coordinates) / 2

    def inverse_expected_information(self, likelihood: R) -> Inverse:
        return inverted(self.design.information(likelihood.weighted_expected))

    def maximum(
        self, scale: Array, start: Array, tolerance: float = TOLERANCE, patience: float = np.inf
    ) -> Maximum:
        """A step is measured by how far it moves the predictors. `patience` is in evaluations."""

        def objective(coordinates: Array, rows: Array) -> Derivatives:
            model = self.rows(rows)
            likelihood, design = model.at(coordinates, scale[rows]), model.design
            return Derivatives(
                likelihood.loglik - model.penalty(coordinates),
                design.project(likelihood.score) - design.ridge * coordinates,
                -design.information(likelihood.observed),
            )

        scales = self.design.largest / self.unit[:, None]
        evaluations = count(1)

        def gives_up(_: Array, rows: Array) -> Array:
            return np.full(len(rows), next(evaluations) > patience)

        return maximise(objective, start, scales=scales, tolerance=tolerance, gives_up=gives_up)
