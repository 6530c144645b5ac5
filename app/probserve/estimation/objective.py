"""What is maximised: a function of P unknowns, for each problem of a batch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from probserve.tensors import Array


@dataclass(frozen=True)
class Derivatives:
    value: Array  # [problems]
    gradient: Array  # [problems, P]
    hessian: Array  # [problems, P, P]

    @classmethod
    def of_one_unknown(cls, value: Array, first: Array, second: Array) -> "Derivatives":
        return cls(value, first.reshape(-1, 1), second.reshape(-1, 1, 1))

    def __add__(self, other: "Derivatives") -> "Derivatives":
        return Derivatives(
            self.value + other.value, self.gradient + other.gradient, self.hessian + other.hessian
        )

    def times(self, factors: Array) -> "Derivatives":
        column = factors[:, None]
        return Derivatives(
            self.value * factors, self.gradient * column, self.hessian * column[..., None]
        )

    def in_units(self, units: Array) -> "Derivatives":
        """With respect to each unknown over its unit."""
        hessian = self.hessian * units[:, None] * units[..., None]
        return Derivatives(self.value, np.asarray(self.gradient * units), hessian)


# From points [some problems, P], and which problems those are, in increasing order.
Objective = Callable[[Array, Array], Derivatives]
# Likewise, and then the units for `in_units`. In plain numbers, a Hessian may be out of range.
ScaledObjective = Callable[[Array, Array, Array], Derivatives]
