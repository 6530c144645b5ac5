"""The data of a batch of fits, and the sums that estimators take over them."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from probserve.distributions.common.intervals import Ends, Intervals
from probserve.formulas import Formula
from probserve.tensors import Array

ROUNDING = 16 * np.finfo(np.float64).eps  # of an average, relative to its terms
_SKETCH = (np.arange(25) + 0.5) / 25  # the levels of the quantiles that stand for a partition
_T = TypeVar("_T")

OfEach = Callable[["Observations"], Array]  # a table with an entry for each observation
# Runs a log density's formula on some parameters, which line up with the sample. It gives the
# weighted sums and their gradients or, for one parameter's position, that row of their Hessian.
Evaluate = Callable[["Observations", Formula, Sequence[Array], int | None], list[Array]]


class once(Generic[_T]):  # noqa: N801
    """`cached_property`, without the lock that all instances share before Python 3.12."""

    def __init__(self, compute: Callable[[Any], _T]) -> None:
        self._compute = compute

    def __get__(self, instance: object, _: type) -> _T:
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value


class Sample(ABC):
    """Observations that may be in several partitions, so an estimator sees only their sums."""

    has_exposure: bool
    is_partial: bool  # some values may be censored or truncated
    # Raises once the request is cancelled, or the evaluations that it is told of pass the limit.
    check_limits: Callable[..., None]

    @abstractmethod
    def reduce(
        self, function: Callable[["Observations"], _T], combine: Callable[..., _T] = operator.add
    ) -> _T:
        """One pass: what the function gives for each partition, combined in their order."""

    @abstractmethod
    def map(self, change: Callable[["Observations"], "Observations"]) -> "Sample": ...

    @abstractmethod
    def rows(self, chosen: Array) -> "Sample":
        """The observations of some fits. `chosen` must be increasing."""

    @abstractmethod
    def stand_in(self, sample: Array) -> "Observations":
        """In memory, one observation for each fit, which weighs as much as all of these."""

    def as_exact(self) -> "Sample":
        """With no truncation, and each censored value's stand-in taken for the value."""
        return self.map(lambda part: replace(part, ends=None, intervals=None))

    def span(self) -> tuple[Array, Array]:
        """How far down and up the support must reach: for exact values, to their extremes."""
        least = self.least(lambda part: part.bounds.upper)
        return least, self.greatest(lambda part: part.bounds.lower)

    @once
    def size(self) -> Array:
        """The sum of each fit's weights."""
        return self.reduce(lambda part: np.asarray(part.weights.sum(1)))

    def normalised(self) -> tuple["Sample", Array]:
        """With weights that sum to just under 1, and the factor by which standard errors grow.

        No weighted sum then leaves the range. The factor is a power of two, which rounds nothing.
        """
        exponent = (np.frexp(self.size)[1] + 1) // 2
        shift = -2 * exponent[:, None]
        scaled = self.map(lambda part: part.with_weights(lambda each: np.ldexp(each, shift)))
        return scaled, np.ldexp(1.0, exponent)

    def average(self, of: OfEach) -> Array:
        return np.asarray((self.reduce(lambda part: part.total(of(part))).T / self.size).T)

    def exact_average(self, of: OfEach) -> Array:
        """Corrects the first pass's rounding, so that constant data give their own value."""
        rough = self.average(of)

        def sums(part: Observations) -> Array:
            deviations = of(part) - rough[:, None]
            return np.array([part.total(deviations).T, part.total(np.abs(deviations)).T])

        correction, spread = (each.T for each in self.reduce(sums) / self.size)
        return np.where(np.abs(correction) > ROUNDING * spread, rough + correction, rough)

    def greatest(self, of: OfEach) -> Array:
        return self.reduce(lambda part: np.asarray(of(part).max(1)), np.maximum)

    def least(self, of: OfEach) -> Array:
        return self.reduce(lambda part: np.asarray(of(part).min(1)), np.minimum)

    def rough_quartiles(self) -> Array:
        """As [3, fits], for a start."""

        def sketch(part: Observations) -> list[tuple[Array, Array]]:
            values = _quantiles(part.sample, part.weights, _SKETCH)
            return [(values, np.broadcast_to(part.size[:, None], values.shape))]

        values, weights = map(np.hstack, zip(*self.reduce(sketch), strict=True))
        return _quantiles(values, weights, np.array([0.25, 0.5, 0.75])).T

    def any(self, of: OfEach) -> Array:
        """Whether it holds of any observation or component."""
        return self.reduce(lambda part: _in_any(of(part)), np.logical_or)

    @once
    def first(self) -> Array:
        """One observation of each fit, as a table."""
        return self.reduce(lambda part: part.sample[:, :1].copy(), lambda first, _: first)

    @once
    def mean_exposure(self) -> Array | float:
        return self.exact_average(lambda part: part.exposed(1.0)) if self.has_exposure else 1.0

    @once
    def mean(self) -> Array:
        """For each unit of exposure."""
        return self.exact_average(lambda part: part.sample) / self.mean_exposure


