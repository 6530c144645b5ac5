"""Cutting a request into batches of fits, each a dense table with one row a fit."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from probserve.engine.shapes import Layout
from probserve.estimation.peaks import MOST_SURVEY_STEPS
from probserve.tensors import INT64, Array

BATCH_ELEMENTS = 1 << 18  # unless one fit has more
_MOST_FITS = 1 << 13  # in a batch
_BYTES_AN_ELEMENT = 144  # a batch's copies and temporaries
_BYTES_A_FIT = 512 + 24 * MOST_SURVEY_STEPS  # the search's state
_SORTING_BYTES_AN_OBSERVATION = 20
_SORTING_BYTES_A_GROUP = 32
_TALLIES = 1 << 16


class Footprint(NamedTuple):
    """How many elements a fit counts as, for the size of a batch."""

    an_observation: int = 1
    a_fit: int = 0

    def fits_a_batch(self, observations: int) -> int:
        elements = observations * self.an_observation + self.a_fit
        return min(max(1, BATCH_ELEMENTS // max(elements, 1)), _MOST_FITS)


class Batch(NamedTuple):
    fits: Array  # their flat positions in the result
    tables: dict[str, Array]  # each input: [fits, observations or 1, any components]
    is_padding: Array


Gather = Callable[[], Batch]  # copies a batch's observations, which any thread may do


def batches(
    layout: Layout, lined_up: Mapping[str, Array], index: Array | None, footprint: Footprint
) -> Iterator[Gather]:
    """Fits that have no observations are left out."""
    if all(layout.space) and index is None:
        yield from _by_row(layout, lined_up, footprint)
    elif all(layout.space) and index is not None:
        yield from _by_group(layout, lined_up, index, footprint)


def _by_row(
    layout: Layout, lined_up: Mapping[str, Array], footprint: Footprint
) -> Iterator[Gather]:
    rank, count = len(layout.shape), math.prod(layout.shape)
    shape = (1, *layout.shape)  # the extra axis lets a single fit be indexed like many

    def gather(fits: Array) -> Batch:
        rows = np.unravel_index(fits, shape)
        tables = {
            name: np.broadcast_to(array, shape + array.shape[rank:])[rows]
            for name, array in lined_up.items()
        }
        return Batch(fits, tables, np.zeros((len(fits), layout.space[rank]), bool))

    step = footprint.fits_a_batch(layout.space[rank])
    for start in range(0, count, step):
        yield partial(gather, np.arange(start, min(start + step, count)))


def _by_group(
    layout: Layout, lined_up: Mapping[str, Array], index: Array, footprint: Footprint
) -> Iterator[Gather]:
    """Groups of like size go together, so padding at most doubles them."""
    order, starts = _in_group_order(index, math.prod(layout.shape))
    sizes = np.diff(starts)
    # `take` is several times as quick as indexing, but would copy a strided array for each batch.
    arrays = {name: np.ascontiguousarray(array) for name, array in lined_up.items()}

    def gather(fits: Array) -> Batch:
        columns = np.arange(sizes[fits].max(), dtype=sizes.dtype)
        is_padding = columns >= sizes[fits, None]
        observations = order.take(columns * ~is_padding + starts[fits, None])
        tables = {
            name: array.take(_rows(array, fits, observations, name in layout.grouped), 0)
            for name, array in arrays.items()
        }
        return Batch(fits, tables, is_padding)

    size_classes = np.frexp(sizes)[1]
    for size_class in np.unique(size_classes[sizes > 0]):
        members = np.flatnonzero(size_classes == size_class)
        members = members[sizes[members].argsort(kind="stable")]
        step = footprint.fits_a_batch(int(sizes[members[-1]]))
        for start in range(0, len(members), step):
            yield partial(gather, members[start : start + step])


def _in_group_order(index: Array, groups: int) -> tuple[Array, Array]:
    """The observations' positions, group after group, and where each group starts and ends.

    Transposing a sparse matrix is a counting sort. NumPy's sorts take up to ten times as long.
    """
    from scipy import sparse  # slow to load

    kind = sparse.get_index_dtype(maxval=max(len(index) + 1, groups))
    entries = np.ones(len(index), bool), index.astype(kind, copy=False)
    one_a_column = np.arange(len(index) + 1, dtype=kind)
    by_group = sparse.csc_array((*entries, one_a_column), (groups, len(index))).tocsr()
    return by_group.indices, by_group.indptr


def _rows(array: Array, fits: Array, observations: Array, is_grouped: bool) -> Array:
    if is_grouped:
        return fits[:, None]
    return np.zeros((len(fits), 1), int) if len(array) == 1 else observations


def longest_fit(layout: Layout, groups: Array | None) -> int:
    """At least the most observations that one fit has."""
    if groups is None:
        return layout.space[len(layout.shape)]
    return _bound_on_a_group(groups) if len(groups) > _TALLIES else len(groups)


def working_bytes(layout: Layout, groups: Array | None, footprint: Footprint) -> int:
    fits = math.prod(layout.shape)
    observations = math.prod(layout.space) // math.prod(layout.components)
    sorting = observations * _SORTING_BYTES_AN_OBSERVATION + fits * _SORTING_BYTES_A_GROUP
    in_all = observations * footprint.an_observation + fits * footprint.a_fit
    in_all = in_all * min(fits, _MOST_FITS) // max(fits, 1) if groups is None else 2 * in_all
    longest = longest_fit(layout, groups) * footprint.an_observation + footprint.a_fit
    batch = max(longest, min(in_all, BATCH_ELEMENTS)) * _BYTES_AN_ELEMENT
    return sorting * (groups is not None) + batch + min(fits, _MOST_FITS) * _BYTES_A_FIT


def held_bytes(observations: int, fits: int, footprint: Footprint) -> int:
    """For one batch of such fits."""
    fits = min(fits, footprint.fits_a_batch(observations))
    return fits * (observations * footprint.an_observation * _BYTES_AN_ELEMENT + _BYTES_A_FIT)


@np.errstate(invalid="ignore")
def _bound_on_a_group(groups: Array) -> int:
    """At least the largest group's size. Groups share a few counters, as any index may be vast."""
    tallies = np.zeros(_TALLIES, INT64)
    for start in range(0, len(groups), _TALLIES):
        index = groups[start : start + _TALLIES].astype(INT64)
        tallies += np.bincount(index & (_TALLIES - 1), minlength=_TALLIES)
    return int(tallies.max())
