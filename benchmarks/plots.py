"""The picture of the log densities' times."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

PICTURE = Path(__file__).parents[1] / "build" / "performance.png"


def draw_ratios(times: Mapping[str, Mapping[str, Mapping[str, float]]]) -> None:
    """By dtype, distribution and contender; the first contender is the unit."""
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    panels = figure.subplots(1, len(times), sharex=True, sharey=True)
    for axes, (dtype, by_name) in zip(panels, times.items(), strict=True):
        ours, *peers = next(iter(by_name.values()))
        rows = np.arange(len(by_name))
        for peer, marker in zip(peers, "osD", strict=True):
            axes.plot([t[peer] / t[ours] for t in by_name.values()], rows, marker, label=peer)
        axes.axvline(1, color="black", label=ours)
        axes.set(xscale="log", title=dtype, xlabel=f"time, as a multiple of {ours}'s")
        axes.set_yticks(rows, [name.replace("_", " ") for name in by_name])
        axes.xaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    PICTURE.parent.mkdir(exist_ok=True)
    figure.savefig(PICTURE, dpi=100)
