"""From the inputs for data that are seen in part, to the two ends of each observation."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from probserve.distributions.common.distribution import Distribution
from probserve.distributions.common.fitting import Fixed
from probserve.distributions.common.intervals import Ends
from probserve.fields import EXPOSURE, OBSERVED, SAMPLE_UPPER, TRUNCATED_ABOVE, TRUNCATED_BELOW
from probserve.tensors import Array

_IMPOSSIBLE = np.inf  # as a sample, it is outside every support


def ends_of(
    distribution: Distribution, sample: Array, given: Mapping[str, Array], fixed: Fixed
) -> tuple[Array, Ends, Array]:
    """A sample with a stand-in for each censored value, the ends, and which values say nothing.

    An end that rules nothing out becomes infinite, and an interval of one count becomes that count.
    """
    is_discrete, per = distribution.is_discrete, distribution.per
    least, most = _support(distribution, fixed, given.get(per.name) if per else None)

    def end(table: Array | None, open_end: float) -> Array:
        if table is None:
            return np.full((len(sample), 1), open_end)
        return np.where(np.isnan(table), open_end, np.floor(table) if is_discrete else table)

    below = end(given.get(TRUNCATED_BELOW.name), -np.inf)
    above = end(given.get(TRUNCATED_ABOVE.name), np.inf)
    is_outside = (sample <= below if is_discrete else sample < below) | (sample > above)
    is_censored, tops = _censored(sample, given)
    exact = np.where(is_outside, _IMPOSSIBLE, sample) if is_outside.any() else sample
    truncation = np.where(below <= least, -np.inf, below), np.where(above >= most, np.inf, above)
    is_blank = np.zeros(sample.shape, bool)
    if not is_censored.any():
        return exact, Ends(exact, exact, *truncation), is_blank

    places = np.divmod(np.flatnonzero(is_censored), sample.shape[1])  # only these cost any more
    lower, upper, start, stop, least, most = (
        np.broadcast_to(each, sample.shape)[places]
        for each in (sample, tops, np.fmax(below, least), np.fmin(above, most), least, most)
    )
    if SAMPLE_UPPER.name in given:  # where an infinity of either sign is an open end
        lower, upper = (np.where(np.isinf(each), np.nan, each) for each in (lower, upper))
    lower, upper = np.maximum(end(lower, -np.inf), start), np.minimum(end(upper, np.inf), stop)
    is_empty, is_one_count = lower >= upper, is_discrete & (upper - lower == 1)
    is_blank[places] = (lower == start) & (upper == stop) & ~(is_empty | is_one_count)
    low, high = np.where(lower <= least, -np.inf, lower), np.where(upper >= most, np.inf, upper)
    stand_in = np.select(
        [is_empty, is_one_count | (low == -np.inf), high == np.inf],
        [_IMPOSSIBLE, upper, lower + is_discrete],
        np.ceil(lower / 2 + upper / 2) if is_discrete else lower / 2 + upper / 2,
    )
    tables = np.array([exact] * 3)
    for table, values in zip(tables, (stand_in, low, high), strict=True):
        table[places] = np.where(is_empty | is_one_count, stand_in, values)
    return tables[0], Ends(tables[1], tables[2], *truncation), is_blank


def _censored(sample: Array, given: Mapping[str, Array]) -> tuple[Array, Array | float]:
    """Which values are, and their upper ends."""
    if (upper := given.get(SAMPLE_UPPER.name)) is None:
        return (given.get(OBSERVED.name, 1) == 0) & ~np.isnan(sample), np.inf
    is_exact = (sample == upper) & np.isfinite(sample)
    return ~is_exact & ~(np.isnan(sample) & np.isnan(upper)), upper


def _support(distribution: Distribution, fixed: Fixed, per: Array | None) -> tuple[Any, Any]:
    """Values are above one end and at most the other. NaN if a free parameter moves it."""
    assert distribution.tails
    if distribution.is_discrete:
        if per is None:
            return -1, np.inf
        return -1, np.where((per > 0) & (distribution.per is EXPOSURE), np.inf, per)
    unknown = np.full(1, np.nan)
    parameters = (fixed.get(each.name, unknown)[:, None] for each in distribution.parameters)
    return distribution.tails.ends(*parameters)
