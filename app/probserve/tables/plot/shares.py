"""Where the data lie, by no distribution: Turnbull's estimate, for censored and truncated data.

For values that are exact or censored on the right it is Kaplan and Meier's, found in one step.
"""

from typing import NamedTuple

import numpy as np

from probserve.distributions.common.intervals import Ends
from probserve.tensors import Array

_MOST_STEPS = 300
_SETTLED = 1e-5


class Cells(NamedTuple):
    """Points or intervals, in order. The first and the last may be open."""

    lower: Array
    upper: Array
    shares: Array


@np.errstate(all="ignore")
def cells_of(ends: Ends, weights: Array) -> Cells:
    """From flat arrays of one length."""
    # Point k has rank 2k, and what lies between it and the next has 2k + 1.
    points, ranks = np.unique(np.array(ends), return_inverse=True)
    starts, stops, entries, exits = 2 * ranks.reshape(4, -1) + 1
    starts -= ~ends.is_censored
    # Only the ranges with no other's end inside them can have a share.
    rights, lefts = np.unique(stops), np.unique(starts)
    lefts = lefts[np.searchsorted(lefts, rights) - 1]
    is_innermost = lefts >= np.r_[0, rights[:-1]]
    lefts, rights = lefts[is_innermost], rights[is_innermost]
    ranges = starts, stops, np.minimum(entries, starts), exits
    shares = _shares(len(rights), weights, *(np.searchsorted(rights, r, "right") for r in ranges))
    return Cells(points[lefts // 2], points[(rights - 1) // 2], shares)


def _shares(
    count: int, weights: Array, starts: Array, stops: Array, entries: Array, exits: Array
) -> Array:
    """By EM on the hazards. Each observation has a range of cells, and was seen within another."""

    def past(cells: Array, amounts: Array) -> Array:
        """For each cell, the amounts at later ones."""
        return np.asarray(np.bincount(cells, amounts, count + 1)[:0:-1].cumsum()[::-1])

    shares, is_open = np.full(count, 1 / count), stops == count
    for _ in range(_MOST_STEPS):
        left = np.r_[shares[::-1].cumsum()[::-1], 0]
        each = np.nan_to_num(~is_open * weights / (left[starts] - left[stops]), posinf=0)
        events = shares * (past(stops, each) - past(starts, each))
        unseen = np.nan_to_num(weights * left[exits] / (left[entries] - left[exits]), posinf=0)
        at_risk = events[::-1].cumsum()[::-1] + past(starts, weights * is_open)
        at_risk += past(exits, unseen) - past(entries, weights + unseen)
        hazards = np.r_[np.nan_to_num(events / at_risk)[:-1].clip(0, 1), 1]
        before, shares = shares, hazards * np.r_[1, (1 - hazards[:-1]).cumprod()]
        if np.abs(shares - before).sum() < _SETTLED:
            break
    return shares
