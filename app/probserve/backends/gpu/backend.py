"""The kernels on one card."""

import functools
import threading
from pathlib import Path

from probserve.backends.gpu.card import Card
from probserve.backends.gpu.card_cache import CardCache
from probserve.backends.gpu.chunks import Budget
from probserve.backends.gpu.compiler import Compiler, Functions
from probserve.backends.gpu.evaluation import until_sure
from probserve.backends.gpu.installation import summary
from probserve.backends.gpu.kernels import Kernel
from probserve.backends.gpu.queue import Queue
from probserve.backends.gpu.resident import Resident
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

    def __init__(self, card: Card, cache: Path | None) -> None:
        self.card = card
        self.compiler = Compiler(card.architecture, cache)
        self.functions = Functions(card, self.compiler)
        held = card.pool_bytes // _CHUNKS_IN_THE_POOL
        self._budget = Budget(min(_CHUNK_BYTES, held), held)
        self._queues: list[Queue] = []
        self._lock = threading.Lock()
        self._kept = CardCache(card.pool_bytes // 2)

    def describe(self) -> dict[str, object]:
        card = self.card
        return {
            "name": card.name,
            "index": card.index,
            "architecture": card.architecture,
            "nvrtc": self.compiler.toolchain.version,
            "pool_bytes": card.pool_bytes,
        }

    def run(self, call: Call, cancellation: Cancellation) -> Outputs:
        refuse_out_of_bounds(call.bounds, call.arrays, call.kept)
        for shrinking in _SHRINKINGS:
            kept = call.kept if shrinking == 1 else ()
            budget = Budget(*(max(1, each // shrinking) for each in self._budget))
            run = Transfers(call, cancellation, budget, kept, self._kept, self.card)
            try:
                return until_sure(self.functions, call, functools.partial(self._resume, run))
            except MemoryError as error:
                cause = summary(error)
            with self._lock:
                self._kept.clear()
        raise GpuFailure(f"the card is out of memory ({cause})")

    def run_in_place(self, call: Call) -> Outputs:
        """For a caller's CuPy arrays, which may not yet be in the call's dtype."""
        with self.card.current():
            return Resident(self.functions).run(call)

    def _resume(self, run: Transfers, kernel: Kernel) -> Outputs | None:
        with self._lock, self.card.current():
            self._queues = self._queues or [self._new_queue() for _ in range(_STREAMS)]
            beside_kept = self.card.pool_bytes - self._kept.capacity
            room = beside_kept if run.kept else self.card.pool_bytes - self._kept.nbytes
            with self.card.pooling(room, min(_SPARE_BYTES, beside_kept)):
                return run.resume(kernel, self._queues)

    def _new_queue(self) -> Queue:
        staging = self.card.pinned(self._budget.moved)
        return Queue(self.functions, self.card.new_stream(), self.card.allocate, staging)
