"""Fits drawn over histograms of their data, by matplotlib."""

import math
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from probserve.engine.plan import Result
from probserve.errors import clipped
from probserve.library import default_engine
from probserve.tables.plot.panel import STYLES, draw_histogram, draw_quantiles
from probserve.tables.plot.subjects import Subject, of_fits, of_ranking
from probserve.tables.work.ranking import Ranking
from probserve.tables.work.summary import Summary

MOST_PANELS = 16
_LEGEND_ROW = 13  # in points


@np.errstate(all="ignore")
def figure(summary: Summary, result: Result) -> Figure:
    """A histogram for each group or component. A ranking has a quantile plot beside it."""
    run = default_engine().run
    if isinstance(summary, Ranking):
        heading, each, ranked = "The best fits", 2, summary.ranked(result)
        best = (rows[: len(STYLES)] for rows in ranked.rankings())
        subjects = (of_ranking(summary, ranked, rows, run) for rows in best)
    else:
        name = summary.job.plan.operation.subject.replace("_", " ").capitalize()
        heading, each, subjects = f"{name} fit", 1, of_fits(summary, result, run)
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


def _draw(subject: Subject, first: Axes, second: Axes | None = None) -> None:
    pad = 8
    first.set_xlabel(clipped(subject.axis), parse_math=False)
    for axes in filter(None, (first, second)):
        axes.spines[["top", "right"]].set_visible(False)
    if subject.data:
        draw_histogram(first, subject.data, subject.fits)
        above: Any = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "borderaxespad": 0}
        legend = first.legend(ncols=2, frameon=False, fontsize="small", **above)
        pad += _LEGEND_ROW * math.ceil(len(legend.texts) / 2)
        if second:
            draw_quantiles(second, subject.data, subject.fits)
    first.set_title(subject.title, fontsize="medium", parse_math=False, pad=pad)
