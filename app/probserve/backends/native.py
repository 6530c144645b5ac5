"""The SIMD kernels. Importing this fails where the extension was not built."""

import math
from collections.abc import Callable
from functools import partial
from threading import get_ident, main_thread
from time import monotonic

import numpy as np

from probserve import _native
from probserve.backends.protocol import Batch, Call, Cancellation, Outputs, Program
from probserve.domains import refuse_out_of_bounds
from probserve.errors import DeviceUnavailable, InvalidInput, clipped
from probserve.tensors import FLOAT64, Array, Dtype, Shape, cast

_CACHE_LINE = 64
_ALIGNED_FROM = 8 << 20
_CACHE_BUFFERS = 3
_STAGING_BUFFERS = 3  # for the sample, the parameter and a spare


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

    def scratch_bytes(self, shape: Shape, dtype: Dtype, is_staged: bool, gradients: int) -> int:
        # See buffer_bytes in kernels/cpu/layout.cpp. A buffer that goes unused is never touched.
        vectors_a_tile = 8 if shape[-1] <= 1 << 14 else 1
        elements = min(math.prod(shape), self._threads * vectors_a_tile * shape[-1])
        staging = _STAGING_BUFFERS * (is_staged or dtype.itemsize == 2)
        return elements * max(dtype.itemsize, 4) * (_CACHE_BUFFERS + staging + gradients)

    def run(self, call: Call, cancellation: Cancellation) -> Outputs:
        launch: _Launch | None = call.prepared.get(self)
        if launch is None:
            launch = call.prepared[self] = _Launch(call, self._isa, self._threads)
        if call.groups:  # in place of the kernel, which never reads an empty group's entry
            refuse_out_of_bounds(call.bounds, call.arrays)
        value = launch.new_value() if launch.new_value else None
        gradients: list[Array | None] = [None] * len(call.inputs)
        for position, new_gradient in launch.new_gradients:
            gradients[position] = new_gradient()
        index = call.groups.index if call.groups else None
        counts = launch.kernel.run(
            [None, *call.inputs[1:]] if call.positions else call.inputs,
            call.weight,
            index,
            value,
            gradients,
            *_watch(cancellation),
        )
        if counts is None:
            del value, gradients  # the search needs memory of its own
            refuse_out_of_bounds(call.bounds, call.arrays)
            raise InvalidInput("An input was changed while it was being read.")
        if launch.rounds_sums:
            gradients = [None if g is None else cast(g, call.dtype, "gradient") for g in gradients]
        return Outputs(value, gradients, *counts)

    def run_program(self, program: Program, batch: Batch, cancellation: Cancellation) -> None:
        if (tape := program.prepared.get(self)) is None:
            sizes = program.parameter_count, program.sum_count, program.memory_size
            tape = _native.Tape(*sizes, program.arrays, program.stages, self._isa, self._threads)
            program.prepared[self] = tape
        kinds = "".join([each.dtype.kind for each in batch.inputs]).replace("b", "u")
        tape.run(kinds, *batch, *_watch(cancellation))


def _watch(cancellation: Cancellation) -> tuple[bytearray, float, bool]:
    heeds_signals = get_ident() == main_thread().ident  # only there does Python handle them
    return cancellation.flag, cancellation.deadline - monotonic(), heeds_signals


class _Launch:
    """The kernel and the output allocators that all the calls of one plan share."""

    def __init__(self, call: Call, isa: str, threads: int) -> None:
        is_likelihood, bounds = call.summed_to is not None, () if call.groups else call.bounds
        self.rounds_sums = call.weight is not None and call.output_dtype != FLOAT64
        self.new_value = (
            _allocator(call.value_shape, call.dtype, is_likelihood) if call.wants_value else None
        )
        self.new_gradients = [
            (position, _allocator(array.shape, call.dtype, call.is_summed(position)))
            for position, array in enumerate(call.inputs)
            if call.wants_gradient[position]
        ]
        formula, at = call.formula, call.positions
        of_density = call.is_log, call.check_support, is_likelihood, call.simplex_tolerance
        self.kernel = _native.Kernel(
            formula.loop,
            formula.struct,
            isa,
            (call.dtype.kind, call.dtype.itemsize),
            call.shape,
            formula.has_counts,
            formula.has_components,
            formula.is_heavy,
            call.groups.inputs if call.groups else (),
            [
                (b.position, *b.domain.ends(), b.domain.excludes_zero, b.domain.is_whole, b.floor)
                for b in bounds
            ],
            (*of_density, call.is_upper, call.is_inclusive, call.along),
            threads,
            *(
                (at.strides, at.start, (at.seed, at.first, at.draw_bits))
                if at
                else ((), 0, (0, 0, 0))
            ),
        )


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
