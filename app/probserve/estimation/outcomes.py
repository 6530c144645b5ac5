"""How an estimation ends, and why."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any

import numpy as np

from probserve.tensors import Array


class Status(IntEnum):
    CONVERGED = 0
    ON_BOUNDARY = 1
    NO_ESTIMATE = 2
    NOT_CONVERGED = 3

    @classmethod
    def of(cls, *, exists: Any = True, converged: Any = True, on_boundary: Any = False) -> Array:
        found = np.where(converged, np.where(on_boundary, 1, 0), cls.NOT_CONVERGED)
        return np.where(exists, found, cls.NO_ESTIMATE)


class Reason(IntEnum):
    """Where several hold, the first in this order is given."""

    NO_OBSERVATIONS = 1
    OUTSIDE_SUPPORT = 3
    ZERO = 4
    RANK_DEFICIENT = 8
    ALL_ZERO = 6
    INFINITE_COEFFICIENT = 9
    NOT_OVERDISPERSED = 5
    CONSTANT = 2
    UNBOUNDED = 10
    BEYOND_FLOAT64 = 7
    NONE = 0

    @classmethod
    def of(cls, status: Array, facts: Mapping["Reason", Any]) -> Array:
        """Only a boundary or a missing estimate has one, and overflow is what is left."""
        found = np.where(status == Status.NO_ESTIMATE, cls.BEYOND_FLOAT64, cls.NONE)
        for reason in reversed(cls):
            found = np.where(facts.get(reason, False), reason, found)
        return np.where(np.isin(status, (Status.ON_BOUNDARY, Status.NO_ESTIMATE)), found, cls.NONE)


WORDS = {
    Reason.NONE: "nothing to report",
    Reason.NO_OBSERVATIONS: "no observations, or a missing weight, exposure or fixed parameter",
    Reason.CONSTANT: "the data are constant",
    Reason.OUTSIDE_SUPPORT: "an observation is outside the support",
    Reason.ZERO: "an observation has a zero (or for beta, a one), whose logarithm the fit needs",
    Reason.NOT_OVERDISPERSED: "the counts are not overdispersed",
    Reason.ALL_ZERO: "all counts are zero",
    Reason.BEYOND_FLOAT64: "the estimate is beyond float64",
    Reason.RANK_DEFICIENT: "the design's columns are not independent (or a model's parameters)",
    Reason.INFINITE_COEFFICIENT: "a coefficient is infinite",
    Reason.UNBOUNDED: "nothing bounds the likelihood, which has no local maximum",
}
