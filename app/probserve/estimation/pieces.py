"""Maximising an objective that has kinks along some unknowns, and is smooth between them."""

from collections.abc import Callable

import numpy as np

from probserve.estimation.newton import Bounds, Maximum
from probserve.estimation.outcomes import Status
from probserve.tensors import Array

_MOST_PIECES = 12
_NEAR = 1e7  # margins: a climb that fails any further from a kink was not stopped by it


def maximise_in_pieces(
    climb: Callable[[Array, Bounds], Maximum],
    start: Array,
    limits: Bounds,
    kinks_around: Callable[[Array], Bounds],
    margins: Array,
) -> Maximum:
    """Climbs across the kinks, which only gets near, and then within one piece after another.

    A climb passes over a start of NaN. It keeps `margins` from a piece's ends, where the gradient
    may be the next piece's, and an unknown that stops there is then put on that end. Where a piece
    is too narrow for that, the margin's sign says on which side of it the objective is finite.
    """
    is_finite_below, margins = margins < 0, np.abs(margins)

    def within(start: Array, low: Array, high: Array) -> tuple[Maximum, Array]:
        """Also the point, moved into the next piece wherever it stopped at a kink."""
        middle = np.where(is_finite_below, high - margins, low + margins)
        inner = np.minimum(low + margins, middle), np.maximum(high - margins, middle)
        found = climb(start.clip(*inner), inner)
        is_low, is_high = found.point <= low + 2 * margins, found.point >= high - 2 * margins
        point = np.select([is_low, is_high], [low, high], found.point)
        way = 1.0 * (is_high & (high < limits[1])) - (is_low & (low > limits[0]))
        return found._replace(point=point), point + way * margins

    found, ahead = within(start, *limits)
    is_pending = ~np.isnan(found.value)
    for _ in range(_MOST_PIECES):
        low, high = (
            each.clip(*limits) for each in kinks_around(np.minimum(ahead, limits[1] - margins))
        )
        is_pending &= (np.minimum(ahead - low, high - ahead) <= _NEAR * margins).any(1)
        if not is_pending.any():
            break
        latest, ahead = within(np.where(is_pending[:, None], ahead, np.nan), low, high)
        # A kink is the maximum once the pieces on both sides have led to it.
        is_done = ((ahead == latest.point) | (latest.point == found.point)).all(1)
        latest.status[~is_done] = Status.NOT_CONVERGED
        for kept, new in zip(found, latest, strict=True):
            kept[is_pending] = new[is_pending]
        is_pending &= ~is_done
    return found
