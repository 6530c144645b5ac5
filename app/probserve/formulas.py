"""A formula: one struct in kernels/, described so that any backend can run it and test it."""

from dataclasses import dataclass
from typing import Any, Literal

from probserve.fields import FLOAT_DTYPES, Input

Loop = Literal["density", "vector_density", "operator"]


@dataclass(frozen=True, eq=False)
class Formula:
    name: str  # the struct's, in snake case
    loop: Loop  # the loop that each backend runs it in
    inputs: tuple[Input, ...]
    textbook: Any  # the same on NumPy and SciPy, in the form that backends/scipy.py has for `loop`
    dtypes: tuple[str, ...] = FLOAT_DTYPES
    has_counts: bool = False  # the samples are mostly whole numbers

    @property
    def struct(self) -> str:
        return self.name.title().replace("_", "")

    @property
    def has_components(self) -> bool:
        """Whether the last axis of each input holds one vector's components."""
        return self.loop == "vector_density"


def simplex_tolerance(dtype: str) -> float:
    """How far from 1 the components of a vector may sum, once they have been rounded to `dtype`."""
    return 1e-2 if dtype == "float16" else 1e-5
