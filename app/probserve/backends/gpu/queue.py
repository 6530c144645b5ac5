"""Arrays on the card, and the copies and launches that one stream has yet to finish."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from probserve.backends.gpu.card import Stream
from probserve.backends.gpu.compiler import Functions
from probserve.backends.gpu.kernels import Kernel
from probserve.backends.gpu.launch import BLOCK_THREADS, SLOT_COUNT, Counts, Switches, addressed
from probserve.backends.gpu.schedule import Operand, contiguous_strides, schedule
from probserve.backends.positions import Positions
from probserve.tensors import INT64, Array, Dtype, Shape

_NO_STAGING = np.empty(0, np.uint8)
_NO_SWITCHES = Switches()
_STAGING_ALIGNMENT = 256


class CardArray(NamedTuple):
    address: int
    shape: Shape
    strides: Shape
    dtype: Dtype
    owner: object  # keeps the memory allocated

    @classmethod
    def of(cls, array: Any) -> "CardArray":
        """A view of a CuPy array."""
        return cls(array.data.ptr, array.shape, array.strides, array.dtype, array)

    @classmethod
    def at(cls, positions: Positions) -> "CardArray":
        """A kernel takes these addresses as numbers, and never reads from them."""
        return cls(positions.start, positions.shape, positions.strides, positions.dtype, None)

    def with_axes(self, at: int, count: int = 1) -> "CardArray":
        """A view with new axes of size 1."""
        return self._replace(
            shape=(*self.shape[:at], *[1] * count, *self.shape[at:]),
            strides=(*self.strides[:at], *[0] * count, *self.strides[at:]),
        )

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Queue:
    """Holds whatever it was given or has made, on the host or the card, until `wait`."""

    def __init__(
        self,
        functions: Functions,
        stream: Stream,
        allocate: Callable[[int], Any],
        staging: Array = _NO_STAGING,
    ) -> None:
        """`staging` is pinned memory. A copy that does not fit there blocks, but still works."""
        self._stream = stream
        self._allocate = allocate
        self._functions = functions
        self._staging = staging
        self._staged_bytes = 0
        self._held: list[object] = []

    def empty(self, shape: Shape, dtype: Dtype) -> CardArray:
        return self._array_in(self._allocate(math.prod(shape) * dtype.itemsize), shape, dtype)

    def new_counts(self) -> CardArray:
        counts = self.empty((len(Counts._fields),), INT64)
        self._stream.zero(counts.address, counts.nbytes)
        return counts

    def upload(self, array: Array, allocate: Callable[[int], Any] | None = None) -> CardArray:
        source = self._stage(array.shape, array.dtype)
        if source is None:
            source = np.ascontiguousarray(array)
        else:
            np.copyto(source, array)
        self._held.append(source)
        memory = (allocate or self._allocate)(array.nbytes)
        target = self._array_in(memory, array.shape, array.dtype)
        self._stream.upload(target.address, source)
        return target

    def download(self, array: CardArray) -> Array:
        """Copies a contiguous array out. The copy is valid from `wait` until the next use."""
        target = self._stage(array.shape, array.dtype)
        if target is None:
            target = np.empty(array.shape, array.dtype)
        self._held.append(target)
        self._stream.download(target, array.address)
        return target

    def run(
        self,
        kernel: Kernel,
        shape: Shape,
        arrays: Mapping[int, CardArray],
        switches: Switches = _NO_SWITCHES,
        *,
        counts: CardArray | None = None,
        index: CardArray | None = None,
        gathered: Collection[int] = (),
    ) -> None:
        """`arrays` are by slot. An input stretches, and an output sums, along axes of size 1."""
        self._held += (arrays, index)
        operands = tuple(
            Operand(slot, _stretching_strides(array), array.dtype, slot in gathered)
            for slot, array in arrays.items()
        )
        planned = schedule(kernel, shape, operands, switches, self._functions.card.multiprocessors)
        addresses: dict[int | None, int] = {slot: array.address for slot, array in arrays.items()}
        for buffer, size in enumerate(planned.scratch_bytes, SLOT_COUNT):
            addresses[buffer] = self.empty((size,), _NO_STAGING.dtype).address
        addresses[None] = 0
        for each in planned.launches:
            argument = addressed(
                each.argument,
                counts.address if counts and each is planned.launches[0] else 0,
                index.address if index else 0,
                [addresses[buffer] for buffer in each.buffers],
            )
            self._stream.launch(self._functions[each.kernel], each.blocks, BLOCK_THREADS, argument)

    def flush(self) -> None:
        """Waits for the work so far, and goes on holding its arrays."""
        self._stream.wait()

    def wait(self) -> None:
        try:
            if self._held:
                self.flush()
        finally:
            self._held.clear()
            self._staged_bytes = 0

    def _array_in(self, memory: Any, shape: Shape, dtype: Dtype) -> CardArray:
        self._held.append(memory)
        return CardArray(memory.ptr, shape, contiguous_strides(shape, dtype), dtype, memory)

    def _stage(self, shape: Shape, dtype: Dtype) -> Array | None:
        start = -(-self._staged_bytes // _STAGING_ALIGNMENT) * _STAGING_ALIGNMENT
        end = start + math.prod(shape) * dtype.itemsize
        if end > len(self._staging):
            return None
        self._staged_bytes = end
        return self._staging[start:end].view(dtype).reshape(shape)


def _stretching_strides(array: CardArray) -> Shape:
    pairs = zip(array.shape, array.strides, strict=True)
    return tuple(0 if size == 1 else stride for size, stride in pairs)
