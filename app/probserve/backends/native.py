"""The SIMD kernels. Importing this fails where the extension was not built."""

import math

import numpy as np

from probserve import _native
from probserve.backends.protocol import Call, Cancellation, Outputs
from probserve.errors import DeviceUnavailable, clipped
from probserve.tensors import Array, cast


class NativeBackend:
    def __init__(self, threads: int, isa: str = "auto") -> None:
        usable = _native.instruction_sets()
        if isa not in ("auto", *usable):
            raise DeviceUnavailable(
                f"This processor does not run the instruction set '{clipped(isa)}'. "
                f"Set PROBSERVE_ISA to one of: auto, {', '.join(usable)}."
            )
        self._isa = usable[0] if isa == "auto" else isa
        self._threads = threads

    def describe(self) -> dict[str, object]:
        return {"backend": "native", "isa": self._isa, "threads": self._threads}

    def run(self, call: Call, cancellation: Cancellation) -> Outputs:
        value = np.empty(call.value_shape, call.dtype) if call.wants_value else None
        gradients = [
            _room_for_gradient(array, call) if is_wanted else None
            for array, is_wanted in zip(call.inputs, call.wants_gradient, strict=True)
        ]
        outside_support = _native.run(
            call.kernel.title().replace("_", ""),
            call.dtype.name,
            call.shape,
            call.has_components,
            call.inputs,
            call.weight,
            value,
            gradients,
            call.is_log,
            call.check_support,
            call.simplex_tolerance,
            self._isa,
            self._threads,
            cancellation.flag,
        )
        rounded = [None if g is None else cast(g, call.dtype, "gradient") for g in gradients]
        return Outputs(value, rounded, outside_support)


def _room_for_gradient(array: Array, call: Call) -> Array:
    is_sum = array.size < math.prod(call.shape)
    return np.zeros(array.shape, np.float64) if is_sum else np.empty(array.shape, call.dtype)
