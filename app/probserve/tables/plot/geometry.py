"""The numbers behind a histogram and a quantile plot, for matplotlib and for the browser."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from probserve.tables.plot.ruler import Ruler
from probserve.tables.plot.sample import Drawn, Fit
from probserve.tensors import Array

_HEIGHTS = {"log": "share a decade", "asinh": "density along the axis"}
_POINTS = 300  # of a curve, or a quantile plot


class Histogram(NamedTuple):
    """A bar's area is its share of the data, on whatever scale the axis has."""

    edges: Array
    heights: Array
    label: str
    unit: str  # of the heights
    notes: list[str]  # of the shares that are off the axis
    points: Array
    curves: list[Array]  # each fit's heights at the points


class Quantiles(NamedTuple):
    data: Array
    fitted: list[Array]  # each fit's, at the same levels


def histogram(data: Drawn, ruler: Ruler, fits: Sequence[Fit]) -> Histogram:
    lower, upper, shares = data.cells
    edges, middles = ruler.edges(), lower / 2 + upper / 2
    along = ruler.along(edges)
    heights = np.histogram(middles, edges, weights=shares)[0] / np.diff(along)
    notes = [
        f"not shown: {100 * share:.3g}% {side} {end - data.is_discrete / 2:.4g}"
        for share, side, end in (
            (shares[middles < edges[0]].sum(), "up to", edges[0]),
            (shares[middles > edges[-1]].sum(), "above", edges[-1]),
        )
        if share > 1e-9
    ]
    if not data.is_discrete:  # counts are compared bin by bin
        along = np.linspace(along[0], along[-1], _POINTS)
    return Histogram(
        edges,
        heights,
        "data (estimated)" if data.is_estimated else "data",
        _HEIGHTS.get(ruler.scale, "probability" if data.is_discrete else "density"),
        notes,
        ruler.back(along[:-1] / 2 + along[1:] / 2),
        [np.diff(data.cdf(fit, ruler.back(along))) / np.diff(along) for fit in fits],
    )


def quantiles(data: Drawn, ruler: Ruler, fits: Sequence[Fit]) -> Quantiles | None:
    levels, values = data.points()
    if not (len(levels) and fits):
        return None
    logits = np.log(levels / (1 - levels))  # thinned evenly in these, both tails keep their points
    wanted = np.linspace(logits[0], logits[-1], _POINTS)
    chosen = np.unique(np.searchsorted(logits, wanted).clip(max=len(levels) - 1))
    fitted = [data.quantiles(fit, levels[chosen], ruler.centre, ruler.spread) for fit in fits]
    return Quantiles(values[chosen], fitted)
