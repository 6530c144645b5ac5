"""The SIMD kernels. Importing this fails where the extension was not built."""

import numpy as np

from probserve import _native
from probserve.backends.protocol import Call, Cancellation, Outputs, struct_name
from probserve.errors import DeviceUnavailable, clipped
from probserve.tensors import Array, cast, dtype_name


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
        is_likelihood, dtype = call.summed_to is not None, call.output_dtype
        value = None
        if call.wants_value:
            value = (np.zeros if is_likelihood else np.empty)(call.value_shape, dtype)
        gradients = [
            _room_for_gradient(call, position) if is_wanted else None
            for position, is_wanted in enumerate(call.wants_gradient)
        ]
        outside_support, missing = _native.run(
            struct_name(call.kernel),
            dtype_name(call.dtype),
            call.shape,
            call.has_components,
            call.has_counts,
            call.inputs,
            call.weight,
            call.groups.index if call.groups else None,
            call.groups.inputs if call.groups else (),
            value,
            gradients,
            call.is_log,
            call.check_support,
            is_likelihood,
            call.simplex_tolerance,
            self._isa,
            self._threads,
            cancellation.flag,
        )
        rounded = [None if g is None else cast(g, dtype, "gradient") for g in gradients]
        return Outputs(value, rounded, outside_support, missing)


def _room_for_gradient(call: Call, position: int) -> Array:
    shape = call.inputs[position].shape
    return np.zeros(shape, np.float64) if call.is_summed(position) else np.empty(shape, call.dtype)
