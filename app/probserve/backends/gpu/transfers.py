"""Running a call on host arrays: a chunk is copied in or out while the one before it computes."""

import contextlib
import functools
import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from probserve.backends.gpu.card import Card
from probserve.backends.gpu.card_cache import CardCache, holder_of
from probserve.backends.gpu.chunks import Box, Budget, Chunks
from probserve.backends.gpu.evaluation import CardCall, Slots, Sorting, enqueue
from probserve.backends.gpu.kernels import Kernel
from probserve.backends.gpu.launch import Counts
from probserve.backends.gpu.queue import CardArray, Queue
from probserve.backends.positions import Positions
from probserve.backends.protocol import Call, Cancellation, Outputs
from probserve.tensors import FLOAT64, Array


class _Flight(NamedTuple):
    """A chunk whose results are on their way to the host."""

    queue: Queue
    box: Box
    outputs: dict[int, Array]
    counts: Array | None


class Transfers:
    """One call's chunks. Their results are added in order, so a sum is always the same."""

    def __init__(
        self,
        call: Call,
        cancellation: Cancellation,
        budget: Budget,
        kept: Sequence[Array],
        on_card: CardCache,
        card: Card,
    ) -> None:
        self._call, self._cancellation, self._on_card = call, cancellation, on_card
        self._card = card
        # If they do not all fit, each chunk would push out what the next one needs.
        self.kept = kept if 2 * sum(array.nbytes for array in kept) <= on_card.capacity else ()
        self._slots = Slots(call)
        self._chunks = Chunks(call, self._slots, budget, self.kept)
        self._shared = set(filter(self._chunks.is_shared, self._slots.output_shapes))
        self._results = {
            slot: np.zeros(shape, np.longdouble)
            if slot in self._shared
            else np.empty(shape, call.output_dtype)
            for slot, shape in self._slots.output_shapes.items()
        }
        self._landed = self._outside = self._missing = 0

    @np.errstate(all="ignore")
    def resume(self, kernel: Kernel, queues: list[Queue]) -> Outputs | None:
        """Runs the remaining chunks. Returns None at one that needs the retrying kernel."""
        try:
            is_sure = all(map(self._land, self._flights(kernel, queues)))
            for queue in queues:  # a chunk may have followed the unsure one
                queue.wait()
        except BaseException:
            for queue in queues:
                with contextlib.suppress(Exception):  # the first failure is the one to tell
                    queue.wait()
            raise
        if not is_sure:
            return None
        for slot in self._shared:
            self._results[slot] = (
                self._results[slot].astype(FLOAT64).astype(self._call.output_dtype)
            )
        return self._slots.outputs(self._results, self._outside, self._missing)

    def _flights(self, kernel: Kernel, queues: list[Queue]) -> Iterator[_Flight]:
        """Sends chunks to keep every queue busy. Collect each one before asking for the next."""
        flights: deque[_Flight] = deque()
        boxes = itertools.islice(self._chunks, self._landed, None)
        for box, queue in zip(boxes, itertools.cycle(queues)):
            if len(flights) == len(queues):
                yield flights.popleft()
            if self._cancellation.must_stop():
                break
            flights.append(self._send(kernel, queue, box))
        yield from flights

    def _send(self, kernel: Kernel, queue: Queue, box: Box) -> _Flight:
        call, slots, part = self._call, self._slots, self._chunks.part
        index = sorting = None
        if call.groups:
            groups = np.ascontiguousarray(call.groups.index[box[0]])
            if slots.needs_sorting:
                sorting = self._sorting(queue, groups, call.groups.count)
            index = self._place(queue, groups)
        arrays = {slot: self._place(queue, a[part(slot, box)]) for slot, a in slots.sources.items()}
        for slot, result in self._results.items():
            dtype = FLOAT64 if slot in self._shared else result.dtype
            arrays[slot] = queue.empty(result[part(slot, box)].shape, dtype)

        shape = tuple(cut.stop - cut.start for cut in box)
        counts = queue.new_counts() if kernel.is_density else None
        enqueue(queue, kernel, call, slots, CardCall(shape, arrays, counts, index, sorting))
        outputs = {slot: queue.download(arrays[slot]) for slot in self._results}
        return _Flight(queue, box, outputs, queue.download(counts) if counts else None)

    def _land(self, flight: _Flight) -> bool:
        """Stores a chunk's results. Returns False, and stores none, if it needs the retry."""
        flight.queue.wait()
        counts = Counts() if flight.counts is None else Counts(*flight.counts.tolist())
        if counts.unsure:
            return False
        for slot, output in flight.outputs.items():
            result = self._results[slot][self._chunks.part(slot, flight.box)]
            if slot in self._shared:
                result += output
            else:
                result[...] = output
        self._landed += 1
        self._outside += counts.outside
        self._missing += counts.missing
        return True

    def _place(self, queue: Queue, array: Array | Positions) -> CardArray:
        if isinstance(array, Positions):
            return CardArray.at(array)
        holder = holder_of(array, self.kept)
        if holder is None:
            return queue.upload(array)
        copy = functools.partial(self._upload_to_keep, queue, holder)
        whole = self._on_card.get(holder, "copy", holder.nbytes, copy)
        address = whole.address + array.ctypes.data - holder.ctypes.data
        return CardArray(address, array.shape, array.strides, array.dtype, whole.owner)

    def _sorting(self, queue: Queue, groups: Array, count: int) -> Sorting:
        holder = holder_of(groups, self.kept)
        if holder is None:
            return Sorting.upload(queue.upload, groups, count)
        upload = functools.partial(self._upload_to_keep, queue)
        sort = functools.partial(Sorting.upload, upload, groups, count)
        nbytes = groups.nbytes + (count + 1) * groups.itemsize
        return self._on_card.get(holder, (groups.ctypes.data, groups.size, count), nbytes, sort)

    def _upload_to_keep(self, queue: Queue, array: Array) -> CardArray:
        copy = queue.upload(array, self._card.allocate_apart)
        queue.flush()  # so that every stream may read it
        return copy
