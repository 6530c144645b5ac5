"""A fit drawn over a histogram of its data. Importing this needs matplotlib."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from probserve.distributions import DISTRIBUTIONS
from probserve.distributions.common.distribution import Distribution
from probserve.errors import clipped
from probserve.fields import WEIGHTS
from probserve.library import pdf
from probserve.tables.work.summary import Summary
from probserve.tensors import Array

MOST_PANELS = 16
_MOST_BINS = 100
_MOST_MARKERS = 40
_CURVE_POINTS = 400
_EXPOSURES = 64  # a curve is averaged over this many quantiles of the exposure


class _Panel(NamedTuple):
    title: str
    axis: str
    sample: Array
    weights: Array
    exposure: Array | None
    parameters: Mapping[str, Array]


def figure(summary: Summary, outputs: Mapping[str, Array]) -> Figure:
    """A panel for each group, and for each component of a vector."""
    distribution = DISTRIBUTIONS[summary.job.plan.operation.subject]
    panels = list(islice(_panels(distribution, summary, outputs), MOST_PANELS + 1))
    heading = f"{distribution.name.replace('_', ' ').capitalize()} fit"
    if len(panels) > MOST_PANELS:
        panels, heading = panels[:MOST_PANELS], f"{heading} (the first {MOST_PANELS} panels)"
    across = max(1, len(panels) if len(panels) <= 3 else math.ceil(math.sqrt(len(panels))))
    down = max(1, math.ceil(len(panels) / across))
    drawing = Figure((3.2 * (across + 1), 2.4 * down + 1.8), dpi=120, layout="constrained")
    drawing.suptitle(heading)
    for number, panel in enumerate(panels, 1):
        axes = drawing.add_subplot(down, across, number)
        _draw(axes, distribution, panel)
        if number == 1 and axes.lines:
            axes.legend(frameon=False)
    return drawing


def _panels(
    distribution: Distribution, summary: Summary, outputs: Mapping[str, Array]
) -> Iterator[_Panel]:
    arrays, operation = summary.job.arrays, summary.job.plan.operation
    names, count = summary.inputs.column_names(operation.sample), len(arrays[operation.sample])
    exposures = np.broadcast_to(arrays[operation.per], count) if operation.per in arrays else None
    for group in range(len(summary.groups)):
        label = summary.groups.name(group)
        rows = arrays[operation.index] == group if operation.index in arrays else slice(None)
        sample = arrays[operation.sample][rows]
        weights = np.broadcast_to(arrays.get(WEIGHTS.name, 1.0), count)[rows]
        exposure = None if exposures is None else exposures[rows]
        fitted = {each.name: outputs[each.name][group] for each in distribution.parameters}
        if not distribution.has_components:
            axis = names[0] if len(names) == 1 else "sample"
            yield _Panel(label, axis, sample, weights, exposure, fitted)
            continue
        for component, name in enumerate(names):
            # One component against the sum of the others is a Dirichlet too.
            pairs = {n: np.r_[v[component], v.sum() - v[component]] for n, v in fitted.items()}
            yield _Panel(label, name, sample[:, component], weights, exposure, pairs)


def _draw(axes: Axes, distribution: Distribution, panel: _Panel) -> None:
    estimates = {name: float(np.ravel(value)[0]) for name, value in panel.parameters.items()}
    has_fit = not any(map(math.isnan, estimates.values()))
    caption = ", ".join(f"{name} = {value:.5g}" for name, value in estimates.items())
    title = [clipped(panel.title), caption if has_fit else "no estimate"]
    axes.set_title("\n".join(filter(None, title)), fontsize="medium", parse_math=False)
    axes.set_xlabel(clipped(panel.axis), parse_math=False)
    axes.set_ylabel("probability" if distribution.is_discrete else "density")
    axes.spines[["top", "right"]].set_visible(False)

    kept = np.isfinite(panel.sample) & (panel.weights > 0)
    if not kept.any():
        return
    sample = panel.sample[kept]
    edges = _edges(sample, distribution.is_discrete)
    style: Any = {"color": "#a9c6e2", "ec": "white", "label": "data"}
    heights, *_ = axes.hist(sample, [*edges], weights=panel.weights[kept], density=True, **style)
    if not has_fit:
        return
    points = np.linspace(edges[0], edges[-1], _CURVE_POINTS)[1:-1]
    if distribution.is_discrete:
        points = np.unique(points.round())
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    curve = _density(distribution, panel, kept, points)
    marker = "o" if len(points) <= _MOST_MARKERS else ""
    axes.plot(points, curve, marker=marker, markersize=4, color="#b5372a", label="fit")
    axes.set_ylim(0, min(axes.get_ylim()[1], 2 * np.max(heights)))  # a pole would dwarf the data


def _edges(sample: Array, is_discrete: bool) -> Array:
    bins = min(_MOST_BINS, math.ceil(1.5 * len(sample) ** (1 / 3)))
    low, high = float(sample.min()), float(sample.max())
    if is_discrete and high - low < _MOST_BINS:
        low, high, bins = low - 0.5, high + 0.5, round(high - low) + 1
    elif is_discrete:
        width = math.ceil((high - low + 1) / bins)
        bins = math.ceil((high - low + 1) / width)
        low, high = low - 0.5, low - 0.5 + width * bins
    edges = np.unique(np.linspace(low, high, bins + 1))
    return edges if len(edges) > 1 else low + max(1, abs(low)) * np.array([-0.05, 0.05])


def _density(distribution: Distribution, panel: _Panel, kept: Array, points: Array) -> Array:
    inputs: Any = {"sample": points, **panel.parameters}
    if distribution.has_components:
        inputs["sample"] = np.stack([points, 1 - points], axis=1)
    if panel.exposure is None or distribution.per is None:
        return pdf(distribution.name, **inputs).density
    levels = (np.arange(_EXPOSURES) + 0.5) / _EXPOSURES
    exposures = np.nanquantile(panel.exposure[kept], levels, method="inverted_cdf")
    per = distribution.per.name
    curves = [pdf(distribution.name, **inputs | {per: each}).density for each in exposures]
    return np.asarray(np.mean(curves, axis=0))
