"""The uniform distribution."""

import numpy as np

from probserve.distributions.common.distribution import Distribution, Terms, parameter, sample
from probserve.distributions.common.observations import Estimate, Fixed, Observations, Status
from probserve.fields import FINITE
from probserve.tensors import Array


def _textbook(x: Array, low: Array, high: Array) -> Terms:
    width = high - low
    return Terms((low <= x) & (x <= high), -np.log(width), (0, 1 / width, -1 / width))


def _estimate(data: Observations, _: Fixed) -> Estimate:
    return Estimate({"low": data.sample.min(1), "high": data.sample.max(1)}, {}, Status.ON_BOUNDARY)


UNIFORM = Distribution(
    "uniform",
    sample("low <= x <= high", 0.5, 1, 3),
    (
        parameter("low", "The lower end.", FINITE, 0),
        parameter("high", "The upper end.", FINITE, 4, exceeds="low"),
    ),
    _textbook,
    _estimate,
    foreign_names={"loc": "low is loc", "scale": "high is loc + scale"},
)
