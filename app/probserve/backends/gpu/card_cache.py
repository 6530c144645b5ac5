"""What stays on the card between calls, for as long as the host array that it came from lives."""

import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol, TypeVar

from probserve.tensors import Array


class _Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Item = TypeVar("Item", bound=_Sized)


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
        self._entries: OrderedDict[Hashable, tuple[Any, object]] = OrderedDict()

    @property
    def nbytes(self) -> int:
        return sum(item.nbytes for item, _ in list(self._entries.values()))

    def get(self, holder: Array, purpose: Hashable, make: Callable[[], Item]) -> Item:
        key = (id(holder), purpose)
        entry = self._entries.pop(key, None)
        if entry is None:
            entry = make(), weakref.ref(holder, lambda _: self._entries.pop(key, None))
            for oldest in list(self._entries):
                if self.nbytes + entry[0].nbytes <= self.capacity:
                    break
                self._entries.pop(oldest, None)
        self._entries[key] = entry
        item: Item = entry[0]
        return item

    def clear(self) -> None:
        self._entries.clear()
