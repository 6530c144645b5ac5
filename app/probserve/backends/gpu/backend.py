"""Sharing one card's memory and streams among the calls on host arrays."""

import functools
import threading
from dataclasses import replace

from probserve.backends.gpu.card import Card
from probserve.backends.gpu.evaluation import until_sure
from probserve.backends.gpu.installation import summary
from probserve.backends.gpu.kernels import Kernel
from probserve.backends.gpu.queue import Queue
from probserve.backends.gpu.transfers import Transfers
from probserve.backends.protocol import Call, Cancellation, GpuFailure, Outputs
from probserve.domains import refuse_out_of_bounds

_STREAMS = 2
_CHUNK_BYTES = 32 << 20
_SPARE_BYTES = 128 << 20  # that stay in the pool between calls
_CHUNKS_IN_THE_POOL = 8  # the streams' chunks, and as much again to spare, beside what is kept
_SHRINKINGS = (1, 4, 32)  # of the chunks, each time that memory runs out


class CudaBackend:
    """Runs one call on host arrays at a time, which bounds the card's and the pinned memory."""

    def __init__(self, card: Card) -> None:
        self.card = card
        self._held = card.pool_bytes // _CHUNKS_IN_THE_POOL
        self._moved = min(_CHUNK_BYTES, self._held)
        self._queues: list[Queue] = []
        self._lock = threading.Lock()

    def describe(self) -> dict[str, object]:
        card = self.card
        return {
            "name": card.name,
            "index": card.index,
            "architecture": card.architecture,
            "nvrtc": card.compiler.toolchain.version,
            "pool_bytes": card.pool_bytes,
        }

    def run(self, call: Call, cancellation: Cancellation) -> Outputs:
        refuse_out_of_bounds(call.bounds, call.arrays, call.kept)
        for shrinking in _SHRINKINGS:
            # If they do not all fit, each chunk would push out what the next one needs.
            if shrinking > 1 or 2 * sum(a.nbytes for a in call.kept) > self.card.kept.capacity:
                call = replace(call, kept=())
            limits = (max(1, each // shrinking) for each in (self._moved, self._held))
            run = Transfers(call, cancellation, *limits)
            try:
                return until_sure(self.card, call, functools.partial(self._resume, run))
            except MemoryError as error:
                cause = summary(error)
            with self._lock:
                self.card.kept.clear()
        raise GpuFailure(f"the card is out of memory ({cause})")

    def _resume(self, run: Transfers, kernel: Kernel) -> Outputs | None:
        card = self.card
        with self._lock, card.current():
            self._queues = self._queues or [self._new_queue() for _ in range(_STREAMS)]
            beside_kept = card.pool_bytes - card.kept.capacity
            room = beside_kept if run.call.kept else card.pool_bytes - card.kept.nbytes
            card.pool.set_limit(size=room)
            try:
                return run.resume(kernel, self._queues)
            finally:
                if card.pool.free_bytes() > min(_SPARE_BYTES, beside_kept):
                    card.pool.free_all_blocks()

    def _new_queue(self) -> Queue:
        stream = self.card.cupy.cuda.Stream(non_blocking=True)
        return Queue(self.card, stream, self.card.pool.malloc, self.card.pinned(self._moved))
