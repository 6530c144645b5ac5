"""What an estimator is given, and what it returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from types import MappingProxyType
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from probserve.tensors import Array

ROUNDING = 16 * np.finfo(np.float64).eps  # of an average, relative to its terms
_PIECE = 1 << 14
_Value = TypeVar("_Value")


class Status(IntEnum):
    CONVERGED = 0
    ON_BOUNDARY = 1
    NO_ESTIMATE = 2
    NOT_CONVERGED = 3

    @classmethod
    def on_boundary_where(cls, condition: Array) -> Array:
        return np.where(condition, cls.ON_BOUNDARY, cls.CONVERGED)


class Estimate(NamedTuple):
    """A parameter that is NaN, or outside its domain, means that the row has no estimate."""

    parameters: Mapping[str, Array]
    standard_errors: Mapping[str, Array]
    status: Any = Status.CONVERGED
    # The correlation of two estimates is the product of theirs. Default: 0.
    loadings: Mapping[str, Any] = MappingProxyType({})


class LogLikelihood(NamedTuple):
    value: Array
    gradients: list[Array]  # by parameter


class Curvature(NamedTuple):
    mixed: Array
    own: list[Array]  # by parameter


class _Once(Generic[_Value]):
    """`cached_property`, without the lock that all instances share before Python 3.12."""

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute = compute

    def __get__(self, instance: object, _: type) -> _Value:
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value


@dataclass(frozen=True)
class Observations:
    """Tables with a row for each fit. A dropped observation is a copy of another, of weight 0."""

    sample: Array  # with a last axis of components, if there are any
    weights: Array
    exposure: Array | None
    evaluate: "Evaluate"
    # Raises once the request is cancelled, or the evaluations that it is told of pass the limit.
    check_limits: Callable[..., None]
    offset: Array | None = None  # of a regression's predictors
    average_of: Array | None = None
    check_support: bool = True  # in `likelihood`

    @_Once
    def size(self) -> Array:
        """The sum of each row's weights."""
        return np.asarray(self.weights.sum(1))

    def normalised(self) -> tuple["Observations", Array]:
        """With weights that sum to just under 1, and the factor by which standard errors grow.

        No weighted sum then leaves the range. The factor is a power of two, which rounds nothing.
        """
        exponent = (np.frexp(self.size)[1] + 1) // 2
        weights = np.ldexp(self.weights, -2 * exponent[:, None])
        return replace(self, weights=weights), np.ldexp(1.0, exponent)

    def rows(self, chosen: Array) -> "Observations":
        """The observations of some fits. `chosen` must be increasing."""
        if len(chosen) == len(self.sample):
            return self
        return self.with_tables(lambda table: table.take(chosen, 0))

    def with_tables(self, change: Callable[[Array], Array]) -> "Observations":
        names = "sample", "weights", "exposure", "offset", "average_of"
        tables = {name: getattr(self, name) for name in names}
        changed: Any = {name: change(each) for name, each in tables.items() if each is not None}
        return replace(self, **changed)

    def each(self, function: Callable[["Observations"], Array]) -> Array:
        """A table in which each entry depends on one observation, and which is more than ufuncs."""
        return function(self)

    def total(self, table: Array) -> Array:
        weights = self.weights[..., None] if table.ndim == 3 else self.weights
        return np.asarray((weights * table).sum(1))

    def average(self, table: Array) -> Array:
        return np.asarray((self.total(table).T / self.size).T)

    def exact_average(self, table: Array) -> Array:
        """Corrects the first pass's rounding, so that a constant row gives its own value."""
        rough = self.average(table)
        deviations = table - rough[:, None]
        correction, noise = self.average(deviations), ROUNDING * self.average(np.abs(deviations))
        return np.where(np.abs(correction) > noise, rough + correction, rough)

    @_Once
    def mean_exposure(self) -> Array | float:
        return 1.0 if self.exposure is None else self.exact_average(self.exposure)

    @_Once
    def rate(self) -> Array:
        """The mean for each unit of exposure."""
        return self.exact_average(self.sample) / self.mean_exposure

    def exposed(self, rate: Array) -> Array:
        """Each observation's mean."""
        return rate[:, None] if self.exposure is None else rate[:, None] * self.exposure

    def in_pieces(self, function: Callable[[Array], Array], table: Array) -> Array:
        """A slow elementwise function of a table that may be vast, which can be cancelled."""
        flat, results = table.ravel(), np.empty(table.size)
        for start in range(0, table.size, _PIECE):
            self.check_limits()
            results[start : start + _PIECE] = function(flat[start : start + _PIECE])
        return results.reshape(table.shape)

    def likelihood(self, distribution: str, *parameters: Array) -> LogLikelihood:
        """Each row's log-likelihood and gradients. Each parameter has one entry a row."""
        return LogLikelihood(*self.evaluate(self, distribution, parameters, False))

    def curvature(self, distribution: str, *parameters: Array) -> Curvature:
        """Likewise, the second derivatives."""
        return Curvature(*self.evaluate(self, distribution, parameters, True))


Evaluate = Callable[[Observations, str, tuple[Array, ...], bool], tuple[Array, list[Array]]]
Fixed = Mapping[str, Array]
Estimator = Callable[[Observations, Fixed], Estimate]
