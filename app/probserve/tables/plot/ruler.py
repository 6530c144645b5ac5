"""The axis along which a sample is drawn, and its bins."""

import math

import numpy as np

from probserve.tables.plot.sample import Drawn
from probserve.tensors import Array

_MOST_BINS = 100
_WIDE = 12  # interquartile ranges: over more than this, the bulk of the data would be a hairline


class Ruler:
    """A heavy tail gets a logarithmic scale, or if there are zeros, asinh.

    Data of both signs keep a linear one, since on asinh one peak at 0 can look like two.
    """

    def __init__(self, data: Drawn) -> None:
        self._data, (lower, upper, shares) = data, data.cells
        self._closed = shares * np.isfinite(upper - lower)
        starts, stops = (
            np.where(np.isinf(lower), upper, lower),
            np.where(np.isinf(upper), lower, upper),
        )
        self._whole = np.array([starts[0], stops[-1]])
        if not np.ptp(self._whole):
            self._whole += max(1, abs(starts[0])) * np.array([-0.05, 0.05])
        first, third = self._closed.cumsum().searchsorted(self._closed.sum() * np.r_[0.25, 0.75])
        self._bulk = (
            np.r_[starts[first], stops[third]] if stops[third] > starts[first] else self._whole
        )
        self.centre, self.spread = float(self._bulk.mean()), float(np.ptp(self._bulk))
        self.near_zero = 1 if data.is_discrete else self.spread  # where asinh is linear
        self.scale = "linear"
        if np.ptp(self._whole) > _WIDE * self.spread > self.centre and starts[0] >= -data.step / 2:
            self.scale = "log" if starts[0] > 0 else "asinh"

    def along(self, x: Array) -> Array:
        if self.scale == "asinh":
            return np.asarray(self.near_zero * np.arcsinh(x / self.near_zero))
        return np.asarray(np.log10(x)) if self.scale == "log" else x

    def back(self, along: Array) -> Array:
        if self.scale == "asinh":
            return np.asarray(self.near_zero * np.sinh(along / self.near_zero))
        return np.asarray(10**along) if self.scale == "log" else along

    def edges(self) -> Array:
        """Even along the axis, but never inside a count, an interval or a step of the rounding."""
        (lower, upper, shares), size = self._data.cells, self._data.size
        bulk, whole = self.along(self._bulk), self.along(self._whole)
        shown = whole.clip(*(bulk + _WIDE * np.ptp(bulk) * np.array([-1, 1])))
        seen = min(size * self._closed.sum(), 10 * np.count_nonzero(shares * size > 0.5))
        bins = min(_MOST_BINS, math.ceil(1.5 * seen ** (1 / 3) + np.ptp(shown) / np.ptp(bulk)))
        if (steps := np.ptp(self._whole) / (upper - lower).min()) <= _MOST_BINS / 3:
            bins = 4 * max(round(steps), 1)  # so that each gets a bar
        edges = self.back(np.linspace(shown[0], shown[1], bins + 1))
        edges[[0, -1]] = np.where(shown == whole, self._whole, edges[[0, -1]])
        edges = np.floor(edges) + 0.5 if self._data.is_discrete else edges
        cell = np.searchsorted(upper, edges).clip(max=len(upper) - 1)
        nearer = np.where(edges - lower[cell] < upper[cell] - edges, lower[cell], upper[cell])
        edges = np.unique(np.where((lower[cell] < edges) & (edges < upper[cell]), nearer, edges))
        edges = edges[np.diff(edges, prepend=-np.inf) > 1e-9 * self._data.step]  # rounding
        return edges if len(edges) > 1 and np.isfinite(edges).all() else self._whole
