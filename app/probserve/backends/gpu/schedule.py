"""From shapes and strides to a list of launches. It touches no memory, so it can be cached.

One launch sums along one axis, its columns. Gradients that share no summed axis take a launch
each, and whatever a launch leaves unsummed goes on to the sum kernel as partial sums.
"""

import functools
import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from probserve.backends.gpu.kernels import SUM, Kernel
from probserve.backends.gpu.launch import BLOCK_THREADS, MAX_INPUTS, SLOT_COUNT, VALUE
from probserve.backends.gpu.space import Operand, Operands, Space
from probserve.tensors import FLOAT64, Array, Dtype, Shape

T = TypeVar("T")
Switches = tuple[tuple[str, float], ...]  # fields of a launch, and their settings

# Enough that the last to finish leave the card idle only briefly.
_BLOCKS_A_MULTIPROCESSOR = 128


class PlannedLaunch(NamedTuple):
    kernel: Kernel
    blocks: int
    argument: Array  # with null pointers
    buffers: tuple[int, ...]  # for each slot, or -1


@dataclass
class Schedule:
    """The launches of one call. Only the first counts missing and unsupported elements."""

    switches: Switches
    multiprocessors: int
    launches: list[PlannedLaunch] = field(default_factory=list)
    scratch_shapes: list[Shape] = field(default_factory=list)

    def cover(self, kernel: Kernel, shape: Shape, operands: Operands) -> None:
        """Adds the launches that fill every output."""
        space = Space(kernel, shape, operands)
        sources = {slot: each for slot, each in space.operands.items() if slot < VALUE}
        left = {slot: each for slot, each in space.operands.items() if slot >= VALUE}
        while True:
            column = space.best_column(left)
            axes = {slot: space.summed_axes(each) for slot, each in left.items()}
            served = [slot for slot in left if not axes[slot] or column in axes[slot]]
            self._add_pass(space, column, sources | {slot: left.pop(slot) for slot in served})
            if not left:
                return

    def _add_pass(self, space: Space, column: int, operands: dict[int, Operand]) -> None:
        sums = [slot for slot in operands if slot >= VALUE and space.summed_axes(operands[slot])]
        cut = space.cut(column, operands, sums, self.multiprocessors)
        partial_shape = (*space.shape[:column], cut.parts, *space.shape[column + 1 :])
        unfinished = {
            slot: operands[slot]
            for slot in sums
            if cut.parts > 1 or space.summed_axes(operands[slot]) != [column]
        }
        operands |= {slot: self._scratch(partial_shape) for slot in unfinished}

        launch = space.launch(column, cut, operands, sums)
        for name, setting in self.switches:
            launch[name] = setting
        threads = math.prod(partial_shape) * cut.team
        blocks = min(-(-threads // BLOCK_THREADS), self.multiprocessors * _BLOCKS_A_MULTIPROCESSOR)
        buffers = (operands[s].buffer if s in operands else -1 for s in range(SLOT_COUNT))
        self.launches.append(PlannedLaunch(space.kernel, blocks, launch, tuple(buffers)))
        pairs = [(tuple(space.summed_axes(t)), operands[slot], t) for slot, t in unfinished.items()]
        for together in in_sum_slots(pairs):
            self.cover(SUM, partial_shape, together)

    def _scratch(self, shape: Shape) -> Operand:
        self.scratch_shapes.append(shape)
        buffer = SLOT_COUNT + len(self.scratch_shapes) - 1
        return Operand(buffer, contiguous_strides(shape, FLOAT64), FLOAT64)


@functools.lru_cache(maxsize=256)
def schedule(
    kernel: Kernel,
    shape: Shape,
    operands: tuple[Operand, ...],
    switches: Switches,
    multiprocessors: int,
) -> Schedule:
    planned = Schedule(switches, multiprocessors)
    planned.cover(kernel, shape, {each.buffer: each for each in operands})
    return planned


def in_sum_slots(pairs: Iterable[tuple[Hashable, T, T]]) -> Iterator[dict[int, T]]:
    """Takes a layout, terms and their total for each sum. Those of one layout share a launch."""
    launches: dict[Hashable, dict[int, T]] = {}
    for layout, terms, total in pairs:
        slots = launches.setdefault(layout, {})
        position = len(slots) // 2
        slots |= {position: terms, VALUE + position: total}
        if position + 1 == MAX_INPUTS:
            yield launches.pop(layout)
    yield from launches.values()


def contiguous_strides(shape: Shape, dtype: Dtype) -> Shape:
    return tuple(dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
