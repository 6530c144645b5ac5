"""The first input of a draw's call: an array of numbers that takes no memory."""

import math
from dataclasses import dataclass, replace
from types import EllipsisType
from typing import Any, ClassVar

import numpy as np

from probserve.tensors import INT64, Array, Shape


@dataclass(frozen=True)
class Positions:
    """Each is its parameter's flat index, shifted left by `draw_bits`, plus its place in the row.

    With `seed` and `first`, that is all that a draw depends on, however the call is cut up.
    """

    shape: Shape
    strides: Shape
    draw_bits: int
    seed: int
    first: int
    start: int = 0
    dtype: ClassVar = INT64
    nbytes: ClassVar = 0

    @classmethod
    def over(cls, shape: Shape, draw_axis: int, seed: int, first: int) -> "Positions":
        bits = max(shape[draw_axis] - 1, 0).bit_length()
        sets = (*shape[:draw_axis], 1, *shape[draw_axis + 1 :])
        strides = [math.prod(sets[axis + 1 :]) << bits for axis in range(len(shape))]
        strides[draw_axis] = 1
        return cls(shape, tuple(strides), bits, seed, first)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, box: tuple[slice | EllipsisType, ...]) -> "Positions":
        cuts = [range(n)[cut] for n, cut in zip(self.shape, box, strict=False) if cut is not ...]
        skipped = sum(cut.start * stride for cut, stride in zip(cuts, self.strides, strict=True))
        return replace(self, shape=tuple(map(len, cuts)), start=self.start + skipped)

    def __array__(self, *_: Any, **__: Any) -> Array:
        axes = zip(np.indices(self.shape, sparse=True), self.strides, strict=True)
        return np.asarray(sum(index * stride for index, stride in axes) + self.start)
