"""From shapes and strides to a list of launches. It touches no memory, so it can be cached.

One launch sums along one axis, its columns. Gradients that share no summed axis take a launch
each, and whatever a launch leaves unsummed goes on to the sum kernel as partial sums.
"""

import functools
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from probserve.backends.gpu.kernels import EACH, SUM, SUMMED, Kernel
from probserve.backends.gpu.launch import (
    BLOCK_THREADS,
    LAUNCH,
    MAX_INPUTS,
    PACK_BYTES,
    SLOT_COUNT,
    VALUE,
    WEIGHT,
    Switches,
)
from probserve.backends.gpu.teams import Across, Cut, cut_rows
from probserve.tensors import FLOAT64, Array, Dtype, Shape

T = TypeVar("T")

# Enough that the last to finish leave the card idle only briefly.
_BLOCKS_A_MULTIPROCESSOR = 128


class Operand(NamedTuple):
    buffer: int  # a slot, for the array given there; from SLOT_COUNT up, a scratch buffer
    strides: Shape  # 0 along an axis that it is stretched or summed over
    dtype: Dtype
    is_gathered: bool = False  # along the first axis, through the launch's index


Operands = Mapping[int, Operand]  # by slot


class PlannedLaunch(NamedTuple):
    kernel: Kernel
    blocks: int
    argument: Array  # with null pointers
    buffers: tuple[int | None, ...]  # for each slot


