"""One sample and its fits on matplotlib's axes, as a histogram and as a quantile plot."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.scale import scale_factory
from matplotlib.ticker import MaxNLocator, NullLocator, SymmetricalLogLocator

from probserve.tables.plot.geometry import histogram, quantiles
from probserve.tables.plot.ruler import Ruler
from probserve.tables.plot.sample import Drawn, Fit

STYLES: Sequence[Mapping[str, Any]] = (
    {"color": "#b5372a", "linestyle": "-", "marker": "o", "zorder": 5},
    {"color": "#1b7f5c", "linestyle": "--", "marker": "s", "zorder": 4},
    {"color": "#6a4c9c", "linestyle": ":", "marker": "^", "zorder": 3},
)
_BARS: Mapping[str, Any] = {"align": "edge", "color": "#a9c6e2", "ec": "white", "lw": 0.5}
_MOST_MARKERS = 40


def draw_histogram(axes: Axes, data: Drawn, fits: Sequence[Fit]) -> None:
    shown = histogram(data, ruler := Ruler(data), fits)
    axes.bar(shown.edges[:-1], shown.heights, np.diff(shown.edges), label=shown.label, **_BARS)
    size = 4 * (len(shown.points) <= _MOST_MARKERS)
    for fit, curve, style in zip(fits, shown.curves, STYLES, strict=False):
        axes.plot(shown.points, curve, markersize=size, label=fit.label, **style)
    for note in shown.notes:
        axes.plot([], [], " ", label=note)
    _mark(axes.xaxis, data, ruler)
    top = 2 * shown.heights.max() or 1  # a pole would dwarf the data
    axes.set(ylim=(0, min(axes.get_ylim()[1], top)), ylabel=shown.unit)


def draw_quantiles(axes: Axes, data: Drawn, fits: Sequence[Fit]) -> None:
    if not (shown := quantiles(data, ruler := Ruler(data), fits)):
        return
    for each, style in zip(shown.fitted, STYLES, strict=False):
        axes.plot(each, shown.data, markersize=3, alpha=0.7, **{**style, "linestyle": ""})
    axes.plot(shown.data[[0, -1]], shown.data[[0, -1]], color="#555555", linewidth=1, zorder=6)
    for axis in (axes.xaxis, axes.yaxis):
        _mark(axis, data, ruler, np.min(shown.fitted))
    axes.set(xlabel="quantile of the fit", ylabel="quantile of the data")


def _mark(axis: XAxis | YAxis, data: Drawn, ruler: Ruler, least: float = math.inf) -> None:
    """The axis must reach down to `least` too."""
    scale = "asinh" if ruler.scale == "log" and least <= 0 else ruler.scale
    options = {"linear_width": ruler.near_zero} if scale == "asinh" else {}
    axis.axes.set(**{f"{axis.axis_name}scale": scale_factory(scale, axis, **options)})
    if scale == "asinh":  # whose own ticks crowd around 0
        first = 10 ** math.ceil(math.log10(ruler.near_zero))
        axis.set_major_locator(locator := SymmetricalLogLocator(linthresh=first, base=10))
        locator.set_params(numticks=5)
        axis.set_minor_locator(NullLocator())
    if scale != "linear":
        axis.set_major_formatter("{x:g}")
    elif data.is_discrete:
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
