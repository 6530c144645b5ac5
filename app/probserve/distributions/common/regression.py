"""A distribution whose mean follows a linear predictor, through a link.

The log-likelihood and its derivatives come from the density's own formula.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from probserve.distributions.common.observations import ROUNDING, Observations, once
from probserve.estimation.matrices import dot
from probserve.estimation.objective import Derivatives
from probserve.fields import AVERAGE_OF, EXPOSURE, Input
from probserve.formulas import Formula
from probserve.tensors import Array

# From a change in the scores, to the change that refitting then makes in the predictors.
Respond = Callable[[Array], Array]


class Link:
    """The identity: the predictor is the mean."""

    mean: Callable[[Array], Array] = np.asarray  # from the predictor
    predictor: Callable[[Array], Array] = np.asarray
    curvature = 0  # the mean's second derivative in the predictor, over its first
    limit = np.inf  # beyond such a predictor, the log density goes on in a straight line
    has_two_ends = False  # the mean, so that a predictor may run off upwards too

    def unit(self, data: Observations) -> Array:
        """For each fit, a change in the predictors that is neither small nor large."""
        shift = 0 if data.offset is None else np.abs(data.offset).max(1)
        return np.asarray(np.abs(data.sample).max(1) + shift + np.finfo(float).tiny)

    def offset(self, data: Observations) -> Array:
        """What is added to the design times the coefficients."""
        return np.zeros((len(data.sample), 1)) if data.offset is None else data.offset

    def arguments(self, at: "Regression") -> tuple[Array, Array | None]:
        """A formula's first parameter, whose gradient is to be the score, and its exposure."""
        return at.clipped, at.data.exposure


class LogLink(Link):
    mean, predictor, curvature, limit = np.exp, np.log, 1, 708

    def unit(self, data: Observations) -> Array:
        return np.ones(len(data.sample))

    def offset(self, data: Observations) -> Array:
        offset = super().offset(data)
        return offset if data.exposure is None else offset + np.log(data.exposure)

    def arguments(self, at: "Regression") -> tuple[Array, Array | None]:
        """As the exposure of a parameter of 1, any mean leaves the derivatives in range."""
        return np.broadcast_to(1.0, at.means.shape), at.means


@dataclass
class Regression(ABC):
    """The likelihood at given predictors. Tables are [fits, observations], and weighted."""

    link: ClassVar[Link] = LogLink()
    is_canonical: ClassVar[bool] = False  # the link, so the information is the expected one
    own_formula: ClassVar[Formula | None] = None  # if the density's first parameter is no mean
    own_inputs: ClassVar[tuple[Input, ...]] = (EXPOSURE,)  # with a value for each observation
    scale_name: ClassVar[str | None] = None  # the parameter that is no mean: sigma or alpha
    pilot_scale: ClassVar[float] = 0  # of the first fit, where the data count for most
    if_overdispersed: ClassVar[str] = (
        "Use generalized_negative_binomial, or set information to robust."
    )

    formula: Formula
    data: Observations
    predictor: Array  # with the offset and the exposure
    scale: Array  # [fits, 1]

    @classmethod
    def parameters(cls, mean: Array, scale: Array) -> tuple[Array, ...]:
        """The distribution's own, in their order."""
        return (mean, scale) if cls.scale_name else (mean,)

    @classmethod
    def start(cls, data: Observations) -> Array:
        """Predictors that would fit each observation well."""
        return cls.link.predictor(data.sample)

    @classmethod
    def sides(cls, data: Observations) -> Array:
        """1 where a predictor would do best to fall for ever, -1 to rise, and else 0."""
        return np.zeros((1, 1), np.int8)

    @classmethod
    def shows_dispersion(cls, data: Observations) -> Array:
        """Whether each fit's data could vary more than the distribution allows."""
        return np.ones(len(data.sample), bool)

    @property
    @abstractmethod
    def expected(self) -> Array:
        """The expected information about the predictor, unweighted."""

    @property
    def scale_factor(self) -> Array | float:
        """From the fit's scale, to each observation's."""
        return 1

    @once
    def clipped(self) -> Array:
        predictor, limit = self.predictor, self.link.limit
        is_within = -limit <= predictor.min(initial=0) and predictor.max(initial=0) <= limit
        return predictor if is_within else predictor.clip(-limit, limit)

    @once
    def means(self) -> Array:
        return self.link.mean(self.clipped)

    @once
    def _arguments(self) -> tuple[Observations, list[Array]]:
        first, exposure = self.link.arguments(self)
        scales = [self.scale * self.scale_factor] if self.scale_name else []
        return replace(self.data, exposure=exposure), [first, *scales]

    @once
    def _gradients(self) -> list[Array]:
        data, parameters = self._arguments
        return data.gradients(self.formula, parameters)

    def _hessian_row(self, row: int) -> list[Array]:
        data, parameters = self._arguments
        return data.hessian_row(self.formula, parameters, row)

    @property
    def loglik(self) -> Array:
        if self.clipped is self.predictor:
            return self._gradients[0]
        return self._gradients[0] + dot(self.score, self.predictor - self.clipped)

    @property
    def score(self) -> Array:
        """The derivative in the predictor."""
        return self._gradients[1]

    @once
    def weighted_expected(self) -> Array:
        return np.asarray(self.data.weights * self.expected)

    @once
    def observed(self) -> Array:
        """The observed information about the predictor."""
        if self.is_canonical:
            return self.weighted_expected
        of_link = self.link.curvature * self.score
        # Far from the data, it is lost in the rounding of that term.
        return np.asarray(
            np.maximum(-of_link - self._hessian_row(0)[0], ROUNDING * np.abs(of_link))
        )