@dataclass(frozen=True)
class Observations(Sample):
    """Tables with a row for each fit. A dropped observation is a copy of another, of weight 0."""

    sample: Array  # with a last axis of components, if there are any
    weights: Array
    exposure: Array | None  # or trials
    evaluate: Evaluate
    check_limits: Callable[..., None]
    offset: Array | None = None  # of a regression's predictors
    average_of: Array | None = None
    check_support: bool = True  # in `evaluate`
    ends: Ends | None = None  # where these differ, the sample has a value that stands in
    intervals: Intervals | None = None  # the same, as terms of the likelihood

    def reduce(self, function: Callable[["Observations"], _T], combine: object = None) -> _T:
        return function(self)

    def map(self, change: Callable[["Observations"], "Observations"]) -> "Observations":
        return change(self)

    def rows(self, chosen: Array) -> "Observations":
        if len(chosen) == len(self.sample):
            return self
        taken = self.with_tables(lambda table: table.take(chosen, 0))
        if not (self.ends and self.intervals):
            return taken
        ends = Ends(*(each.take(chosen, 0) for each in self.ends))
        return replace(taken, ends=ends, intervals=self.intervals.rows(chosen, len(self.sample)))

    def stand_in(self, sample: Array) -> "Observations":
        return replace(self, sample=sample[:, None], weights=self.size[:, None])

    @property
    def has_exposure(self) -> bool:  # type: ignore[override]
        return self.exposure is not None

    @property
    def is_partial(self) -> bool:  # type: ignore[override]
        return self.ends is not None

    @property
    def bounds(self) -> Ends:
        """The `ends`, for exact data too."""
        no_end = np.full((len(self.sample), 1), np.inf)
        return self.ends or Ends(self.sample, self.sample, -no_end, no_end)

    @property
    def exact(self) -> "Observations":
        """Those whose terms are log densities."""
        if self.ends is None or not (is_censored := self.ends.is_censored).any():
            return self
        return replace(self, weights=np.where(is_censored, 0, self.weights))

    def with_tables(self, change: Callable[[Array], Array]) -> "Observations":
        names = "sample", "weights", "exposure", "offset", "average_of"
        tables = {name: getattr(self, name) for name in names}
        changed: Any = {name: change(each) for name, each in tables.items() if each is not None}
        return replace(self, **changed)

    def with_weights(self, change: Callable[[Array], Array]) -> "Observations":
        """Weights that a whole row shares stay one number, for a table is costly to make."""
        own = self.weights if self.weights.strides[1] else self.weights[:, :1]
        return replace(self, weights=np.broadcast_to(change(own), self.weights.shape))

    def total(self, table: Array) -> Array:
        weights = self.weights[..., None] if table.ndim == 3 else self.weights
        return np.asarray(np.multiply(weights, table, order="C").sum(1))

    def exposed(self, mean: Array | float) -> Array:
        """Each observation's mean, from each fit's for one unit."""
        column = np.reshape(mean, (-1, 1))
        return column if self.exposure is None else column * self.exposure

    def gradients(self, formula: Formula, parameters: Sequence[Array]) -> list[Array]:
        """Each fit's log-likelihood, and then its gradient in each parameter's own shape."""
        return self.evaluate(self, formula, parameters, None)

    def hessian_row(self, formula: Formula, parameters: Sequence[Array], row: int) -> list[Array]:
        """The derivatives of those gradients in one parameter, as far as the diagonal."""
        return self.evaluate(self, formula, parameters, row)


def _quantiles(table: Array, weights: Array, levels: Array) -> Array:
    """Of each row. NumPy's weighted quantiles take the rows one by one."""
    order = table.argsort(1)
    sums = np.take_along_axis(weights, order, 1).cumsum(1)
    rows = np.arange(len(table))[:, None]
    rising = np.nan_to_num(sums / sums[:, -1:], nan=1) + rows  # so that one search serves all rows
    places = np.searchsorted(rising.ravel(), levels + rows)
    return np.asarray(table[rows, order.take(places)])


def _in_any(holds: Array) -> Array:
    return np.asarray(holds.any(tuple(range(1, holds.ndim))))
