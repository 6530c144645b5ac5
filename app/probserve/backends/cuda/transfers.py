"""Running a call on host arrays: a chunk is copied in or out while the one before it computes."""

import contextlib
import itertools
import threading
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from probserve.backends.cuda.card import Card
from probserve.backends.cuda.chunks import Box, Chunks
from probserve.backends.cuda.compiler import Functions
from probserve.backends.cuda.evaluation import Batch, Slots, Sorting, enqueue
from probserve.backends.cuda.installation import GpuFailure, summary
from probserve.backends.cuda.kept import Item, KeptOnCard, holder_of
from probserve.backends.cuda.kernels import Kernel
from probserve.backends.cuda.launch import Counts
from probserve.backends.cuda.queue import CardArray, Queue
from probserve.backends.protocol import FLOAT64, Call, Cancellation, Outputs
from probserve.tensors import Array

_STREAMS = 2
_CHUNK_BYTES = 32 << 20
_CHUNKS_IN_THE_POOL = 8  # the streams' chunks, and as much again to spare, beside what is kept
_SHRINKINGS = (1, 4, 32)  # of the chunks, each time that memory runs out


class Transfers:
    """One call at a time, which bounds the memory on the card and the pinned memory too."""

    def __init__(self, card: Card, functions: Functions) -> None:
        self._card = card
        self._functions = functions
        self._chunk_bytes = min(_CHUNK_BYTES, card.pool_bytes // _CHUNKS_IN_THE_POOL)
        self._queues: list[Queue] = []
        self._lock = threading.Lock()
        self.kept = KeptOnCard(card.pool_bytes // 2)

    def run(self, kernel: Kernel, call: Call, cancellation: Cancellation) -> Outputs | None:
        """None if the kernel is unsure of an element."""
        with self._lock, self._card.current():
            self._queues = self._queues or [self._new_queue() for _ in range(_STREAMS)]
            for shrinking in _SHRINKINGS:
                kept = call.kept if shrinking == 1 else ()
                run = _Run(kernel, call, self._chunk_bytes // shrinking, kept, self.kept)
                try:
                    return run.through(self._queues, cancellation)
                except MemoryError as error:
                    cause = summary(error)
                self.kept.clear()
        raise GpuFailure(f"the card is out of memory ({cause})")

    def _new_queue(self) -> Queue:
        card = self._card
        staging = card.pinned(self._chunk_bytes)
        return Queue(
            card.new_stream(), card.allocate, self._functions, card.multiprocessors, staging
        )


class _Flight(NamedTuple):
    """A chunk whose results are on their way to the host."""

    queue: Queue
    box: Box
    outputs: dict[int, Array]
    counts: Array | None


class _Run:
    def __init__(
        self, kernel: Kernel, call: Call, budget: int, kept: Sequence[Array], on_card: KeptOnCard
    ) -> None:
        self._kernel, self._call, self._on_card = kernel, call, on_card
        # If they do not all fit, each chunk would push out what the next one needs.
        self._kept = kept if 2 * sum(array.nbytes for array in kept) <= on_card.capacity else ()
        self._slots = Slots(call)
        self._chunks = Chunks(call, self._slots, budget)
        self._shared = set(filter(self._chunks.is_shared, self._slots.output_shapes))
        self._results = {
            slot: np.zeros(shape, np.longdouble)
            if slot in self._shared
            else np.empty(shape, call.output_dtype)
            for slot, shape in self._slots.output_shapes.items()
        }
        self._counts = Counts()

    @np.errstate(all="ignore")
    def through(self, queues: list[Queue], cancellation: Cancellation) -> Outputs | None:
        flights: deque[_Flight] = deque()
        try:
            for box, queue in zip(self._chunks, itertools.cycle(queues)):
                if len(flights) == len(queues):
                    self._land(flights.popleft())
                if cancellation.is_cancelled or self._counts.unsure:
                    break
                flights.append(self._send(queue, box))
            while flights:
                self._land(flights.popleft())
        except BaseException:
            for queue in queues:
                with contextlib.suppress(Exception):  # the first failure is the one to tell
                    queue.wait()
            raise
        if self._counts.unsure:
            return None
        for slot in self._shared:
            self._results[slot] = (
                self._results[slot].astype(FLOAT64).astype(self._call.output_dtype)
            )
        return self._slots.outputs(self._results, self._counts.outside, self._counts.missing)

    def _send(self, queue: Queue, box: Box) -> _Flight:
        call, slots, part = self._call, self._slots, self._chunks.part
        index = sorting = None
        sources = {slot: array[part(slot, box)] for slot, array in slots.sources.items()}
        if call.groups:
            count, part_of_index = (
                call.groups.count,
                np.ascontiguousarray(call.groups.index[box[0]]),
            )
            if slots.needs_sorting:
                sorting = self._once(
                    queue,
                    part_of_index,
                    (part_of_index.ctypes.data, part_of_index.size, count),
                    lambda _: Sorting.upload(queue, part_of_index, count),
                )
            index = self._place(queue, part_of_index)
        arrays = {slot: self._place(queue, source) for slot, source in sources.items()}
        for slot, result in self._results.items():
            dtype = FLOAT64 if slot in self._shared else result.dtype
            arrays[slot] = queue.empty(result[part(slot, box)].shape, dtype)

        shape = tuple(cut.stop - cut.start for cut in box)
        counts = enqueue(queue, self._kernel, call, slots, Batch(shape, arrays, index, sorting))
        outputs = {slot: queue.download(arrays[slot]) for slot in self._results}
        return _Flight(queue, box, outputs, queue.download(counts) if counts else None)

    def _land(self, flight: _Flight) -> None:
        flight.queue.wait()
        for slot, output in flight.outputs.items():
            result = self._results[slot][self._chunks.part(slot, flight.box)]
            if slot in self._shared:
                result += output
            else:
                result[...] = output
        if flight.counts is not None:
            self._counts = Counts(*(flight.counts + self._counts).tolist())

    def _place(self, queue: Queue, array: Array) -> CardArray:
        holder = holder_of(array, self._kept)
        if holder is None:
            return queue.upload(array)
        whole = self._once(queue, holder, "copy", queue.upload)
        address = whole.address + array.ctypes.data - holder.ctypes.data
        return CardArray(address, array.shape, array.strides, array.dtype, whole.owner)

    def _once(
        self, queue: Queue, array: Array, purpose: Hashable, make: Callable[[Array], Item]
    ) -> Item:
        """`make(array)`, remembered if the array is kept."""
        holder = holder_of(array, self._kept)
        if holder is None:
            return make(array)

        def for_every_stream() -> Item:
            item = make(array)
            queue.flush()
            return item

        return self._on_card.get(holder, purpose, for_every_stream)
