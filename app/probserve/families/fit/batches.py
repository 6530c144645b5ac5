"""Cutting a request into batches of fits, each a dense table with one row a fit."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from probserve.engine.shapes import Layout
from probserve.tensors import INT64, Array, Shape

BATCH_ELEMENTS = 1 << 18  # unless one fit has more
_BYTES_AN_ELEMENT = 144  # a batch's copies and temporaries
_BYTES_A_FIT = 512  # the root finder's state
_SORTING_BYTES_AN_OBSERVATION = 20
_SORTING_BYTES_A_GROUP = 32
_TALLIES = 1 << 16


class Batch(NamedTuple):
    fits: Array  # their flat positions in the result
    tables: dict[str, Array]  # each input: [fits, observations or 1, any components]
    is_padding: Array


def batches(layout: Layout, lined_up: Mapping[str, Array], index: Array | None) -> Iterator[Batch]:
    """Fits that have no observations are left out."""
    if all(layout.space):
        yield from (
            _by_row(layout, lined_up) if index is None else _by_group(layout, lined_up, index)
        )


def _by_row(layout: Layout, lined_up: Mapping[str, Array]) -> Iterator[Batch]:
    rank, count = len(layout.shape), math.prod(layout.shape)
    shape = (1, *layout.shape)  # the extra axis lets a single fit be indexed like many
    step = _fits_a_batch(layout.space[rank:])
    for start in range(0, count, step):
        fits = np.arange(start, min(start + step, count))
        rows = np.unravel_index(fits, shape)
        tables = {
            name: np.broadcast_to(array, shape + array.shape[rank:])[rows]
            for name, array in lined_up.items()
        }
        yield Batch(fits, tables, np.zeros((len(fits), layout.space[rank]), bool))


def _by_group(layout: Layout, lined_up: Mapping[str, Array], index: Array) -> Iterator[Batch]:
    """Groups of like size go together, so padding at most doubles them."""
    sizes = np.bincount(index)
    # NumPy has a radix sort, several times quicker, for 16 bits or fewer.
    order = np.argsort(index.astype(np.min_scalar_type(len(sizes))), kind="stable")
    starts = np.cumsum(sizes) - sizes
    size_classes = np.frexp(sizes)[1]
    for size_class in np.unique(size_classes[sizes > 0]):
        members = np.flatnonzero(size_classes == size_class)
        columns = np.arange(sizes[members].max())
        step = _fits_a_batch((len(columns), *layout.components))
        for start in range(0, len(members), step):
            fits = members[start : start + step]
            is_padding = columns >= sizes[fits, None]
            observations = order[starts[fits, None] + np.where(is_padding, 0, columns)]
            tables = {
                name: array[_rows(array, fits, observations, is_grouped=name in layout.grouped)]
                for name, array in lined_up.items()
            }
            yield Batch(fits, tables, is_padding)


def _rows(array: Array, fits: Array, observations: Array, *, is_grouped: bool) -> Array:
    if is_grouped:
        return fits[:, None]
    return np.zeros((len(fits), 1), int) if len(array) == 1 else observations


def _fits_a_batch(one_fit: Shape) -> int:
    return max(1, BATCH_ELEMENTS // math.prod(one_fit))


def working_bytes(layout: Layout, groups: Array | None) -> int:
    elements, fits = math.prod(layout.space), math.prod(layout.shape)
    if groups is None:
        longest, sorting = math.prod(layout.space[len(layout.shape) :]), 0
    else:
        longest = elements
        if elements > BATCH_ELEMENTS:
            longest = _bound_on_a_group(groups) * math.prod(layout.components)
        sorting = layout.space[0] * _SORTING_BYTES_AN_OBSERVATION + fits * _SORTING_BYTES_A_GROUP
    batch = max(longest, min(2 * elements, BATCH_ELEMENTS))
    return sorting + batch * _BYTES_AN_ELEMENT + min(fits, BATCH_ELEMENTS) * _BYTES_A_FIT


@np.errstate(invalid="ignore")
def _bound_on_a_group(groups: Array) -> int:
    """At least the largest group's size. Groups share a few counters, as any index may be vast."""
    tallies = np.zeros(_TALLIES, INT64)
    for start in range(0, len(groups), _TALLIES):
        index = groups[start : start + _TALLIES].astype(INT64)
        tallies += np.bincount(index & (_TALLIES - 1), minlength=_TALLIES)
    return int(tallies.max())
