"""What stays on the card between calls, for as long as the host array that it came from lives."""

import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from probserve.tensors import Array

Item = TypeVar("Item")


def holder_of(view: Array, kept: Sequence[Array]) -> Array | None:
    """The kept array whose memory `view` shows, if any."""
    for array in kept:
        offset = view.ctypes.data - array.ctypes.data
        if 0 <= offset < array.nbytes and view.dtype == array.dtype and array.flags.c_contiguous:
            return array
    return None


class CardCache:
    """An LRU cache for one thread. Any thread's garbage collection may remove an entry."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._entries: OrderedDict[Hashable, tuple[Any, int, object]] = OrderedDict()

    @property
    def nbytes(self) -> int:
        return sum(nbytes for _, nbytes, _ in list(self._entries.values()))

    def get(self, holder: Array, purpose: Hashable, nbytes: int, make: Callable[[], Item]) -> Item:
        """`make` gives an item of `nbytes`. It is called once there is room."""
        key = (id(holder), purpose)
        entry = self._entries.pop(key, None)
        if entry is None:
            for oldest in list(self._entries):
                if self.nbytes + nbytes <= self.capacity:
                    break
                self._entries.pop(oldest, None)
            entry = make(), nbytes, weakref.ref(holder, lambda _: self._entries.pop(key, None))
        self._entries[key] = entry
        item: Item = entry[0]
        return item

    def clear(self) -> None:
        self._entries.clear()
