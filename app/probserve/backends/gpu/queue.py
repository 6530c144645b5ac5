"""Arrays on the card, and the copies and launches that one stream has yet to finish."""

import contextlib
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from probserve.backends.gpu.card import Card
from probserve.backends.gpu.card_cache import holder_of
from probserve.backends.gpu.kernels import Kernel
from probserve.backends.gpu.launch import BLOCK_THREADS, SLOT_COUNT, Counts, addressed
from probserve.backends.gpu.schedule import contiguous_strides, schedule
from probserve.backends.gpu.space import Operand
from probserve.backends.positions import Positions
from probserve.tensors import FLOAT64, INT64, Array, Dtype, Shape, is_on_card

_STAGING_ALIGNMENT = 256


class CardArray(NamedTuple):
    address: int
    shape: Shape
    strides: Shape
    dtype: Dtype
    owner: object  # keeps the memory allocated

    def with_axes(self, at: int, count: int = 1) -> "CardArray":
        """A view with new axes of size 1."""
        return self._replace(
            shape=(*self.shape[:at], *[1] * count, *self.shape[at:]),
            strides=(*self.strides[:at], *[0] * count, *self.strides[at:]),
        )


@dataclass
class Queue:
    """Work runs in order, at any time up to `wait`. Until then, all that it uses is held."""

    card: Card
    stream: Any  # CuPy's
    allocate: Callable[[int], Any]  # gives memory at `.ptr`
    staging: Array | None = None  # pinned; a copy that does not fit there blocks, but still works
    _staged_bytes: int = 0
    _held: list[object] = field(default_factory=list)
    _counts: CardArray | None = None  # which every kernel adds to, so one wait reads all

    def __enter__(self) -> "Queue":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        """Leaves nothing running. The first failure is the one to tell."""
        with contextlib.suppress(Exception) if failure else contextlib.nullcontext():
            self.wait()

    def empty(self, shape: Shape, dtype: Dtype, is_kept: bool = False) -> CardArray:
        allocate = self.card.allocate_apart if is_kept else self.allocate
        memory = allocate(math.prod(shape) * dtype.itemsize)
        self._held.append(memory)
        return CardArray(memory.ptr, shape, contiguous_strides(shape, dtype), dtype, memory)

    def place(self, array: Any, kept: Sequence[Array] = ()) -> CardArray:
        """Any array, on the card. A view of one of `kept` is sent only the first time."""
        if isinstance(array, Positions):  # a kernel takes these addresses as numbers
            address, owner = array.start, None
        elif is_on_card(array):
            address, owner = array.data.ptr, array
        elif (holder := holder_of(array, kept)) is not None:
            owner = self.card.kept.get(holder, "", holder.nbytes, lambda: self.upload(holder, True))
            address = owner.address + array.ctypes.data - holder.ctypes.data
        else:
            return self.upload(array)
        return CardArray(address, array.shape, array.strides, array.dtype, owner)

    def upload(self, array: Array, is_kept: bool = False) -> CardArray:
        source = self._stage(array.shape, array.dtype)
        if source is None:
            source = np.ascontiguousarray(array)
        else:
            np.copyto(source, array)
        self._held.append(source)
        target, runtime = self.empty(array.shape, array.dtype, is_kept), self.card.runtime
        self._copy(target.address, source.ctypes.data, source.nbytes, runtime.memcpyHostToDevice)
        if is_kept:
            self.stream.synchronize()  # so that every stream may read it
        return target

    def download(self, array: CardArray) -> Array:
        """Copies a contiguous array out. The copy is valid from `wait` until the next use."""
        target, runtime = self._stage(array.shape, array.dtype), self.card.runtime
        if target is None:
            target = np.empty(array.shape, array.dtype)
        self._held.append(target)
        self._copy(target.ctypes.data, array.address, target.nbytes, runtime.memcpyDeviceToHost)
        return target

    def download_counts(self) -> Array:
        """The `Counts` of all the kernels since the last `wait`."""
        return self.download(self._counts) if self._counts else np.array(Counts())

    def run(
        self,
        kernel: Kernel,
        shape: Shape,
        arrays: Mapping[int, CardArray],
        switches: Mapping[str, float] = {},
        *,
        counts: bool = False,
        index: CardArray | None = None,
        gathered: Collection[int] = (),
    ) -> None:
        """`arrays` are by slot. An input stretches, and an output sums, along axes of size 1.

        `switches` are the fields of the launch that do not follow from its arrays.
        """
        self._held += (arrays, index)
        operands = tuple(
            Operand(slot, _stretching_strides(array), array.dtype, slot in gathered)
            for slot, array in arrays.items()
        )
        settings = tuple(switches.items())
        planned = schedule(kernel, shape, operands, settings, self.card.multiprocessors)
        addresses = {slot: array.address for slot, array in arrays.items()}
        for buffer, scratch in enumerate(planned.scratch_shapes, SLOT_COUNT):
            addresses[buffer] = self.empty(scratch, FLOAT64).address
        for each in planned.launches:
            argument = addressed(
                each.argument,
                self._counts_address() if counts and each is planned.launches[0] else 0,
                index.address if index else 0,
                [addresses.get(buffer, 0) for buffer in each.buffers],
            )
            function = self.card.function(each.kernel)
            # CuPy passes a NumPy array of one element by value.
            function((each.blocks,), (BLOCK_THREADS,), (argument,), stream=self.stream)

    def wait(self) -> None:
        try:
            if self._held:
                self.stream.synchronize()
        finally:
            self._held.clear()
            self._staged_bytes, self._counts = 0, None

    def _copy(self, target: int, source: int, size: int, direction: int) -> None:
        self.card.runtime.memcpyAsync(target, source, size, direction, self.stream.ptr)

    def _counts_address(self) -> int:
        if self._counts is None:
            self._counts = self.empty((len(Counts._fields),), INT64)
            size = len(Counts._fields) * INT64.itemsize
            self.card.runtime.memsetAsync(self._counts.address, 0, size, self.stream.ptr)
        return self._counts.address

    def _stage(self, shape: Shape, dtype: Dtype) -> Array | None:
        start = -(-self._staged_bytes // _STAGING_ALIGNMENT) * _STAGING_ALIGNMENT
        end = start + math.prod(shape) * dtype.itemsize
        if self.staging is None or end > len(self.staging):
            return None
        self._staged_bytes = end
        return self.staging[start:end].view(dtype).reshape(shape)


def _stretching_strides(array: CardArray) -> Shape:
    pairs = zip(array.shape, array.strides, strict=True)
    return tuple(0 if size == 1 else stride for size, stride in pairs)
