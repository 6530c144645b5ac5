"""The kernels on one card."""

from pathlib import Path

from probserve.backends.gpu.card import Card
from probserve.backends.gpu.compiler import Compiler, Functions
from probserve.backends.gpu.kernels import Kernel
from probserve.backends.gpu.resident import Resident
from probserve.backends.gpu.transfers import Transfers
from probserve.backends.protocol import Call, Cancellation, Outputs
from probserve.domains import refuse_out_of_bounds


class CudaBackend:
    def __init__(self, card: Card, cache: Path | None) -> None:
        self.card = card
        self.compiler = Compiler(card.architecture, cache)
        self._functions = Functions(card, self.compiler)
        self._transfers = Transfers(card, self._functions)

    def describe(self) -> dict[str, object]:
        card = self.card
        return {
            "name": card.name,
            "index": card.index,
            "architecture": card.architecture,
            "nvrtc": self.compiler.toolchain.version,
            "pool_bytes": card.pool_bytes,
        }

    def prepare(self, kernel: Kernel) -> None:
        """Compiles the kernel, without holding up other calls."""
        self._functions.prepare(kernel)

    def run(self, call: Call, cancellation: Cancellation) -> Outputs:
        refuse_out_of_bounds(call.bounds, call.arrays, call.kept)
        return self._transfers.run(call, cancellation)

    def run_in_place(self, call: Call) -> Outputs:
        """For a caller's CuPy arrays, which may not yet be in the call's dtype."""
        with self.card.current():
            return self.resident().run(call)

    def resident(self) -> Resident:
        return Resident(self.card, self._functions)
