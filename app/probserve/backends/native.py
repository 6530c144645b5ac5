"""The SIMD kernels. Importing this fails where the extension was not built."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from probserve import _native
from probserve.backends.protocol import (
    FLOAT64,
    Bounds,
    Call,
    Cancellation,
    Outputs,
    PreparedCall,
    struct_name,
)
from probserve.errors import DeviceUnavailable, clipped
from probserve.tensors import Array, Dtype, Shape, cast, dtype_name

_CACHE_LINE = 64
_ALIGNED_FROM = 8 << 20
_NEVER = Cancellation().flag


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
        index = call.groups.index if call.groups else None
        launch = _Launch(call, (), self._isa, self._threads)
        outputs = launch.run(call.inputs, call.weight, index, cancellation.flag)
        assert outputs is not None  # there were no bounds to break
        return outputs

    def prepare(self, call: Call, bounds: Sequence[Bounds]) -> PreparedCall:
        return _Launch(call, bounds, self._isa, self._threads).run


class _Launch:
    """All of a call but its arrays."""

    def __init__(self, call: Call, bounds: Sequence[Bounds], isa: str, threads: int) -> None:
        is_likelihood = call.summed_to is not None
        self._dtype = call.output_dtype
        self._new_value = (
            _allocator(call.value_shape, call.dtype, is_likelihood) if call.wants_value else None
        )
        self._new_gradients = [
            _allocator(array.shape, call.dtype, call.is_summed(position)) if is_wanted else None
            for position, (array, is_wanted) in enumerate(
                zip(call.inputs, call.wants_gradient, strict=True)
            )
        ]
        self._kernel = _native.Kernel(
            struct_name(call.kernel),
            dtype_name(call.dtype),
            call.shape,
            call.has_components,
            call.has_counts,
            call.groups.inputs if call.groups else (),
            bounds,
            call.is_log,
            call.check_support,
            is_likelihood,
            call.simplex_tolerance,
            isa,
            threads,
        )

    def run(
        self,
        inputs: list[Array],
        weight: Array | None,
        groups: Array | None = None,
        cancelled: bytearray = _NEVER,
    ) -> Outputs | None:
        value = self._new_value() if self._new_value else None
        gradients = [new() if new else None for new in self._new_gradients]
        counts = self._kernel.run(inputs, weight, groups, value, gradients, cancelled)
        if counts is None:
            return None
        if weight is not None:
            gradients = [None if g is None else cast(g, self._dtype, "gradient") for g in gradients]
        return Outputs(value, gradients, *counts)


def _allocator(shape: Shape, dtype: Dtype, is_sum: bool) -> Callable[[], Array]:
    if is_sum:
        return partial(np.zeros, shape, FLOAT64)
    size = math.prod(shape) * dtype.itemsize
    if size < _ALIGNED_FROM:
        return partial(np.empty, shape, dtype)
    return partial(_aligned, shape, dtype, size)


def _aligned(shape: Shape, dtype: Dtype, size: int) -> Array:
    """Large results start on a cache line, which lets the kernels write them past the cache."""
    room = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, room.data, -room.ctypes.data % _CACHE_LINE)
