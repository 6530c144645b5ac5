"""The uniform distribution."""

import numpy as np

from probserve.distributions.common.distribution import (
    Distribution,
    Terms,
    TextbookTails,
    parameter,
    sample,
)
from probserve.distributions.common.fitting import Estimate, Fixed, Start
from probserve.distributions.common.observations import Sample
from probserve.estimation.outcomes import Status
from probserve.fields import FINITE
from probserve.tensors import Array


def _textbook(x: Array, low: Array, high: Array) -> Terms:
    width = high - low
    return Terms((low <= x) & (x <= high), -np.log(width), (0, 1 / width, -1 / width))


def _both(x: Array, low: Array, high: Array) -> tuple[Array, Array]:
    scale = np.where(np.isinf(high - low), 0.5, 1)
    x, low, high = x * scale, low * scale, high * scale
    return (x - low) / (high - low), (high - x) / (high - low)


_TAILS = TextbookTails(
    ends=lambda low, high: (low, high),
    both=_both,
    by_density=lambda x, low, high: (1, (x - high) / (high - low), (low - x) / (high - low)),
    inverse=lambda tail, _, is_upper, low, high: np.where(
        is_upper, high - tail * high + tail * low, low + tail * high - tail * low
    ),
)


def _estimate(data: Sample, _: Fixed) -> Estimate:
    low, high = data.least(lambda part: part.sample), data.greatest(lambda part: part.sample)
    return Estimate({"low": low, "high": high}, {}, Status.ON_BOUNDARY)


def _start(data: Sample, fixed: Fixed) -> Start:
    """A little wider than the values that stand in, so that no censored one is impossible."""
    low, high = (fixed.get(name, end) for name, end in _estimate(data, fixed).parameters.items())
    width = high - low
    ends = {"low": low - width / 16, "high": high + width / 16}
    return Start(ends, units=dict.fromkeys(ends, width))


UNIFORM = Distribution(
    "uniform",
    sample("low <= x <= high", 0.5, 1, 3),
    (
        parameter("low", "The lower end.", FINITE, 0, support_end=-1),
        parameter("high", "The upper end.", FINITE, 4, exceeds="low", support_end=1),
    ),
    _textbook,
    _estimate,
    _TAILS,
    partial_estimator=_start,
    fit_passes=2,
    foreign_names={"loc": "low is loc", "scale": "high is loc + scale"},
)
