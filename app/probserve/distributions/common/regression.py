"""What `glm` needs to know of a distribution."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from probserve.distributions.common.observations import Observations
from probserve.distributions.common.solving import Point
from probserve.fields import AVERAGE_OF, EXPOSURE, Input
from probserve.tensors import Array

# From a change in the scores, to the change that refitting then makes in the predictors.
Respond = Callable[[Array], Array]
LARGEST_EXPONENT = 600  # leaves room to weight and sum the exponentials


@dataclass
class Regression(ABC):
    """The likelihood at given linear predictors. Tables are [fits, observations], unweighted."""

    scale_name: ClassVar[str | None] = None  # the parameter that is no mean: sigma or alpha
    pilot_scale: ClassVar[float] = 0  # of the first fit, where the data count for most
    own_inputs: ClassVar[tuple[Input, ...]] = (EXPOSURE,)  # with a value for each observation

    data: Observations
    predictor: Array  # with the offset
    scale: Array  # [fits, 1]

    @staticmethod
    @abstractmethod
    def offset(data: Observations) -> Array:
        """What is added to the design times the coefficients."""

    @staticmethod
    def mean(linear: Array) -> Array:
        """For one unit of exposure, from the design times the coefficients."""
        return np.asarray(np.exp(linear))

    @staticmethod
    @abstractmethod
    def parameters(mean: Array, scale: Array) -> tuple[Array, ...]:
        """The distribution's own, in their order."""

    @staticmethod
    def start(data: Observations) -> Array | float:
        """Predictors that would fit each observation well."""
        return 0

    @staticmethod
    def unit(data: Observations) -> Array:
        """For each fit, a change in the predictors that is neither small nor large."""
        return np.ones(len(data.sample))

    @property
    @abstractmethod
    def score(self) -> Array:
        """The log density's derivative in the predictor."""

    @property
    @abstractmethod
    def expected(self) -> Array:
        """The information about the predictor. Likewise `observed`."""

    @property
    def observed(self) -> Array:
        return self.expected

    @abstractmethod
    def loglik(self) -> Array: ...


class ScaledRegression(Regression):
    """One whose scale can be estimated. Derivatives here are in the scale."""

    @abstractmethod
    def by_scale(self) -> Point:
        """The log-likelihood, with the predictors held."""

    @property
    @abstractmethod
    def mixed(self) -> Array:
        """The score's derivative."""

    @abstractmethod
    def growth(self, shift: Array, respond: Respond) -> tuple[Array, Array]:
        """Two derivatives of ln `expected`, as refitted predictors move at the rate `shift`."""

    @abstractmethod
    def scales_to_survey(self) -> tuple[Array, Array]:
        """The least and the greatest, if the means were near these."""


class ProportionalRegression(ScaledRegression):
    """The score is proportional to a power of the scale, and is 0 at a predictor of 0."""

    power: ClassVar[int]
    own_inputs: ClassVar[tuple[Input, ...]] = (AVERAGE_OF,)

    @cached_property
    def expected(self) -> Array:
        return self.averaged(self.scale**self.power)

    def averaged(self, table: Array) -> Array:
        """Times the number of values that each observation is the mean of."""
        return table if self.data.average_of is None else table * self.data.average_of

    @property
    def mixed(self) -> Array:
        return self.score * (self.power / self.scale)

    def growth(self, shift: Array, respond: Respond) -> tuple[Array, Array]:
        return self.power / self.scale, -self.power / self.scale**2


def log_exposure(data: Observations) -> Array:
    return np.zeros((len(data.sample), 1)) if data.exposure is None else np.log(data.exposure)
