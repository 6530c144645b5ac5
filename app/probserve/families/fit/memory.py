"""How much a fit works on at once."""

import math

import numpy as np

from probserve.engine.shapes import Layout
from probserve.tensors import INT64, Array

BATCH_ELEMENTS = 1 << 18  # unless one fit has more
_BYTES_AN_ELEMENT = 144  # a batch's copies and temporaries
_BYTES_A_FIT = 512  # the root finder's state
_SORTING_BYTES_AN_OBSERVATION = 20
_SORTING_BYTES_A_GROUP = 32
_TALLIES = 1 << 16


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
