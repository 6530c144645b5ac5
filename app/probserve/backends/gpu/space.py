"""The axes that a kernel walks, and how one launch's rows are cut up among teams of threads."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from probserve.backends.gpu.kernels import EACH, SUM, SUMMED, Kernel
from probserve.backends.gpu.launch import (
    BLOCK_THREADS,
    LAUNCH,
    PACK_BYTES,
    VALUE,
    WARP_THREADS,
    WEIGHT,
)
from probserve.tensors import Array, Dtype, Shape

# A thread's run of packs or elements. A long one spreads the cost of the row's setup; a bounded
# one bounds the rounding in the thread's own sum.
_SHORTEST_RUN, _LONGEST_RUN = 8, 16
_THREADS_A_MULTIPROCESSOR = 1024  # that keep it busy
_COALESCING_TEAM = 8  # reads a whole sector or more at each step
_COMPONENTS_A_THREAD = 16
_RAGGED_TASKS = 4096


class Operand(NamedTuple):
    buffer: int  # a slot, for the array given there; from SLOT_COUNT up, a scratch buffer
    strides: Shape  # 0 along an axis that it is stretched or summed over
    dtype: Dtype
    is_gathered: bool = False  # along the first axis, through the launch's index


Operands = Mapping[int, Operand]  # by slot


class Cut(NamedTuple):
    part_length: int
    parts: int
    team: int
    may_pack: bool


class Space:
    """The axes that a kernel walks, merged where possible and without the components' axis."""

    def __init__(self, kernel: Kernel, shape: Shape, operands: Operands) -> None:
        self.kernel = kernel
        self.is_gathered = any(each.is_gathered for each in operands.values())
        self.components, self._component_strides = 0, {}
        if kernel.loop.startswith("vector_"):
            shape, self.components = shape[:-1], shape[-1]
            self._component_strides = {slot: each.strides[-1] for slot, each in operands.items()}
        # How many of a team's threads share one vector sample.
        self._sharers = min(
            _power_of_two_from(self.components / _COMPONENTS_A_THREAD), WARP_THREADS
        )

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

    def cut(self, column: int, operands: Operands, sums: list[int], multiprocessors: int) -> Cut:
        """It depends only on the card and the shapes, so a sum is always added in one order."""
        may_pack, sharers = self.may_pack(column, operands, sums), self._sharers
        pack_width = PACK_BYTES // operands[0].dtype.itemsize if may_pack else 1
        columns, rows = self.shape[column], math.prod(self.shape) // self.shape[column]
        packs = -(-columns // pack_width)
        filling_the_card = rows * packs * sharers // multiprocessors // _THREADS_A_MULTIPROCESSOR
        run = min(max(filling_the_card, 1 if self.components else _SHORTEST_RUN), _LONGEST_RUN)

        team = max(
            _power_of_two_from(packs / run), min(_power_of_two_from(packs / 4), _COALESCING_TEAM)
        )
        is_ragged = self.kernel == SUM and self.is_gathered
        across, is_mixed = _across(column, operands)
        if across is not None and not is_ragged:
            # Neighbouring teams take neighbouring rows, so a block works on a tile.
            narrowest = _COALESCING_TEAM if is_mixed else 1
            team = min(team, max(narrowest, WARP_THREADS // _power_of_two_from(self.shape[across])))
        team = min(team, BLOCK_THREADS // sharers)

        part_length = team * run * pack_width
        if is_ragged:  # `columns` is the longest row's, and most rows may be far shorter
            part_length = max(part_length, -(-columns // max(1, _RAGGED_TASKS // rows)))
        return Cut(part_length, -(-columns // part_length), team * sharers, may_pack)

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
        across, _ = _across(column, operands)
        row_axes = [axis for axis in reversed(range(len(self.shape))) if axis != column]
        row_axes.sort(key=lambda axis: axis != across)
        launch = np.zeros(1, LAUNCH)
        fields = launch[0]
        fields["rows"] = math.prod(self.shape[axis] for axis in row_axes)
        fields["row_axes"] = len(row_axes)
        fields["row_shape"][: len(row_axes)] = [self.shape[axis] for axis in row_axes]
        fields["columns"] = self.shape[column]
        fields["part_length"], fields["parts"] = cut.part_length, cut.parts
        fields["team_log2"] = cut.team.bit_length() - 1
        fields["components"] = self.components
        fields["component_log2"] = self._sharers.bit_length() - 1
        fields["setup_varies"], fields["may_pack"] = self._setup_varies(column), cut.may_pack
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


def _across(column: int, operands: Operands) -> tuple[int | None, bool]:
    """Another axis along which some operand lies in memory, and whether any lies along `column`."""
    fastest = [
        min((abs(stride), axis) for axis, stride in enumerate(each.strides) if stride)[1]
        for each in operands.values()
        if each.strides[column]
    ]
    return next((axis for axis in fastest if axis != column), None), column in fastest


def _merged(axes: list[tuple[int, list[int]]]) -> list[tuple[int, list[int]]]:
    """Each axis is its size and every operand's stride. Joins those that can be walked as one."""
    merged: list[tuple[int, list[int]]] = []
    for size, strides in axes:
        if size == 1:
            continue
        joins_previous = merged and merged[-1][1] == [size * stride for stride in strides]
        merged.append((size * merged.pop()[0] if joins_previous else size, strides))
    return merged


def _power_of_two_from(least: float) -> int:
    return 1 << (max(1, math.ceil(least)) - 1).bit_length()
