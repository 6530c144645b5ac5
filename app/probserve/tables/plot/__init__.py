"""Fits drawn over histograms of their data. Importing this needs matplotlib."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from probserve.distributions import DISTRIBUTIONS
from probserve.engine.plan import Result
from probserve.errors import clipped
from probserve.fields import Role
from probserve.tables.plot.panel import STYLES, histogram, quantile_plot
from probserve.tables.plot.sample import Drawn, Fit
from probserve.tables.work.ranking import Ranking
from probserve.tables.work.summary import Summary
from probserve.tensors import Array

MOST_PANELS = 16
_LEGEND_ROW = 13  # in points


class _Subject(NamedTuple):
    title: str
    axis: str
    data: Drawn | None
    fits: Sequence[Fit]


@np.errstate(all="ignore")
def figure(summary: Summary, result: Result) -> Figure:
    """A histogram for each group or component. A ranking has a quantile plot beside it."""
    if isinstance(summary, Ranking):
        heading, subjects, each = "The best fits", _rankings(summary, result), 2
    else:
        name = summary.job.plan.operation.subject.replace("_", " ").capitalize()
        heading, subjects, each = f"{name} fit", _fits(summary, result), 1
    shown = list(islice(subjects, MOST_PANELS // each + 1))
    if len(shown) * each > MOST_PANELS:
        shown, heading = shown[:-1], f"{heading} (the first {len(shown) - 1})"
    count = len(shown) * each
    across = 2 if each == 2 else max(1, count if count <= 3 else math.ceil(math.sqrt(count)))
    down = max(1, math.ceil(count / across))
    size = 3.2 * (across + 1) + 1.6 * (each - 1), (2.2 + 0.6 * each) * down + 1.4
    drawing = Figure(size, dpi=120, layout="constrained")
    drawing.suptitle(heading)
    places = (drawing.add_subplot(down, across, 1 + number) for number in range(count))
    for subject in shown:
        _draw(subject, *islice(places, each))
    return drawing


def _draw(subject: _Subject, first: Axes, second: Axes | None = None) -> None:
    pad = 8
    first.set_xlabel(clipped(subject.axis), parse_math=False)
    for axes in filter(None, (first, second)):
        axes.spines[["top", "right"]].set_visible(False)
    if subject.data:
        histogram(first, subject.data, subject.fits)
        above: Any = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "borderaxespad": 0}
        legend = first.legend(ncols=2, frameon=False, fontsize="small", **above)
        pad += _LEGEND_ROW * math.ceil(len(legend.texts) / 2)
        if second:
            quantile_plot(second, subject.data, subject.fits)
    first.set_title(subject.title, fontsize="medium", parse_math=False, pad=pad)


def _fits(summary: Summary, result: Result) -> Iterator[_Subject]:
    distribution, outputs = (
        DISTRIBUTIONS[summary.job.plan.operation.subject],
        summary.outputs(result),
    )
    for group in range(len(summary.groups)):
        sample, given = _data(summary, group)
        fitted = {name: outputs[name][group] for name in distribution.parameter_names}
        parts = [(_axis(summary), sample, distribution.name, fitted)]
        if distribution.has_components:  # each of which has a beta distribution
            names, alphas = summary.inputs.column_names("sample"), fitted["alpha"]
            shapes = ({"alpha": each, "beta": alphas.sum() - each} for each in alphas)
            parts = [(n, x, "beta", s) for n, x, s in zip(names, sample.T, shapes, strict=True)]
        for axis, values, name, parameters in parts:
            fits = [Fit("fit", name, parameters)] * (not np.isnan([*parameters.values()]).any())
            own = (f"{n} = {parameters[n]:.5g}" for n in fitted)
            title = clipped(summary.groups.name(group)), ", ".join(own) if fits else "no estimate"
            data = Drawn.of(values, given, distribution.is_discrete)
            yield _Subject("\n".join(filter(None, title)), axis, data, fits)


def _rankings(ranking: Ranking, result: Result) -> Iterator[_Subject]:
    ranked = ranking.ranked(result)
    for rows in ranked.rankings():
        fits = []
        for row in (
            each for each in rows[: len(STYLES)] if not np.isnan(ranked.columns["aic"][each])
        ):
            distribution, p_value = ranked.distributions[row], ranked.columns["p_value"][row]
            label = distribution.name + ("" if np.isnan(p_value) else f", p = {p_value:.3g}")
            parameters = {name: ranked.columns[name][row] for name in distribution.parameter_names}
            fits.append(Fit(label, distribution.name, parameters))
        data = Drawn.of(
            *_data(ranking, ranked.groups[rows[0]]), ranked.distributions[rows[0]].is_discrete
        )
        yield _Subject(ranking.title(ranked, rows), _axis(ranking), data, fits)


def _data(summary: Summary, group: int) -> tuple[Array, dict[str, Array]]:
    """Its sample, and the other inputs for each observation."""
    arrays, operation = summary.job.arrays, summary.job.plan.operation
    sample = arrays[operation.sample]
    rows = arrays[operation.index] == group if operation.index in arrays else slice(None)
    given = arrays.keys() & operation.named(Role.PER_OBSERVATION)
    return sample[rows], {name: np.broadcast_to(arrays[name], len(sample))[rows] for name in given}


def _axis(summary: Summary) -> str:
    first, *others = summary.inputs.column_names(summary.job.plan.operation.sample)
    return "sample" if others else first
