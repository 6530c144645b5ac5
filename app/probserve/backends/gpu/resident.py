"""Running on a caller's CuPy arrays where they lie, in the caller's stream."""

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np

from probserve.backends.gpu.compiler import Functions
from probserve.backends.gpu.evaluation import CardCall, Slots, Sorting, enqueue, until_sure
from probserve.backends.gpu.kernels import Kernel
from probserve.backends.gpu.launch import VALUE, Counts, Switches
from probserve.backends.gpu.queue import CardArray, Queue
from probserve.backends.positions import Positions
from probserve.backends.protocol import Call, NotInPlace, Outputs
from probserve.domains import Bounds, refuse_out_of_bounds
from probserve.tensors import Dtype, dtype_name, is_on_card


class Resident:
    """One call's work. Use it inside `card.current()`. Any array but an output may be NumPy's."""

    def __init__(self, functions: Functions) -> None:
        self._functions, self._card = functions, functions.card
        self._queue = Queue(functions, self._card.callers_stream(), self._card.allocate_for_caller)
        self._checks: list[tuple[dict[int, CardArray], Switches]] = []
        self._counts: CardArray | None = None  # which every kernel adds to, so one wait reads all

    def run(self, call: Call) -> Outputs:
        """Converts, checks and computes, and leaves no kernel running.

        CuPy's pool gives a freed array straight back to the stream that allocated it, and does not
        say which stream that is. So the caller's arrays must outlive the kernels that read them.
        """
        try:
            return self._run(call)
        except BaseException:
            with contextlib.suppress(Exception):  # the first failure is the one to tell
                self._queue.flush()
            raise

    def convert(self, array: Any, dtype: Dtype) -> Any:
        converted = self._card.array_for_caller(array.shape, dtype)
        arrays = {0: self._place(array), VALUE: CardArray.of(converted)}
        self._count_faults(Kernel("convert", dtype_name(dtype)), arrays, Switches())
        return converted

    def take_counts(self) -> Counts:
        """Waits for the kernels, and gives what they have counted since this was last called."""
        counts, self._counts = self._counts, None
        numbers = None if counts is None else self._queue.download(counts)
        self._queue.flush()
        return Counts() if numbers is None else Counts(*numbers.tolist())

    def _run(self, call: Call) -> Outputs:
        inputs = [
            a if a.dtype == call.dtype or isinstance(a, Positions) else self.convert(a, call.dtype)
            for a in call.arrays
        ]
        weight = None if call.weight is None else inputs.pop()
        call = replace(call, inputs=inputs, weight=weight)
        for bounds in call.bounds:
            self._add_check(bounds, call.arrays)
        return until_sure(self._functions, call, lambda kernel: self._attempt(kernel, call))

    def _add_check(self, bounds: Bounds, arrays: list[Any]) -> None:
        checked = [
            arrays[position] for position in (bounds.position, bounds.floor) if position >= 0
        ]
        if not any(map(is_on_card, checked)):
            refuse_out_of_bounds([bounds], arrays)
        elif checked[0].dtype.kind != "f":  # an operator's own kernel counts what it refuses
            self._start_counting()
        else:
            lowest, highest = bounds.domain.ends(np.result_type(checked[0].dtype, np.float32).type)
            placed = dict(enumerate(map(self._place, checked)))
            self._checks.append((placed, Switches(lowest=lowest, highest=highest)))

    def _attempt(self, kernel: Kernel, call: Call) -> Outputs | None:
        slots = Slots(call)
        results = {
            slot: self._card.array_for_caller(shape, call.output_dtype)
            for slot, shape in slots.output_shapes.items()
        }
        arrays = {slot: self._place(array) for slot, array in (slots.sources | results).items()}
        if kernel.is_density:
            self._start_counting()
        on_card = CardCall(call.shape, arrays, self._counts)
        if call.groups:
            on_card = on_card._replace(groups=self._place(call.groups.index))
            if slots.needs_sorting:
                sorting = Sorting.upload(self._queue.upload, call.groups.index, call.groups.count)
                on_card = on_card._replace(sorting=sorting)
        enqueue(self._queue, kernel, call, slots, on_card)
        # No input can harm a kernel, so the checks are queued behind it, while it runs.
        while self._checks:
            checked, switches = self._checks.pop()
            self._count_faults(Kernel("check", dtype_name(call.dtype)), checked, switches)
        counts = self.take_counts()
        if counts.faults:
            raise NotInPlace
        return None if counts.unsure else slots.outputs(results, counts.outside, counts.missing)

    def _place(self, array: Any) -> CardArray:
        if isinstance(array, np.ndarray):
            # The array itself may be pinned, and would then be read after its owner changed it.
            return self._queue.upload(array.copy())
        return CardArray.at(array) if isinstance(array, Positions) else CardArray.of(array)

    def _count_faults(
        self, kernel: Kernel, arrays: dict[int, CardArray], switches: Switches
    ) -> None:
        shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
        if all(shape):
            self._queue.run(kernel, shape, arrays, switches, counts=self._start_counting())

    def _start_counting(self) -> CardArray:
        self._counts = self._counts or self._queue.new_counts()
        return self._counts
