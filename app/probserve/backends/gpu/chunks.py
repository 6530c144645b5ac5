"""Cutting a call into boxes that each fit a budget of bytes."""

import itertools
import math
from collections.abc import Iterator
from types import EllipsisType

from probserve.backends.gpu.evaluation import Slots
from probserve.backends.protocol import Call
from probserve.tensors import FLOAT64, Shape

Box = tuple[slice, ...]

_EVALUATIONS_A_BYTE_OF_PARTIAL_SUMS = 2
_GROUPING_BYTES = 16  # an observation's index, and its place in the order


class Chunks:
    def __init__(self, call: Call, slots: Slots, budget: int) -> None:
        self._call, self._slots = call, slots
        self._shapes = {slot: a.shape for slot, a in slots.sources.items()} | slots.output_shapes
        self.shape = call.shape
        while (size := self._bytes(self.shape)) > budget:
            smaller = min(self._halvings(), key=self._bytes, default=self.shape)
            if self._bytes(smaller) > size * 7 / 8:  # what is left cannot be cut
                break
            self.shape = smaller

    def __iter__(self) -> Iterator[Box]:
        axes = [
            [slice(start, min(start + step, size)) for start in range(0, size, step)]
            for size, step in zip(self._call.shape, self.shape, strict=True)
        ]
        return itertools.product(*axes)

    def part(self, slot: int, box: Box) -> tuple[slice | EllipsisType, ...]:
        """The index of what a chunk needs of an array. The ellipsis keeps rank 0 an array."""
        return (*(slice(None) if self._spans(slot, a) else cut for a, cut in enumerate(box)), ...)

    def is_shared(self, slot: int) -> bool:
        """Whether several chunks add to the same elements of an output."""
        cut_axes = (a for a, size in enumerate(self._call.shape) if self.shape[a] < size)
        return any(self._spans(slot, axis) for axis in cut_axes)

    def _spans(self, slot: int, axis: int) -> bool:
        return self._shapes[slot][axis] == 1 or (axis == 0 and slot in self._slots.by_group)

    def _halvings(self) -> Iterator[Shape]:
        for axis in range(len(self.shape) - self._call.formula.has_components):
            yield (*self.shape[:axis], -(-self.shape[axis] // 2), *self.shape[axis + 1 :])

    def _bytes(self, shape: Shape) -> int:
        total = math.prod(shape) // _EVALUATIONS_A_BYTE_OF_PARTIAL_SUMS
        total += FLOAT64.itemsize * sum(map(math.prod, self._slots.terms_shapes(shape).values()))
        if self._call.groups:
            total += _GROUPING_BYTES * shape[0]
        for slot, whole in self._shapes.items():
            sizes = [n if self._spans(slot, a) else shape[a] for a, n in enumerate(whole)]
            may_be_sum = slot in self._slots.output_shapes and whole != self._call.shape
            total += math.prod(sizes) * (FLOAT64 if may_be_sum else self._call.dtype).itemsize
        return total
