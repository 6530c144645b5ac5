"""Kept tensors: a cache by content, in the part of the memory budget that requests leave free."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from probserve.engine.plan import Job
from probserve.errors import InvalidInput, UnknownRef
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
    """Evicts the least recently used tensor, but never one in use, which would free nothing."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._idle: OrderedDict[_Key, _Entry] = OrderedDict()
        self._lent: dict[_Key, _Entry] = {}
        self._lock = threading.RLock()
        self.size = 0

    def add(self, key: _Key, array: Array) -> None:
        entry = _Entry(array)
        with self._lock:
            is_new = key not in self._idle and key not in self._lent
            if is_new and self.shrink_to(self._capacity - entry.size):
                self._idle[key] = entry
                self.size += entry.size

    def lend(self, key: _Key) -> Array | None:
        with self._lock:
            entry = self._lent.get(key) or self._idle.pop(key, None)
            if entry is None:
                return None
            entry.borrowers += 1
            self._lent[key] = entry
            return entry.array

    def take_back(self, key: _Key) -> None:
        with self._lock:
            entry = self._lent[key]
            entry.borrowers -= 1
            if not entry.borrowers:
                self._idle[key] = self._lent.pop(key)

    def shrink_to(self, size: int) -> bool:
        """Evicts tensors down to `size`. Returns False, and evicts none, if that is impossible."""
        if self.size <= size:
            return True
        with self._lock:
            if sum(entry.size for entry in self._lent.values()) > size:
                return False
            while self.size > size:
                self.size -= self._idle.popitem(last=False)[1].size
        return True


class KeptInputs:
    """The inputs that one request reads from the cache or adds to it, for its own caller only."""

    def __init__(self, kept: KeptTensors, caller: int) -> None:
        self._kept = kept
        self._caller = caller
        self._ids: dict[str, str] = {}  # by input name
        self._borrowed: list[_Key] = []
        self._fresh: dict[_Key, Array] = {}  # in the request's own share, until it succeeds
        self.borrowed_bytes = 0

    def borrow(self, field: str, ref: object) -> Array:
        if not isinstance(ref, str):
            raise InvalidInput(f"The ref of {field} must be a string from refs.", field=field)
        array = self._borrow(_Key(self._caller, ref))
        if array is None:
            raise UnknownRef(
                f"No tensor is kept under the ref of {field}. Send it with keep again.", field=field
            )
        self._ids[field] = ref
        return array

    def bytes_to_keep(self, job: Job) -> int:
        total = 0
        for name in self._newly_kept(job):
            if name not in job.arrays:
                raise InvalidInput(f"keep names {name}, which was not sent.", field="keep")
            total += job.arrays[name].nbytes + _BOOKKEEPING_BYTES
        return total

    def use_kept_copies(self, job: Job) -> None:
        """Puts kept arrays in the job. Their conversions are kept too, to spare later requests."""
        if not (job.plan.options["keep"] or self._ids):
            return
        arrays = dict(job.arrays)
        for name in self._newly_kept(job):
            self._ids[name] = _content_id(arrays[name])
            arrays[name] = self._obtain(_Key(self._caller, self._ids[name]), arrays[name].copy)
        for name, ref in self._ids.items():
            dtype = job.plan.operation.tensors[name].dtype_in(job.plan.dtype)
            if arrays[name].dtype != dtype:
                convert = partial(cast, arrays[name], dtype, name)
                arrays[name] = self._obtain(_Key(self._caller, ref, dtype), convert)
        job.arrays, job.kept = arrays, [arrays[name] for name in self._ids]

    def refs(self, job: Job) -> dict[str, str]:
        return {name: self._ids[name] for name in job.plan.options["keep"]}

    def commit(self) -> None:
        while self._fresh:  # the last first, so that an original outlasts its conversions
            self._kept.add(*self._fresh.popitem())

    def end(self) -> None:
        self._fresh.clear()
        while self._borrowed:
            self._kept.take_back(self._borrowed.pop())

    def _newly_kept(self, job: Job) -> list[str]:
        """The inputs to keep, except those that came as refs."""
        return [name for name in job.plan.options["keep"] if name not in self._ids]

    def _obtain(self, key: _Key, make: Callable[[], Array]) -> Array:
        array = self._borrow(key)
        if array is None:
            array = self._fresh[key] = make()
            array.flags.writeable = False
        return array

    def _borrow(self, key: _Key) -> Array | None:
        array = self._kept.lend(key)
        if array is not None:
            self._borrowed.append(key)
            self.borrowed_bytes += array.nbytes + _BOOKKEEPING_BYTES
        return array


def _content_id(array: Array) -> str:
    digest = hashlib.sha256(f"{array.dtype.str} {list(array.shape)}\n".encode())
    digest.update(array.ravel().view(np.uint8).data)
    return digest.hexdigest()
