"""The SIMD kernels. Importing this fails where the extension was not built."""

import math

import numpy as np

from probserve import _native
from probserve.backends.protocol import Call, Cancellation, Outputs, struct_name
from probserve.errors import DeviceUnavailable, clipped
from probserve.tensors import Array, Dtype, Shape, cast, dtype_name

_CACHE_LINE = 64
_ALIGNED_FROM = 8 << 20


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
            value = (np.zeros if is_likelihood else _aligned)(call.value_shape, dtype)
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
    return np.zeros(shape, np.float64) if call.is_summed(position) else _aligned(shape, call.dtype)


def _aligned(shape: Shape, dtype: Dtype) -> Array:
    """Large results start on a cache line, which lets the kernels write them past the cache."""
    size = math.prod(shape) * dtype.itemsize
    if size < _ALIGNED_FROM:
        return np.empty(shape, dtype)
    room = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, room.data, -room.ctypes.data % _CACHE_LINE)
