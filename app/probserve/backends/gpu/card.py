"""One card, through CuPy: its memory, streams and modules. Nothing here knows an operation."""

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from probserve.backends.gpu.vendors import architecture_of
from probserve.tensors import Array, Dtype, Shape

# After one of these, every call on the card fails. HIP has only some, with the same meanings.
_STICKY_STATUSES = {
    *(214, 226),  # the hardware's: an uncorrectable memory error, and a contained one
    *(700, 702, 710, *range(714, 720), 721),  # a kernel's: a fault, a timeout or an assertion
    *(709, 810),  # the context was destroyed, or the MPS server ended it
    999,  # "unknown"
}
_OUT_OF_MEMORY = 2


def is_sticky(error: BaseException) -> bool:
    return getattr(error, "status", None) in _STICKY_STATUSES


class Stream:
    """Work runs in order, and at any time up to the next `wait`. Host arrays are contiguous."""

    def __init__(self, cupy: Any, stream: Any) -> None:
        self._runtime = cupy.cuda.runtime
        self._stream = stream

    def upload(self, address: int, source: Array) -> None:
        self._copy(address, source.ctypes.data, source.nbytes, self._runtime.memcpyHostToDevice)

    def download(self, target: Array, address: int) -> None:
        self._copy(target.ctypes.data, address, target.nbytes, self._runtime.memcpyDeviceToHost)

    def zero(self, address: int, size: int) -> None:
        self._runtime.memsetAsync(address, 0, size, self._stream.ptr)

    def launch(self, function: Any, blocks: int, threads: int, argument: Array) -> None:
        """CuPy passes a NumPy array of one element by value."""
        function((blocks,), (threads,), (argument,), stream=self._stream)

    def wait(self) -> None:
        self._stream.synchronize()

    def _copy(self, target: int, source: int, size: int, direction: int) -> None:
        self._runtime.memcpyAsync(target, source, size, direction, self._stream.ptr)


class _Allocation:
    def __init__(self, ptr: int) -> None:
        self.ptr = ptr


class Card:
    """One GPU. Call its methods inside `with card.current()`."""

    def __init__(self, cupy: Any, index: int, memory_fraction: float, *, is_guest: bool) -> None:
        """`is_guest` is for the library, which must restore its caller's current card."""
        self.cupy = cupy
        self.index = index
        self._is_guest = is_guest
        properties = cupy.cuda.runtime.getDeviceProperties(index)
        self.name: str = properties["name"].decode()
        self.architecture = architecture_of(properties)
        self.multiprocessors: int = properties["multiProcessorCount"]
        self.pool_bytes = max(1, int(properties["totalGlobalMem"] * memory_fraction))
        with self.current():
            self._pool = cupy.cuda.MemoryPool()

    def current(self) -> contextlib.AbstractContextManager[object]:
        device: contextlib.AbstractContextManager[object] = self.cupy.cuda.Device(self.index)
        if self._is_guest:
            return device
        self.cupy.cuda.runtime.setDevice(self.index)  # going back would start a context on card 0
        return contextlib.nullcontext()

    def load(self, code: bytes, name: str) -> Any:
        module = self.cupy.cuda.Module()
        module.load(code)
        return module.get_function(name)  # which keeps the module loaded

    def allocate(self, size: int) -> Any:
        """Memory from the bounded pool, at `.ptr`. Once collected, any stream may reuse it."""
        return self._pool.malloc(size)

    @contextlib.contextmanager
    def pooling(self, most_bytes: int, spare_bytes: int) -> Iterator[None]:
        """Bounds the pool for some work. Then empties it, if it holds more than the spare bytes."""
        self._pool.set_limit(size=most_bytes)
        try:
            yield
        finally:
            if self._pool.free_bytes() > spare_bytes:
                self._pool.free_all_blocks()

    def allocate_apart(self, size: int) -> Any:
        """Memory at `.ptr` that goes back to the driver once collected. A pool would hold it."""
        runtime = self.cupy.cuda.runtime
        try:
            block = _Allocation(runtime.malloc(size))
        except runtime.CUDARuntimeError as error:
            if error.status == _OUT_OF_MEMORY:
                raise MemoryError(f"Out of memory allocating {size:,} bytes") from error
            raise
        weakref.finalize(block, self._free, block.ptr).atexit = False
        return block

    def _free(self, address: int) -> None:
        runtime = self.cupy.cuda.runtime
        # Any thread may collect a block, and the card may have failed since.
        with contextlib.suppress(runtime.CUDARuntimeError), self.current():
            runtime.free(address)

    def pinned(self, size: int) -> Array:
        """Pinned host memory. It bypasses CuPy's pinned pool, which has no bound."""
        memory = self.cupy.cuda.PinnedMemory(size)
        return np.frombuffer(self.cupy.cuda.PinnedMemoryPointer(memory, 0), np.uint8, size)

    def new_stream(self) -> Stream:
        return Stream(self.cupy, self.cupy.cuda.Stream(non_blocking=True))

    def callers_stream(self) -> Stream:
        return Stream(self.cupy, self.cupy.cuda.get_current_stream())

    def allocate_for_caller(self, size: int) -> Any:
        """Memory from CuPy's allocator, which reuses it in the order of the caller's stream."""
        return self.cupy.cuda.alloc(size)

    def array_for_caller(self, shape: Shape, dtype: Dtype) -> Any:
        return self.cupy.empty(shape, dtype)
