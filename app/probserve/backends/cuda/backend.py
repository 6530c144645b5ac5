"""The kernels on one card."""

from collections.abc import Callable
from pathlib import Path

from probserve.backends.cuda.card import Card
from probserve.backends.cuda.compiler import Compiler, Functions
from probserve.backends.cuda.kernels import SUM, Kernel, kernel_of
from probserve.backends.cuda.resident import Resident
from probserve.backends.cuda.transfers import Transfers
from probserve.backends.protocol import Call, Cancellation, Outputs


class CudaBackend:
    def __init__(self, card: Card, cache: Path | None) -> None:
        self.card = card
        self._compiler = Compiler(card.cupy, card.architecture, cache)
        self._functions = Functions(card, self._compiler)
        self.transfers = Transfers(card, self._functions)

    def describe(self) -> dict[str, object]:
        card = self.card
        return {
            "name": card.name,
            "index": card.index,
            "architecture": card.architecture,
            "nvrtc": self._compiler.version,
            "pool_bytes": card.pool_bytes,
        }

    def prepare(self, kernel: Kernel) -> None:
        """Compiles it, and the sum kernel that may follow it, without holding up other calls."""
        for each in (kernel, SUM) if kernel.with_gradients else (kernel,):
            self._functions[each]

    def run(self, call: Call, cancellation: Cancellation) -> Outputs:
        return self._until_sure(call, lambda each: self.transfers.run(each, call, cancellation))

    def resident(self) -> Resident:
        return Resident(self.card, self._functions)

    def run_resident(self, resident: Resident, call: Call) -> Outputs:
        return self._until_sure(call, lambda each: resident.run(each, call))

    def _until_sure(self, call: Call, run: Callable[[Kernel], Outputs | None]) -> Outputs:
        for kernel in kernel_of(call).variants:
            self.prepare(kernel)
            if outputs := run(kernel):
                return outputs
        raise AssertionError("the last variant is never unsure")
