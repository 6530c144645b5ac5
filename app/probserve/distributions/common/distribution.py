"""What a distribution's module provides."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

from probserve.distributions.common.observations import Estimator
from probserve.fields import EXPOSURE, Domain, Input, Role
from probserve.formulas import Formula, Loop
from probserve.tensors import Array


class Terms(NamedTuple):
    """What a textbook formula returns. The backend applies the rules for edges."""

    in_support: Any
    log_density: Any
    partials: tuple[Any, ...]  # the sample's, then each parameter's


@dataclass(frozen=True)
class Distribution:
    name: str  # also that of its header in kernels/distributions
    sample: Input
    parameters: tuple[Input, ...]
    textbook: Callable[..., Terms]
    estimator: Estimator | None = None  # without one, there is no `fit`
    fit_passes: int = 2  # what a fit costs, in evaluations of the data
    fits_logarithms: bool = False  # so a 0 in the data leaves no estimate
    has_components: bool = False  # the last axis of each input is one vector's components
    is_discrete: bool = False  # the samples are counts
    takes_exposure: bool = False  # its header then has a second struct, named Exposed...
    # What to tell a caller who uses another library's name for a parameter.
    foreign_names: Mapping[str, str] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return f"the {self.name.replace('_', ' ')} distribution"

    @cached_property
    def formulas(self) -> tuple[Formula, ...]:
        """The log density, and then the one with an exposure, if it takes one."""
        loop: Loop = "vector_density" if self.has_components else "density"
        inputs = (self.sample, *self.parameters)
        formula = partial(Formula, loop=loop, has_counts=self.is_discrete)
        plain = formula(self.name, inputs=inputs, textbook=self.textbook)
        exposed = formula(
            f"exposed_{self.name}", inputs=(*inputs, EXPOSURE), textbook=self._exposed
        )
        return (plain, exposed) if self.takes_exposure else (plain,)

    def _exposed(self, x: Array, mean: Array, *rest: Array) -> Terms:
        *others, exposure = rest
        terms = self.textbook(x, mean * exposure, *others)
        by_sample, by_mean, *by_others = terms.partials
        return terms._replace(partials=(by_sample, by_mean * exposure, *by_others))


def sample(support: str, *example: float) -> Input:
    return Input("sample", Role.SAMPLE, f"Where to evaluate. The support is {support}.", example)


def parameter(
    name: str, meaning: str, domain: Domain, *example: float, exceeds: str | None = None
) -> Input:
    return Input(name, Role.PARAMETER, meaning, example, domain, exceeds=exceeds)


COUNTS = sample("the counts 0, 1, 2 and so on", 0, 2, 5)
