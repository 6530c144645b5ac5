"""What a distribution's module provides."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from probserve.distributions.common.fitting import (
    Estimate,
    Estimator,
    Fixed,
    Start,
    maximum_likelihood,
)
from probserve.distributions.common.observations import Sample
from probserve.distributions.common.regression import Regression
from probserve.fields import EXPOSURE, UNIT_INTERVAL, Domain, Input, Role
from probserve.formulas import Formula, Loop
from probserve.tensors import Array


class Terms(NamedTuple):
    """What a textbook formula returns. The backend applies the rules for edges."""

    in_support: Any
    log_density: Any
    partials: tuple[Any, ...]  # the sample's, then each parameter's


class TextbookTails(NamedTuple):
    """A distribution's tails on SciPy. Each function takes the parameters after what is shown."""

    ends: Callable[..., tuple[Any, Any]]  # of the support
    both: Callable[..., tuple[Any, Any]]  # (x): the cdf and the sf
    # (x): each partial of the cdf, over the density. Where one is NaN, differences are taken.
    by_density: Callable[..., tuple[Any, ...]]
    # (x): the square of the tails' usual slope in a shape's logarithm. It shortens the differences.
    sharpness: Callable[..., Any] = lambda *_: 1
    # (the smaller tail, its logarithm, whether it is the upper). Without it, or where it gives NaN,
    # the quantile is searched for among the counts or the positive numbers.
    inverse: Callable[..., Any] | None = None
    log_of: Callable[..., Any] | None = None  # (x, whether it is the upper), if SciPy has that
    log_density: Callable[..., Any] | None = None  # (x), for `by_density` in place of the usual one


class Costs(NamedTuple):
    """How many evaluations one element of each counts as, for the limit and the queues."""

    tail: int = 2
    quantile: int = 2
    draw: int = 2


@dataclass(frozen=True)
class Distribution:
    name: str  # also that of its header in kernels/distributions
    sample: Input
    parameters: tuple[Input, ...]
    textbook: Callable[..., Terms]
    estimator: Estimator | None = None  # a start or a closed form; without one, there is no `fit`
    tails: TextbookTails | None = None  # without them, no `cdf`, `sf`, `quantile` or `draw`
    costs: Costs = field(default_factory=Costs)
    partial_estimator: Estimator | None = None  # for data seen in part, if not `start_if_exact`
    regression: type[Regression] | None = None  # without one, there is no `glm`
    fit_passes: int = 32  # what a fit costs, in evaluations of the data
    poles: tuple[float, ...] = ()  # such a sample's logarithm leaves no estimate
    # Of a parameter that is no location but bounds the support, the value that bounds it least.
    widest: Mapping[str, float] = field(default_factory=dict)
    has_components: bool = False  # the last axis of each input is one vector's components
    is_discrete: bool = False  # the samples are counts
    # What multiplies the mean. For an exposure, its header has an Exposed... alias of each struct.
    per: Input | None = None
    # What to tell a caller who uses another library's name for a parameter.
    foreign_names: Mapping[str, str] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return f"the {self.name.replace('_', ' ')} distribution"

    @property
    def parameter_names(self) -> list[str]:
        return [each.name for each in self.parameters]

    @property
    def extra_inputs(self) -> tuple[Input, ...]:
        return (self.per,) if self.per else ()

    @cached_property
    def formulas(self) -> tuple[Formula, ...]:
        """The log density, and then the one with an exposure, if it takes one."""
        loop: Loop = "vector_density" if self.has_components else "density"
        inputs = (self.sample, *self.parameters)
        plain = Formula(self.name, loop, inputs, self.textbook, has_counts=self.is_discrete)
        pairs = zip_longest(self._and_exposed(plain, self._exposed), self.tail_formulas)
        return tuple(replace(density, tails=tails) for density, tails in pairs)

    def formula_for(self, data: Sample) -> Formula:
        return self.formulas[-1 if data.has_exposure else 0]

    @cached_property
    def tail_formulas(self) -> tuple[Formula, ...]:
        name, cost = f"{self.name}_tails", self.costs.tail
        inputs = (self.sample, *self.parameters)
        plain = Formula(name, "tail", inputs, self, has_counts=self.is_discrete, cost=cost)
        return self._and_exposed(plain, self) if self.tails else ()

    @cached_property
    def quantile_formulas(self) -> tuple[Formula, ...]:
        return tuple(
            replace(
                each,
                name=each.name.replace("_tails", "_quantiles"),
                loop="quantile",
                inputs=(LEVEL, *each.inputs[1:]),
                cost=self.costs.quantile,
                struct_of=each.name,
            )
            for each in self.tail_formulas
        )

    @cached_property
    def draw_formulas(self) -> tuple[Formula, ...]:
        loop: Loop = "vector_draw" if self.has_components else "draw"
        plain = Formula(f"{self.name}_draws", loop, self.parameters, self, cost=self.costs.draw)
        # The scipy backend draws a number by inverting its tails.
        return self._and_exposed(plain, self) if self.tails or self.has_components else ()

    def estimate(self, data: Sample, fixed: Fixed) -> Estimate:
        assert self.estimator  # or there would be no such operation
        partial = self.partial_estimator or self.start_if_exact
        found = (partial if data.is_partial else self.estimator)(data, fixed)
        formula = self.formula_for(data)
        return (
            maximum_likelihood(formula, data, fixed, found) if isinstance(found, Start) else found
        )

    def start_if_exact(self, data: Sample, fixed: Fixed) -> Start:
        """For data that are seen in part: the fit of the values that stand in for them."""
        found = {**self.estimate(data.as_exact(), fixed).parameters, **fixed}
        if "sigma" not in found:
            return Start(found)
        # Where nearly all were censored at one time, the values' spread is far below sigma.
        seen = data.average(lambda part: np.isfinite(part.bounds.upper - part.bounds.lower))
        return Start(found, units={"mu": found["sigma"] / np.sqrt(np.where(seen > 0, seen, 1))})

    def _and_exposed(self, plain: Formula, textbook: object) -> tuple[Formula, ...]:
        inputs = (*plain.inputs, *self.extra_inputs)
        if self.per is not EXPOSURE:
            return (replace(plain, inputs=inputs),)
        exposed = replace(plain, name=f"exposed_{plain.name}", inputs=inputs, textbook=textbook)
        return plain, exposed

    def _exposed(self, x: Array, mean: Array, *rest: Array) -> Terms:
        *others, exposure = rest
        terms = self.textbook(x, mean * exposure, *others)
        by_sample, by_mean, *by_others = terms.partials
        return terms._replace(partials=(by_sample, by_mean * exposure, *by_others))


def sample(support: str, *example: float) -> Input:
    return Input("sample", Role.SAMPLE, f"Where to evaluate. The support is {support}.", example)


def parameter(name: str, meaning: str, domain: Domain, *example: float, **more: Any) -> Input:
    return Input(name, Role.PARAMETER, meaning, example, domain, **more)


COUNTS = sample("the counts 0, 1, 2 and so on", 0, 2, 5)
COUNT_COSTS = Costs(tail=8, quantile=32, draw=4)
LEVEL = Input(
    "probability",
    Role.SAMPLE,
    "The tail's probability, or with is_log its logarithm.",
    (0.05, 0.5, 0.99),
    UNIT_INTERVAL,
    log_domain=Domain(
        "at most 0, with is_log", -math.inf, 0, includes_low=True, includes_high=True
    ),
)
