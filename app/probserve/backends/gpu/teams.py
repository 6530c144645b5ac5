"""How a launch's rows are cut into parts, and how many threads share a part."""

import math
from typing import NamedTuple

from probserve.backends.gpu.launch import BLOCK_THREADS, WARP_THREADS
from probserve.tensors import Shape

# A thread's run of packs or elements. A long one spreads the cost of the row's setup; a bounded
# one bounds the rounding in the thread's own sum.
_SHORTEST_RUN, _LONGEST_RUN = 8, 16
_THREADS_A_MULTIPROCESSOR = 1024  # that keep it busy
_COALESCING_TEAM = 8  # reads a whole sector or more at each step
_COMPONENTS_A_THREAD = 16
_RAGGED_TASKS = 4096


class Cut(NamedTuple):
    part_length: int
    parts: int
    team: int
    sharers: int  # how many of the team's threads share one vector sample


class Across(NamedTuple):
    """An axis other than the columns', along which an operand lies in memory."""

    axis: int
    size: int
    is_mixed: bool  # another operand lies along the columns


def cut_rows(
    shape: Shape,
    column: int,
    *,
    pack_width: int,
    components: int,
    is_ragged: bool,
    across: Across | None,
    multiprocessors: int,
) -> Cut:
    """The cut depends only on the card and the shapes, so a sum is always added in one order."""
    columns, rows = shape[column], math.prod(shape) // shape[column]
    packs = -(-columns // pack_width)
    sharers = min(_power_of_two_from(components / _COMPONENTS_A_THREAD), WARP_THREADS)
    run_that_fills_the_card = rows * packs * sharers // multiprocessors // _THREADS_A_MULTIPROCESSOR
    run = min(max(run_that_fills_the_card, 1 if components else _SHORTEST_RUN), _LONGEST_RUN)

    team = max(
        _power_of_two_from(packs / run), min(_power_of_two_from(packs / 4), _COALESCING_TEAM)
    )
    if across and not is_ragged:
        # Neighbouring teams take neighbouring rows, so a block works on a tile.
        narrowest = _COALESCING_TEAM if across.is_mixed else 1
        team = min(team, max(narrowest, WARP_THREADS // _power_of_two_from(across.size)))
    team = min(team, BLOCK_THREADS // sharers)

    part_length = team * run * pack_width
    if is_ragged:  # `columns` is the longest row's, and most rows may be far shorter
        part_length = max(part_length, -(-columns // max(1, _RAGGED_TASKS // rows)))
    return Cut(part_length, -(-columns // part_length), team * sharers, sharers)


def _power_of_two_from(least: float) -> int:
    return 1 << (max(1, math.ceil(least)) - 1).bit_length()
