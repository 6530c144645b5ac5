"""`cupy.cuda.runtime`, and the memory and streams that it works on."""

# ruff: noqa: N802, N815  (the names are CuPy's)

import ctypes
import itertools
import math
import mmap
import threading
import weakref
from collections import Counter

_libc = ctypes.CDLL(None)
_libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA error {status}")
        self.status = status


class Memory:
    """Ends at a page that faults, and faults all over once it is collected."""

    def __init__(self, size):
        self.size = size
        room = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        self._pages = mmap.mmap(-1, room + mmap.PAGESIZE)
        end = ctypes.addressof(ctypes.c_char.from_buffer(self._pages)) + room
        assert _libc.mprotect(end, mmap.PAGESIZE, 0) == 0
        self.ptr = (end - size) // 16 * 16
        self.bytes = memoryview(self._pages)[room - (end - self.ptr) :][:size]
        ctypes.memset(self.ptr, 0xFF, size)


class Heap:
    def __init__(self):
        self._blocks = weakref.WeakValueDictionary()

    def allocate(self, size):
        return self.add(Memory(size))

    def add(self, memory):
        self._blocks[memory.ptr] = memory
        return memory

    def live(self):
        return list(filter(None, (block() for block in self._blocks.valuerefs())))

    def holds(self, address, size):
        return any(each.ptr <= address <= each.ptr + each.size - size for each in self.live())

    def used_bytes(self):
        return sum(each.size for each in self.live())


class Stream:
    """The default stream works at once. Any other waits until it must."""

    _numbers = itertools.count(1)

    def __init__(self, runtime, non_blocking=False):
        self.ptr, self._is_lazy, self._work = next(self._numbers), non_blocking, []
        self._calls = runtime.calls
        runtime.streams[self.ptr] = self

    def enqueue(self, work):
        if self._is_lazy:
            self._work.append(work)
        else:
            work()

    def synchronize(self):
        self._calls["waits"] += 1
        self.catch_up()

    def catch_up(self):
        work, self._work = self._work, []
        for each in work:
            each()


class Runtime:
    CUDARuntimeError = CUDARuntimeError
    memcpyHostToDevice, memcpyDeviceToHost = 1, 2

    def __init__(self, cards, memory, architecture):
        self._cards, self._memory, self._architecture = cards, memory, architecture
        self._thread = threading.local()
        self.on_card, self.pinned, self.streams = Heap(), Heap(), {}
        self.free_bytes = memory  # what other processes have left
        self.uploaded_bytes = self.downloaded_bytes = 0
        self.launched, self.calls, self.pools, self._unpooled = [], Counter(), [], {}

    def getDeviceCount(self):
        if not self._cards:
            raise CUDARuntimeError(100)
        return self._cards

    def getDeviceProperties(self, device):
        return {
            "name": f"Host shim {device}".encode(),
            "major": 9,
            "minor": 0,
            "multiProcessorCount": 1,
            "totalGlobalMem": self._memory,
        } | ({"gcnArchName": self._architecture.encode()} if self._architecture else {})

    def deviceSynchronize(self):
        for stream in self.streams.values():
            stream.synchronize()

    def getDevice(self):
        return getattr(self._thread, "device", 0)

    def setDevice(self, device):
        assert 0 <= device < self._cards
        self._thread.device = device

    def memsetAsync(self, ptr, value, size, stream):
        assert self.on_card.holds(ptr, size)
        self.streams[stream].enqueue(lambda: ctypes.memset(ptr, value, size))

    def memcpyAsync(self, dst, src, size, kind, stream):
        is_upload, stream = kind == self.memcpyHostToDevice, self.streams[stream]
        host, card = (src, dst) if is_upload else (dst, src)
        assert self.on_card.holds(card, size)
        assert not self.on_card.holds(host, size)
        self.calls["uploads" if is_upload else "downloads"] += 1
        self.uploaded_bytes += size * is_upload
        self.downloaded_bytes += size * (not is_upload)
        is_pinned = self.pinned.holds(host, size)
        if is_upload and not is_pinned:
            src = ctypes.string_at(src, size)
        stream.enqueue(lambda: ctypes.memmove(dst, src, size))
        if not is_upload and not is_pinned:
            stream.catch_up()

    def malloc(self, size):
        if not self.has_room(size):
            raise CUDARuntimeError(2)
        memory = self.allocate(size)
        self._unpooled[memory.ptr] = memory
        return memory.ptr

    def free(self, ptr):
        assert self._unpooled.pop(ptr).device == self.getDevice()

    def allocate(self, size):
        """Memory that goes once it is collected."""
        if not self.has_room(size):
            raise MemoryError(f"Out of memory allocating {size:,} bytes.")
        memory = self.on_card.allocate(size)
        memory.device = self.getDevice()
        return memory

    def held_bytes(self):
        """What no other process can have."""
        return self.on_card.used_bytes() + sum(pool.free_bytes() for pool in self.pools)

    def has_room(self, size):
        return self.held_bytes() + size <= self.free_bytes


class MemoryPool:
    """As CuPy's, it holds on to a freed block. It still makes each new one afresh, to poison it."""

    def __init__(self, runtime):
        self._runtime, self._limit, self._blocks, self._spare = runtime, 0, Heap(), []
        runtime.pools.append(self)

    def set_limit(self, size=None, fraction=None):
        self._limit = size

    def malloc(self, size):
        if size in self._spare:
            self._spare.remove(size)
        limit = self._limit or math.inf
        if self.total_bytes() + size > limit or not self._runtime.has_room(size):
            self.free_all_blocks()
        if self.total_bytes() + size > limit:
            raise MemoryError(f"Out of memory allocating {size:,} bytes, over the limit.")
        memory = self._blocks.add(self._runtime.allocate(size))
        weakref.finalize(memory, self._spare.append, size)
        return memory

    def free_bytes(self):
        return sum(self._spare)

    def total_bytes(self):
        return self._blocks.used_bytes() + self.free_bytes()

    def free_all_blocks(self):
        self._spare.clear()


class Device:
    def __init__(self, runtime, device):
        self._runtime, self.id = runtime, device

    def __enter__(self):
        self._before = self._runtime.getDevice()
        self._runtime.setDevice(self.id)

    def __exit__(self, *error):
        self._runtime.setDevice(self._before)
