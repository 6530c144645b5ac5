"""One card, through CuPy: its memory and its loaded kernels."""

import contextlib
import threading
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np

from probserve.backends.gpu.card_cache import CardCache
from probserve.backends.gpu.compiler import Compiler
from probserve.backends.gpu.kernels import SUM, SUMMED, Kernel
from probserve.backends.gpu.vendors import architecture_of
from probserve.backends.protocol import GpuFailure
from probserve.settings import Settings
from probserve.tensors import Array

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


@dataclass
class _Allocation:
    ptr: int


class Card:
    """One GPU. Use its memory inside `with card.current()`."""

    def __init__(self, cupy: Any, index: int, settings: Settings, *, is_guest: bool) -> None:
        """`is_guest` is for the library, which must restore its caller's current card."""
        self.cupy, self.runtime = cupy, cupy.cuda.runtime
        self.index, self._is_guest = index, is_guest
        properties = self.runtime.getDeviceProperties(index)
        self.name: str = properties["name"].decode()
        self.architecture = architecture_of(properties)
        self.multiprocessors: int = properties["multiProcessorCount"]
        self.pool_bytes = max(1, int(properties["totalGlobalMem"] * settings.gpu_memory_fraction))
        with self.current():
            self.pool = cupy.cuda.MemoryPool()  # once a block is collected, any stream may reuse it
        self.kept = CardCache(self.pool_bytes // 2)
        self.compiler = Compiler(self.architecture, settings.kernel_cache)
        self._loaded: dict[Kernel, Any] = {}  # a function, or why it did not compile
        self._locks: dict[Kernel, threading.Lock] = {}

    def current(self) -> contextlib.AbstractContextManager[object]:
        device: contextlib.AbstractContextManager[object] = self.cupy.cuda.Device(self.index)
        if self._is_guest:
            return device
        self.runtime.setDevice(self.index)  # going back would start a context on card 0
        return contextlib.nullcontext()

    def function(self, kernel: Kernel) -> Any:
        if kernel not in self._loaded:
            with self._locks.setdefault(kernel, threading.Lock()):
                if kernel not in self._loaded:
                    self._loaded[kernel] = self._load(kernel)
        if isinstance(function := self._loaded[kernel], str):
            raise GpuFailure(function)
        return function

    def prepare(self, kernel: Kernel) -> None:
        """Loads a kernel, and the sum kernel if that may follow it. It holds up no other call."""
        for each in (kernel, SUM) if SUMMED in kernel.outputs else (kernel,):
            self.function(each)

    def _load(self, kernel: Kernel) -> Any:
        try:
            code = self.compiler.code(kernel)
        except GpuFailure as failure:
            return str(failure)
        with self.current():
            module = self.cupy.cuda.Module()
            module.load(code)
            return module.get_function(kernel.name)  # which keeps the module loaded

    def allocate_apart(self, size: int) -> Any:
        """Memory at `.ptr` that goes back to the driver once collected. A pool would hold it."""
        try:
            block = _Allocation(self.runtime.malloc(size))
        except self.runtime.CUDARuntimeError as error:
            if error.status == _OUT_OF_MEMORY:
                raise MemoryError(f"Out of memory allocating {size:,} bytes") from error
            raise
        weakref.finalize(block, self._free, block.ptr).atexit = False
        return block

    def _free(self, address: int) -> None:
        # Any thread may collect a block, and the card may have failed since.
        with contextlib.suppress(self.runtime.CUDARuntimeError), self.current():
            self.runtime.free(address)

    def pinned(self, size: int) -> Array:
        """Pinned host memory. It bypasses CuPy's pinned pool, which has no bound."""
        memory = self.cupy.cuda.PinnedMemory(size)
        return np.frombuffer(self.cupy.cuda.PinnedMemoryPointer(memory, 0), np.uint8, size)
