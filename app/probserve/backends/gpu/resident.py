"""Running on a caller's CuPy arrays where they lie, in the caller's stream."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from probserve.backends.gpu.card import Card
from probserve.backends.gpu.evaluation import Slots, enqueue, until_sure
from probserve.backends.gpu.kernels import Kernel
from probserve.backends.gpu.launch import VALUE, Counts
from probserve.backends.gpu.queue import Queue
from probserve.backends.positions import Positions
from probserve.backends.protocol import Call, NotInPlace, Outputs
from probserve.domains import Bounds, refuse_out_of_bounds
from probserve.tensors import Dtype, dtype_name, is_on_card


def run_in_place(card: Card, call: Call) -> Outputs:
    """Converts, checks and computes, and leaves no kernel running. Any input may be NumPy's.

    CuPy's pool gives a freed array straight back to the stream that allocated it, and does not
    say which stream that is. So the caller's arrays must outlive the kernels that read them.
    """
    with card.current(), callers_queue(card) as queue:
        arrays = [convert(queue, array, call.dtype) for array in call.arrays]
        on_card = [each for each in call.bounds if any(map(is_on_card, _checked(each, arrays)))]
        refuse_out_of_bounds([each for each in call.bounds if each not in on_card], arrays)
        weight = None if call.weight is None else arrays.pop()
        call = replace(call, inputs=arrays, weight=weight, bounds=on_card, kept=())
        return until_sure(card, call, functools.partial(_attempt, queue, call))


def callers_queue(card: Card) -> Queue:
    """CuPy's allocator reuses memory in the order of the caller's stream."""
    return Queue(card, card.cupy.cuda.get_current_stream(), card.cupy.cuda.alloc)


def convert(queue: Queue, array: Any, dtype: Dtype) -> Any:
    if array.dtype == dtype or isinstance(array, Positions):
        return array
    converted = queue.card.cupy.empty(array.shape, dtype)
    _count_faults(queue, Kernel("convert", dtype_name(dtype)), {0: array, VALUE: converted})
    return converted


def _attempt(queue: Queue, call: Call, kernel: Kernel) -> Outputs | None:
    slots, cupy, is_float = Slots(call), queue.card.cupy, call.dtype.kind == "f"
    results = {slot: cupy.empty(s, call.output_dtype) for slot, s in slots.output_shapes.items()}
    outputs = {slot: queue.place(result) for slot, result in results.items()}
    checks_itself = bool(call.bounds) and not is_float  # an operator counts the integers it refuses
    enqueue(queue, kernel, slots, call.shape, slots.sources, outputs, checks_itself)
    # No input can harm a kernel, so the checks are queued behind it, while it runs.
    for bounds in call.bounds if is_float else ():
        lowest, highest = bounds.domain.ends(np.result_type(call.dtype, np.float32).type)
        arrays = dict(enumerate(_checked(bounds, call.arrays)))
        domain = {"lowest": lowest, "highest": highest, "is_whole": bounds.domain.is_whole}
        _count_faults(queue, Kernel("check", kernel.dtype), arrays, **domain)
    numbers = queue.download_counts()
    queue.wait()
    counts = Counts(*numbers.tolist())
    if counts.faults:
        raise NotInPlace
    return None if counts.unsure else slots.outputs(results, counts.outside, counts.missing)


def _checked(bounds: Bounds, arrays: list[Any]) -> list[Any]:
    return [arrays[position] for position in (bounds.position, bounds.floor) if position >= 0]


def _count_faults(queue: Queue, kernel: Kernel, arrays: dict[int, Any], **switches: float) -> None:
    shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
    if all(shape):
        placed = {slot: queue.place(array) for slot, array in arrays.items()}
        queue.run(kernel, shape, placed, switches, counts=True)
