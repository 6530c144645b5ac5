"""One sample and its fits, as a histogram and as a quantile plot."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from probserve.tables.plot.ruler import Ruler
from probserve.tables.plot.sample import Drawn, Fit

STYLES: Sequence[Mapping[str, Any]] = (
    {"color": "#b5372a", "linestyle": "-", "marker": "o", "zorder": 5},
    {"color": "#1b7f5c", "linestyle": "--", "marker": "s", "zorder": 4},
    {"color": "#6a4c9c", "linestyle": ":", "marker": "^", "zorder": 3},
)
_BARS: Mapping[str, Any] = {"align": "edge", "color": "#a9c6e2", "ec": "white", "lw": 0.5}
_HEIGHTS = {"log": "share a decade", "asinh": "density along the axis"}
_MOST_MARKERS = 40
_POINTS = 300  # of a curve, or a quantile plot


def histogram(axes: Axes, data: Drawn, fits: Sequence[Fit]) -> None:
    """A bar's area is its share of the data, on whatever scale the axis has."""
    ruler, (lower, upper, shares) = Ruler(data), data.cells
    edges, middles = ruler.edges(), lower / 2 + upper / 2
    heights = np.histogram(middles, edges, weights=shares)[0] / np.diff(ruler.along(edges))
    label = "data (estimated)" if data.is_estimated else "data"
    axes.bar(edges[:-1], heights, np.diff(edges), label=label, **_BARS)

    along = ruler.along(edges)  # counts are compared bin by bin
    along = along if data.is_discrete else np.linspace(along[0], along[-1], _POINTS)
    for fit, style in zip(fits, STYLES, strict=False):
        curve = np.diff(data.cdf(fit, ruler.back(along))) / np.diff(along)
        points, size = ruler.back(along[:-1] / 2 + along[1:] / 2), 4 * (len(curve) <= _MOST_MARKERS)
        axes.plot(points, curve, markersize=size, label=fit.label, **style)

    for is_beyond, side, end in (
        (middles < edges[0], "up to", 0),
        (middles > edges[-1], "above", -1),
    ):
        if (share := shares[is_beyond].sum()) > 1e-9:
            where = f"{side} {edges[end] - data.is_discrete / 2:.4g}"
            axes.plot([], [], " ", label=f"not shown: {100 * share:.3g}% {where}")
    ruler.mark(axes.xaxis)
    axes.set_ylim(0, min(axes.get_ylim()[1], 2 * heights.max() or 1))  # a pole would dwarf the data
    axes.set_ylabel(_HEIGHTS.get(ruler.scale, "probability" if data.is_discrete else "density"))


def quantile_plot(axes: Axes, data: Drawn, fits: Sequence[Fit]) -> None:
    ruler, (levels, values) = Ruler(data), data.points()
    if not (len(levels) and fits):
        return
    logits = np.log(levels / (1 - levels))  # thinned evenly in these, both tails keep their points
    wanted = np.linspace(logits[0], logits[-1], _POINTS)
    chosen = np.unique(np.searchsorted(logits, wanted).clip(max=len(levels) - 1))
    fitted = [data.quantiles(fit, levels[chosen], ruler.centre, ruler.spread) for fit in fits]
    for each, style in zip(fitted, STYLES, strict=False):
        axes.plot(each, values[chosen], markersize=3, alpha=0.7, **{**style, "linestyle": ""})
    axes.plot(values[[0, -1]], values[[0, -1]], color="#555555", linewidth=1, zorder=6)
    for axis in (axes.xaxis, axes.yaxis):
        ruler.mark(axis, np.min(fitted))
    axes.set(xlabel="quantile of the fit", ylabel="quantile of the data")
