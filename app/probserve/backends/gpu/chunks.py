"""Cutting a call into boxes that each fit a budget of bytes."""

import itertools
import math
from collections.abc import Iterator, Sequence
from types import EllipsisType
from typing import NamedTuple

from probserve.backends.gpu.card_cache import holder_of
from probserve.backends.gpu.evaluation import Slots
from probserve.backends.protocol import Call
from probserve.tensors import FLOAT64, Array, Shape

Box = tuple[slice, ...]

_EVALUATIONS_A_BYTE_OF_PARTIAL_SUMS = 2
_GROUPING_BYTES = 16  # an observation's index, and its place in the order


class Budget(NamedTuple):
    """The most bytes for one chunk."""

    moved: int  # to the card and back
    held: int  # on the card: those, and its terms and partial sums


class Chunks:
    def __init__(self, call: Call, slots: Slots, budget: Budget, kept: Sequence[Array]) -> None:
        """Arrays in `kept` are on the card already, and so are no reason to cut."""
        self._call, self._slots, self._budget = call, slots, budget
        self._shapes = {slot: a.shape for slot, a in slots.sources.items()} | slots.output_shapes
        self._unmoved = {
            s for s, a in slots.sources.items() if not a.nbytes or holder_of(a, kept) is not None
        }
        self._moves_groups = call.groups and holder_of(call.groups.index, kept) is None
        self.shape = call.shape
        while (load := self._load(self.shape)) > 1:
            smaller = min(self._halvings(), key=self._load, default=self.shape)
            if self._load(smaller) > load * 7 / 8:  # what is left cannot be cut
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

    def _load(self, shape: Shape) -> float:
        """The share of the budget that a chunk of this shape takes."""
        moved = _GROUPING_BYTES * shape[0] if self._moves_groups else 0
        for slot in self._shapes.keys() - self._unmoved:
            whole = self._shapes[slot]
            sizes = [n if self._spans(slot, a) else shape[a] for a, n in enumerate(whole)]
            may_be_sum = slot in self._slots.output_shapes and whole != self._call.shape
            moved += math.prod(sizes) * (FLOAT64 if may_be_sum else self._call.dtype).itemsize
        held = moved + math.prod(shape) // _EVALUATIONS_A_BYTE_OF_PARTIAL_SUMS
        held += FLOAT64.itemsize * sum(map(math.prod, self._slots.terms_shapes(shape).values()))
        return max(moved / self._budget.moved, held / self._budget.held)