@dataclass
class Schedule:
    """The launches of one call. Only the first counts missing and unsupported elements."""

    switches: Switches
    multiprocessors: int
    launches: list[PlannedLaunch] = field(default_factory=list)
    scratch_bytes: list[int] = field(default_factory=list)

    def cover(self, kernel: Kernel, shape: Shape, operands: Operands) -> None:
        """Adds the launches that fill every output."""
        space = _Space(kernel, shape, operands)
        sources = {slot: each for slot, each in space.operands.items() if slot < VALUE}
        left = {slot: each for slot, each in space.operands.items() if slot >= VALUE}
        while True:
            column = space.best_column(left)
            axes = {slot: space.summed_axes(each) for slot, each in left.items()}
            served = [slot for slot in left if not axes[slot] or column in axes[slot]]
            self._add_pass(space, column, sources | {slot: left.pop(slot) for slot in served})
            if not left:
                return

    def _add_pass(self, space: "_Space", column: int, operands: dict[int, Operand]) -> None:
        sums = [slot for slot in operands if slot >= VALUE and space.summed_axes(operands[slot])]
        may_pack = space.may_pack(column, operands, sums)
        cut = cut_rows(
            space.shape,
            column,
            pack_width=PACK_BYTES // operands[0].dtype.itemsize if may_pack else 1,
            components=space.components,
            is_ragged=space.kernel == SUM and space.is_gathered,
            across=space.across(column, operands),
            multiprocessors=self.multiprocessors,
        )
        partial_shape = (*space.shape[:column], cut.parts, *space.shape[column + 1 :])
        unfinished = {
            slot: operands[slot]
            for slot in sums
            if cut.parts > 1 or space.summed_axes(operands[slot]) != [column]
        }
        operands |= {slot: self._scratch(partial_shape) for slot in unfinished}

        launch = space.launch(column, cut, operands, sums)
        for name, setting in {"may_pack": may_pack, **self.switches._asdict()}.items():
            launch[name] = setting
        threads = math.prod(partial_shape) * cut.team
        blocks = min(-(-threads // BLOCK_THREADS), self.multiprocessors * _BLOCKS_A_MULTIPROCESSOR)
        buffers = (operands[s].buffer if s in operands else None for s in range(SLOT_COUNT))
        self.launches.append(PlannedLaunch(space.kernel, blocks, launch, tuple(buffers)))
        pairs = [(tuple(space.summed_axes(t)), operands[slot], t) for slot, t in unfinished.items()]
        for together in in_sum_slots(pairs):
            self.cover(SUM, partial_shape, together)

    def _scratch(self, shape: Shape) -> Operand:
        self.scratch_bytes.append(math.prod(shape) * FLOAT64.itemsize)
        buffer = SLOT_COUNT + len(self.scratch_bytes) - 1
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


class _Space:
    """The axes that a kernel walks, merged where possible and without the components' axis."""

    def __init__(self, kernel: Kernel, shape: Shape, operands: Operands) -> None:
        self.kernel = kernel
        self.is_gathered = any(each.is_gathered for each in operands.values())
        self.components, self._component_strides = 0, {}
        if kernel.loop.startswith("vector_"):
            shape, self.components = shape[:-1], shape[-1]
            self._component_strides = {slot: each.strides[-1] for slot, each in operands.items()}

        axes = [(n, [each.strides[a] for each in operands.values()]) for a, n in enumerate(shape)]
        if not self.is_gathered:
            axes = _merged(axes)
            # The sum kernel always adds up its columns, so with nothing to add it gets just one.
            total = list(operands).index(VALUE) if kernel == SUM else None
            if not axes or (total is not None and all(strides[total] for _, strides in axes)):
                axes.append((1, [0] * len(operands)))
        self.shape = tuple(size for size, _ in axes)
        self.operands = {
            slot: each._replace(strides=tuple(strides[i] for _, strides in axes))
            for i, (slot, each) in enumerate(operands.items())
        }

    def summed_axes(self, output: Operand) -> list[int]:
        return [a for a, size in enumerate(self.shape) if size > 1 and output.strides[a] == 0]

    def best_column(self, outputs: Operands) -> int:
        """The axis that most sums share; the last if it is long enough; else the longest."""
        last = len(self.shape) - 1
        axes = [axis for each in outputs.values() for axis in self.summed_axes(each)]
        if self.is_gathered or not axes:
            return 0 if self.is_gathered else last
        return max(
            axes, key=lambda a: (axes.count(a), a == last and self.shape[a] >= 16, self.shape[a])
        )

    def across(self, column: int, operands: Operands) -> Across | None:
        """Looks for an operand whose neighbours in memory are in different rows."""
        fastest = [
            min((abs(stride), axis) for axis, stride in enumerate(each.strides) if stride)[1]
            for each in operands.values()
            if each.strides[column]
        ]
        axis = next((axis for axis in fastest if axis != column), None)
        return None if axis is None else Across(axis, self.shape[axis], column in fastest)

    def may_pack(self, column: int, operands: Operands, sums: list[int]) -> bool:
        kernel, dtype = self.kernel, operands[0].dtype
        if kernel.loop not in ("density", "operator") or self._setup_varies(column):
            return False
        is_as_compiled = kernel.retries or all(
            slot in operands
            if use == EACH
            else use != SUMMED or slot in sums or slot not in operands
            for slot, use in enumerate(kernel.outputs, VALUE)
        )
        may_stretch = (WEIGHT, *range(kernel.is_density, WEIGHT))
        return (
            is_as_compiled
            and self.shape[column] * dtype.itemsize >= 4 * PACK_BYTES
            and all(
                each.dtype == dtype
                and each.strides[column] in (dtype.itemsize, *[0] * (slot in may_stretch))
                for slot, each in operands.items()
                if slot not in sums
            )
        )

    def launch(self, column: int, cut: Cut, operands: Operands, sums: list[int]) -> Array:
        across = self.across(column, operands)
        row_axes = [axis for axis in reversed(range(len(self.shape))) if axis != column]
        row_axes.sort(key=lambda axis: not across or axis != across.axis)
        launch = np.zeros(1, LAUNCH)
        fields = launch[0]
        fields["rows"] = math.prod(self.shape[axis] for axis in row_axes)
        fields["row_axes"] = len(row_axes)
        fields["row_shape"][: len(row_axes)] = [self.shape[axis] for axis in row_axes]
        fields["columns"] = self.shape[column]
        fields["part_length"], fields["parts"] = cut.part_length, cut.parts
        fields["team_log2"] = cut.team.bit_length() - 1
        fields["components"] = self.components
        fields["component_log2"] = cut.sharers.bit_length() - 1
        fields["setup_varies"] = self._setup_varies(column)
        for slot, each in operands.items():
            operand = fields["operands"][slot]
            operand["kind"], operand["itemsize"] = ord(each.dtype.kind), each.dtype.itemsize
            operand["is_sum"], operand["is_gathered"] = slot in sums, each.is_gathered
            operand["column_stride"] = each.strides[column]
            operand["component_stride"] = self._component_strides.get(slot, 0)
            operand["row_strides"][: len(row_axes)] = [each.strides[axis] for axis in row_axes]
        return launch

    def _setup_varies(self, column: int) -> bool:
        parameters = (each for slot, each in self.operands.items() if 0 < slot < WEIGHT)
        return self.kernel.has_setup and any(each.strides[column] for each in parameters)


def _merged(axes: list[tuple[int, list[int]]]) -> list[tuple[int, list[int]]]:
    """Each axis is its size and every operand's stride. Joins those that can be walked as one."""
    merged: list[tuple[int, list[int]]] = []
    for size, strides in axes:
        if size == 1:
            continue
        joins_previous = merged and merged[-1][1] == [size * stride for stride in strides]
        merged.append((size * merged.pop()[0] if joins_previous else size, strides))
    return merged
