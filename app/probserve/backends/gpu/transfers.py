"""Running a call on host arrays: a chunk is copied in or out while the one before it computes."""

import contextlib
import itertools
import math
from collections import deque
from collections.abc import Iterator
from types import EllipsisType
from typing import NamedTuple

import numpy as np

from probserve.backends.gpu.evaluation import Slots, enqueue
from probserve.backends.gpu.kernels import Kernel
from probserve.backends.gpu.launch import Counts
from probserve.backends.gpu.queue import Queue
from probserve.backends.protocol import Call, Cancellation, Outputs
from probserve.tensors import FLOAT64, Array, Shape

_Box = tuple[slice, ...]

_EVALUATIONS_A_BYTE_OF_PARTIAL_SUMS = 2


class _Flight(NamedTuple):
    """A chunk whose results are on their way to the host."""

    queue: Queue
    box: _Box
    outputs: dict[int, Array]
    counts: Array


class Transfers:
    """One call's chunks. Their results are added in order, so a sum is always the same."""

    def __init__(self, call: Call, cancellation: Cancellation, moved: int, held: int) -> None:
        """A chunk moves at most `moved` bytes, and with its terms and partial sums holds `held`."""
        self.call, self._cancellation = call, cancellation
        self._slots = slots = Slots(call)
        self._chunk = _chunk_shape(slots, moved, held)
        cut = [axis for axis, size in enumerate(call.shape) if self._chunk[axis] < size]
        # The outputs in which several chunks add to the same elements.
        self._shared = {s for s in slots.output_shapes if any(slots.spans(s, a) for a in cut)}
        self._results = {
            slot: np.zeros(shape, np.longdouble)
            if slot in self._shared
            else np.empty(shape, call.output_dtype)
            for slot, shape in slots.output_shapes.items()
        }
        self._landed = self._outside = self._missing = 0

    @np.errstate(all="ignore")
    def resume(self, kernel: Kernel, queues: list[Queue]) -> Outputs | None:
        """Runs the remaining chunks. Returns None at one that needs the retrying kernel."""
        with contextlib.ExitStack() as running:  # a chunk may follow one that is unsure, or fails
            flights = self._flights(kernel, list(map(running.enter_context, queues)))
            if not all(map(self._land, flights)):
                return None
        for slot in self._shared:
            self._results[slot] = self._results[slot].astype(FLOAT64).astype(self.call.output_dtype)
        return self._slots.outputs(self._results, self._outside, self._missing)

    def _flights(self, kernel: Kernel, queues: list[Queue]) -> Iterator[_Flight]:
        """Sends chunks to keep every queue busy. Collect each one before asking for the next."""
        axes = [
            [slice(start, min(start + step, size)) for start in range(0, size, step)]
            for size, step in zip(self.call.shape, self._chunk, strict=True)
        ]
        flights: deque[_Flight] = deque()
        boxes = itertools.islice(itertools.product(*axes), self._landed, None)
        for box, queue in zip(boxes, itertools.cycle(queues)):
            if len(flights) == len(queues):
                yield flights.popleft()
            if self._cancellation.must_stop():
                break
            flights.append(self._send(kernel, queue, box))
        yield from flights

    def _send(self, kernel: Kernel, queue: Queue, box: _Box) -> _Flight:
        sources = {slot: a[self._part(slot, box)] for slot, a in self._slots.sources.items()}
        outputs = {}
        for slot, result in self._results.items():
            dtype = FLOAT64 if slot in self._shared else result.dtype
            outputs[slot] = queue.empty(result[self._part(slot, box)].shape, dtype)
        shape = tuple(cut.stop - cut.start for cut in box)
        enqueue(queue, kernel, self._slots, shape, sources, outputs)
        copies = {slot: queue.download(output) for slot, output in outputs.items()}
        return _Flight(queue, box, copies, queue.download_counts())

    def _land(self, flight: _Flight) -> bool:
        """Stores a chunk's results. Returns False, and stores none, if it needs the retry."""
        flight.queue.wait()
        counts = Counts(*flight.counts.tolist())
        if counts.unsure:
            return False
        for slot, output in flight.outputs.items():
            result = self._results[slot][self._part(slot, flight.box)]
            if slot in self._shared:
                result += output
            else:
                result[...] = output
        self._landed += 1
        self._outside += counts.outside
        self._missing += counts.missing
        return True

    def _part(self, slot: int, box: _Box) -> tuple[slice | EllipsisType, ...]:
        """The index of what a chunk needs of an array. The ellipsis keeps rank 0 an array."""
        cuts = (slice(None) if self._slots.spans(slot, a) else cut for a, cut in enumerate(box))
        return (*cuts, ...)


def _chunk_shape(slots: Slots, most_moved: int, most_held: int) -> Shape:
    """Halves whichever axis helps most, until a chunk fits. No vector is cut."""

    def load(shape: Shape) -> float:
        moved = slots.moved_bytes(shape)
        held = moved + math.prod(shape) // _EVALUATIONS_A_BYTE_OF_PARTIAL_SUMS
        held += FLOAT64.itemsize * sum(map(math.prod, slots.terms_shapes(shape).values()))
        return max(moved / most_moved, held / most_held)

    shape = slots.call.shape
    axes = range(len(shape) - slots.call.formula.has_components)
    while load(shape) > 1:
        halves = [(*shape[:axis], -(-shape[axis] // 2), *shape[axis + 1 :]) for axis in axes]
        smaller = min(halves, key=load, default=shape)
        if load(smaller) > load(shape) * 7 / 8:  # what is left cannot be cut
            break
        shape = smaller
    return shape
