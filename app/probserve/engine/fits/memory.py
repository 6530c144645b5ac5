"""How much a fit works on at once."""

import math

from probserve.engine.shapes import Layout

BATCH_ELEMENTS = 1 << 18  # unless one fit has more
_BYTES_AN_ELEMENT = 128  # a batch's copies and temporaries
_BYTES_A_FIT = 512  # the root finder's state
_SORTING_BYTES = 32


def working_bytes(layout: Layout) -> int:
    elements, fits = math.prod(layout.space), math.prod(layout.shape)
    if layout.group_count is None:
        longest, sorting = math.prod(layout.space[len(layout.shape) :]), 0
    else:
        longest, sorting = elements, (layout.space[0] + fits) * _SORTING_BYTES
    batch = max(longest, min(2 * elements, BATCH_ELEMENTS))
    return sorting + batch * _BYTES_AN_ELEMENT + min(fits, BATCH_ELEMENTS) * _BYTES_A_FIT