class CountRegression(Regression):
    """As it stands, the Poisson distribution's."""

    is_canonical = True

    @classmethod
    def start(cls, data: Observations) -> Array:
        usual = data.exposed(data.average(lambda part: part.sample) / data.mean_exposure)
        return cls.link.predictor(data.sample + np.fmin(usual + 1e-10, 0.5))

    @classmethod
    def sides(cls, data: Observations) -> Array:
        return np.asarray(data.sample == 0).view(np.int8)

    @property
    def expected(self) -> Array:
        return self.means


class ScaledRegression(Regression):
    """One whose scale can be estimated."""

    power: ClassVar[int] = 0  # of the scale, if the information is proportional to one

    @abstractmethod
    def scales_to_survey(self) -> tuple[Array, Array]:
        """The least and the greatest, if the means were near these."""

    @abstractmethod
    def growth(self, shift: Array, respond: Respond) -> tuple[Array, Array]:
        """Two derivatives of ln `expected` in the scale, as the predictors move at rate `shift`."""

    @once
    def _scale_row(self) -> list[Array]:
        return [each * self.scale_factor for each in self._hessian_row(1)]

    @property
    def mixed(self) -> Array:
        """The score's derivative in the scale."""
        return self._scale_row[0]

    @property
    def scale_score(self) -> Array:
        """The derivative in the scale, summed as far as the observations share theirs."""
        return self._gradients[2] * self.scale_factor

    def by_scale(self) -> Derivatives:
        """The log-likelihood, with the predictors held."""
        first, second = self.scale_score.sum(1), (self._scale_row[1] * self.scale_factor).sum(1)
        if self.clipped is not self.predictor:  # above the limit, a score is a power of the scale
            rise = self.mixed * np.maximum(self.predictor - self.clipped, 0)
            first += rise.sum(1)
            second += np.sum(rise * (self.mixed / self.score - 1 / self.scale), 1, where=rise != 0)
        return Derivatives.of_one_unknown(self.loglik, first, second)


class ProportionalRegression(ScaledRegression):
    """The information is a power of the scale, times the number of values that were averaged."""

    own_inputs: ClassVar[tuple[Input, ...]] = (AVERAGE_OF,)

    @once
    def scale_factor(self) -> Array | float:
        return 1 if self.data.average_of is None else self.data.average_of ** (1 / self.power)

    @property
    def expected(self) -> Array:
        return np.asarray((self.scale * self.scale_factor) ** self.power)

    @abstractmethod
    def deviance(self, residuals: Array) -> Array:
        """At a scale of 1, from each observation's own predictor less its fitted one."""

    def scales_to_survey(self) -> tuple[Array, Array]:
        deviances = self.deviance(self.start(self.data) - self.predictor)
        total = self.data.total(deviances * self.scale_factor**self.power)
        return ((self.data.size / total) ** (1 / self.power),) * 2

    def growth(self, shift: Array, respond: Respond) -> tuple[Array, Array]:
        return self.power / self.scale, -self.power / self.scale**2
