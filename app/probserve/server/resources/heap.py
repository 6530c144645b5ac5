"""Making the C library give freed memory back, when it would count against the budget.

glibc keeps what is freed, which makes the next large request much quicker. But what one thread
freed is no use to another, nor many small holes to one large body.
"""

import ctypes
import math
import mmap
import os
from pathlib import Path
from time import monotonic

_SECONDS_BETWEEN_CHECKS = 0.02
_STATISTICS = Path("/proc/self/statm")


class Heap:
    def __init__(self) -> None:
        self._trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
        self._next_check = math.inf
        if self._trim and _STATISTICS.exists():
            self._statistics = os.open(_STATISTICS, os.O_RDONLY)  # now, while descriptors are free
            self._idle, self._next_check = self._resident_bytes(), 0

    def trim_if_over(self, size: int) -> None:
        """Returns freed memory to the system if the process has grown by more than `size`."""
        if self._trim and monotonic() >= self._next_check:
            if self._resident_bytes() - self._idle > size:
                self._trim(0)
            self._next_check = monotonic() + _SECONDS_BETWEEN_CHECKS

    def _resident_bytes(self) -> int:
        return int(os.pread(self._statistics, 256, 0).split()[1]) * mmap.PAGESIZE
