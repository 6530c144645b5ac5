"""A formula: one struct in kernels/, described so that any backend can run it and test it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from probserve.fields import FLOAT_DTYPES, PER_UNIT, Input

Loop = Literal[
    "density",
    "vector_density",
    "hessian",
    "vector_hessian",
    "tail",
    "quantile",
    "draw",
    "vector_draw",
    "operator",
]


@dataclass(frozen=True, eq=False)
class Formula:
    name: str  # in snake case
    loop: Loop  # the loop that each backend runs it in
    inputs: tuple[Input, ...]  # for a draw, without the positions that come first in its call
    textbook: Any  # the same on NumPy and SciPy, in the form that backends/scipy/ has for `loop`
    dtypes: tuple[str, ...] = FLOAT_DTYPES
    has_counts: bool = False  # the samples, or the quantiles, are mostly whole numbers
    cost: int = 1  # of one element, in densities
    struct_of: str = ""  # another formula's name, if the two share a struct
    tails: "Formula | None" = None  # of a density: those with the same inputs

    @property
    def has_exposure(self) -> bool:
        """Whether its last input is an exposure, or trials."""
        return self.inputs[-1].name in PER_UNIT

    @property
    def struct(self) -> str:
        return (self.struct_of or self.name).title().replace("_", "")

    @property
    def has_components(self) -> bool:
        """Whether the last axis of each input holds one vector's components."""
        return self.loop.startswith("vector_")

    @property
    def is_heavy(self) -> bool:
        """Whether it computes in float64, whatever the dtype."""
        return self.loop not in ("density", "vector_density", "operator")

    @property
    def is_hessian(self) -> bool:
        return self.loop in ("hessian", "vector_hessian")

    @cached_property
    def hessian(self) -> "Formula":
        """For a density, the formula of one row of its Hessian: see kernels/families/hessian.h."""
        row = replace(self, name=f"{self.name}_hessian", cost=3)
        if self.has_components:  # which have a struct of their own for it
            return replace(row, loop="vector_hessian")
        return replace(row, loop="hessian", struct_of=self.name)

    @property
    def draws(self) -> bool:
        return self.loop in ("draw", "vector_draw")


def simplex_tolerance(dtype: str) -> float:
    """How far from 1 the components of a vector may sum, once they have been rounded to `dtype`."""
    return 1e-2 if dtype == "float16" else 1e-5
