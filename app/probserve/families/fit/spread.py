"""One fit whose observations are in blocks, in many places.

The estimator is the usual one. Its tables are recipes for each block's share, and every sum,
extreme or likelihood that it asks for is one pass over the blocks.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from probserve.backends.protocol import Cancellation
from probserve.distributions.common.observations import Fixed, Observations
from probserve.engine.calls import Compute
from probserve.engine.plan import Job, Plan
from probserve.families.fit.batches import Footprint, batches
from probserve.families.fit.estimates import fit_batch
from probserve.families.fit.run import checked_inputs, contents
from probserve.tensors import Array

Recipe = Callable[[Observations], Any]
Gather = Callable[[Recipe], Sequence[Any]]  # a pass: what the recipe gives for each block


class Block(NamedTuple):
    data: Observations | None  # None if no observation counts
    fixed: Fixed
    missing: int

    def shortened(self) -> "Block":
        """With its first observation alone, and nothing that belongs to this process."""
        if not (data := self.data):
            return self
        tables: Any = (None if each is None else each[:, :1].copy() for each in _tables(data))
        sample, weights, exposure = tables
        return self._replace(data=Observations(sample, weights, exposure, _evaluate_none, _go_on))


@np.errstate(all="ignore")
def block_of(job: Job, compute: Compute) -> Block:
    """`job` is a single fit, of some of the observations."""
    for gather in batches(job.plan.layout, checked_inputs(job), None, Footprint(1)):
        data, fixed, missing = contents(gather(), job.plan, compute, Cancellation())
        return Block(data if data.size[0] != 0 else None, fixed, missing)
    return Block(None, {}, 0)


@np.errstate(all="ignore")
def fit_spread(plan: Plan, first: Observations, fixed: Fixed, gather: Gather) -> dict[str, Array]:
    """The outputs that the fit has. `first` is the first observation that counts."""

    def spread(name: str) -> Any:
        is_given = getattr(first, name) is not None
        return _Spread(lambda block: getattr(block, name), first, gather) if is_given else None

    def evaluate(data: Observations, *what: Any) -> tuple[Array, list[Array]]:
        local = _localiser(data)
        values, gradients = zip(
            *gather(lambda block: block.evaluate(local(block), *what)), strict=True
        )
        return np.sum(values, 0), [np.sum(each, 0) for each in zip(*gradients, strict=True)]

    sample, weights, exposure = map(spread, ("sample", "weights", "exposure"))
    data = _SpreadObservations(sample, weights, exposure, evaluate, _go_on)
    return {
        name: np.asarray(values)[0]
        for rows, outputs in fit_batch(plan, data, fixed, {})
        for name, values in outputs.items()
        if len(rows)
    }


class _SpreadObservations(Observations):
    def each(self, function: Recipe) -> Array:
        sample, local = cast(_Spread, self.sample), _localiser(self)
        return cast(Array, sample.made_by(lambda block: function(local(block))))

    def rows(self, chosen: Array) -> Observations:
        if len(chosen):
            return self
        return _localiser(self)(cast(_Spread, self.sample).first).rows(chosen)


class _Spread(NDArrayOperatorsMixin):
    """A table [1, observations] or [1, observations, components]."""

    def __init__(self, recipe: Recipe, first: Observations, gather: Gather) -> None:
        self.recipe, self.first, self._gather = recipe, first, gather

    def made_by(self, recipe: Recipe) -> "_Spread":
        return _Spread(recipe, self.first, self._gather)

    def __len__(self) -> int:
        return 1

    @property
    def ndim(self) -> int:
        return int(self.recipe(self.first).ndim)

    def __getitem__(self, key: Any) -> Any:
        if key == np.s_[:, :1]:
            return self.recipe(self.first)
        assert key == np.s_[..., None]
        return self._applied(np.expand_dims, self, -1)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return self._applied(ufunc, *inputs) if method == "__call__" else NotImplemented

    def __array_function__(self, function: Any, _: Any, inputs: Any, options: Any) -> Any:
        return self._applied(function, *inputs) if function is np.where else NotImplemented

    def sum(self, axis: int) -> Array:
        return self._reduced(np.sum, axis)

    def min(self, axis: int) -> Array:
        return self._reduced(np.min, axis)

    def max(self, axis: int) -> Array:
        return self._reduced(np.max, axis)

    def any(self, axis: int | tuple[int, ...]) -> Array:
        return self._reduced(np.any, axis)

    def _applied(self, function: Callable[..., Array], *inputs: Any) -> "_Spread":
        recipes = list(map(_recipe_of, inputs))
        return self.made_by(lambda block: function(*(recipe(block) for recipe in recipes)))

    def _reduced(self, reduce: Callable[..., Any], axis: int | tuple[int, ...]) -> Array:
        recipe = self.recipe
        return np.asarray(reduce(self._gather(lambda block: reduce(recipe(block), axis)), 0))


def _recipe_of(table: Any) -> Recipe:
    return table.recipe if isinstance(table, _Spread) else lambda _: table


def _tables(data: Observations) -> tuple[Array, Array, Array | None]:
    return data.sample, data.weights, data.exposure


def _localiser(data: Observations) -> Callable[[Observations], Observations]:
    """Gives a block's share of observations that may have been reweighted or rescaled."""
    sample, weights, exposure = map(_recipe_of, _tables(data))
    return lambda block: replace(
        block, sample=sample(block), weights=weights(block), exposure=exposure(block)
    )


def _go_on() -> None:
    """Dask cancels by dropping tasks."""


def _evaluate_none(
    data: Observations, _: str, parameters: tuple[Array, ...], is_curvature: bool
) -> tuple[Array, list[Array]]:
    """For a step that an estimator takes with no fit left."""
    return np.empty(0), [np.empty(each.shape) for each in parameters]
