"""Kept tensors: a cache by content, in the part of the memory budget that requests leave free."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from probserve.errors import UnknownRef
from probserve.tensors import Array, Dtype, cast

_BOOKKEEPING_BYTES = 1024  # so that tiny tensors are bounded too


class _Key(NamedTuple):
    caller: int
    id: str
    converted_to: Dtype | None = None


@dataclass(slots=True)
class _Entry:
    array: Array
    borrowers: int = 0

    @property
    def size(self) -> int:
        return self.array.nbytes + _BOOKKEEPING_BYTES


class KeptTensors:
    """The least recently used go first. One that is in use stays, for dropping it frees nothing."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._idle: OrderedDict[_Key, _Entry] = OrderedDict()
        self._lent: dict[_Key, _Entry] = {}
        self._lock = threading.RLock()
        self.size = 0

    def shrink_to(self, size: int) -> bool:
        """Drops nothing, unless that is enough."""
        if self.size <= size:
            return True
        with self._lock:
            if sum(entry.size for entry in self._lent.values()) > size:
                return False
            while self.size > size:
                self.size -= self._idle.popitem(last=False)[1].size
        return True

    def lend(self, key: _Key, if_absent: Array | None = None) -> Array | None:
        with self._lock:
            entry = self._lent.get(key) or self._idle.pop(key, None)
            if entry is None:
                if if_absent is None:
                    return None
                entry = _Entry(if_absent)
                self.size += entry.size
            entry.borrowers += 1
            self._lent[key] = entry
            return entry.array

    def take_back(self, keys: Iterable[_Key]) -> None:
        with self._lock:
            for key in keys:
                entry = self._lent[key]
                entry.borrowers -= 1
                if not entry.borrowers:
                    self._idle[key] = self._lent.pop(key)
            self.shrink_to(self._capacity)


class Loans:
    """The kept tensors that one request uses. It sees only those of its own caller."""

    def __init__(self, kept: KeptTensors, caller: int) -> None:
        self._kept = kept
        self._caller = caller
        self._keys: list[_Key] = []
        self.ids: dict[str, str] = {}  # by input name
        self.size = 0

    def borrow(self, field: str, ref: str) -> Array:
        array = self._lend(_Key(self._caller, ref))
        if array is None:
            raise UnknownRef(
                f"No tensor is kept under the ref of {field}. Send it with keep again.", field=field
            )
        self.ids[field] = ref
        return array

    def keep(self, field: str, array: Array) -> Array:
        """The kept copy of an input that came with the request."""
        content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        digest = hashlib.sha256(f"{array.dtype.str} {list(array.shape)}\n".encode())
        digest.update(content.data)
        self.ids[field] = digest.hexdigest()
        return self._lend_or_add(_Key(self._caller, self.ids[field]), array, array.dtype, field)

    def converted(self, field: str, array: Array, dtype: Dtype) -> Array:
        """A kept input in another dtype. That is kept too, so it is converted only once."""
        if array.dtype == dtype:
            return array
        return self._lend_or_add(_Key(self._caller, self.ids[field], dtype), array, dtype, field)

    def end(self) -> None:
        if self._keys:
            self._kept.take_back(self._keys)
            self._keys = []

    def _lend_or_add(self, key: _Key, source: Array, dtype: Dtype, field: str) -> Array:
        array = self._lend(key)
        if array is None:
            fresh = source.copy() if source.dtype == dtype else cast(source, dtype, field)
            fresh.flags.writeable = False
            array = self._lend(key, fresh)
        assert array is not None
        return array

    def _lend(self, key: _Key, if_absent: Array | None = None) -> Array | None:
        array = self._kept.lend(key, if_absent)
        if array is not None:
            self._keys.append(key)
            self.size += array.nbytes + _BOOKKEEPING_BYTES
        return array
