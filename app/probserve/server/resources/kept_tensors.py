"""Kept tensors: a cache by content, in the part of the memory budget that requests leave free."""

import hashlib
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable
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


def _size_of(array: Array) -> int:
    return array.nbytes + _BOOKKEEPING_BYTES


class KeptTensors:
    """Evicts the least recently used tensor, but never one in use, which would free nothing."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._arrays: OrderedDict[_Key, Array] = OrderedDict()  # the least recently used first
        self._borrowers: Counter[_Key] = Counter()
        self._lock = threading.RLock()
        self.size = 0

    def add(self, key: _Key, array: Array) -> None:
        with self._lock:
            if key not in self._arrays and self.shrink_to(self._capacity - _size_of(array)):
                self._arrays[key] = array
                self.size += _size_of(array)

    def lend(self, key: _Key) -> Array | None:
        with self._lock:
            if key in self._arrays:
                self._borrowers[key] += 1
            return self._arrays.get(key)

    def take_back(self, key: _Key) -> None:
        with self._lock:
            self._borrowers[key] -= 1
            if not self._borrowers[key]:
                del self._borrowers[key]
            self._arrays.move_to_end(key)

    def shrink_to(self, size: int) -> bool:
        """Evicts tensors down to `size`. Returns False, and evicts none, if that is impossible."""
        if self.size <= size:
            return True
        with self._lock:
            if sum(_size_of(self._arrays[key]) for key in self._borrowers) > size:
                return False
            while self.size > size:
                idle = next(key for key in self._arrays if key not in self._borrowers)
                self.size -= _size_of(self._arrays.pop(idle))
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
            total += _size_of(job.arrays[name])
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
            self.borrowed_bytes += _size_of(array)
        return array


def _content_id(array: Array) -> str:
    digest = hashlib.sha256(f"{array.dtype.str} {list(array.shape)}\n".encode())
    digest.update(array.ravel().view(np.uint8).data)
    return digest.hexdigest()
