"""Queueing a call's kernels, once its arrays are on the card."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from probserve.backends.gpu.compiler import Functions
from probserve.backends.gpu.kernels import SUM, Kernel, kernel_of
from probserve.backends.gpu.launch import FIRST_GRADIENT, VALUE, WEIGHT, Switches
from probserve.backends.gpu.queue import CardArray, Queue
from probserve.backends.gpu.schedule import in_sum_slots
from probserve.backends.protocol import Call, Outputs
from probserve.tensors import FLOAT64, Array, Shape

_Arrays = dict[int, CardArray]  # by slot


class Sorting(NamedTuple):
    """The observations by group, so that each group's sum is added in a fixed order."""

    order: CardArray
    bounds: CardArray  # group g is order[bounds[g] : bounds[g + 1]]
    longest: int

    @classmethod
    def upload(cls, upload: Callable[[Array], CardArray], index: Array, count: int) -> "Sorting":
        index = index.reshape(-1)
        sizes = np.bincount(index, minlength=count)
        keys = index.astype(np.uint16) if count <= 1 << 16 else index  # which get a radix sort
        order, bounds = np.argsort(keys, kind="stable"), np.concatenate([[0], np.cumsum(sizes)])
        return cls(upload(order), upload(bounds), int(sizes.max()))


class Slots:
    """A call's arrays, by their positions in a launch."""

    def __init__(self, call: Call) -> None:
        self.sources = dict(enumerate(call.inputs))
        if call.weight is not None:
            self.sources[WEIGHT] = call.weight
        self.output_shapes = {VALUE: call.value_shape} if call.wants_value else {}
        for i, is_wanted in enumerate(call.wants_gradient):
            if is_wanted:
                self.output_shapes[FIRST_GRADIENT + i] = call.inputs[i].shape

        self.by_group: set[int] = set()  # whose first axis runs over the groups
        if call.groups:
            inputs = [i for i, is_grouped in enumerate(call.groups.inputs) if is_grouped]
            self.by_group = {*inputs, *(FIRST_GRADIENT + i for i in inputs)}
            if call.summed_to is not None:
                self.by_group.add(VALUE)
        self.needs_sorting = not self.by_group.isdisjoint(self.output_shapes)
        self._call = call

    def terms_shapes(self, shape: Shape) -> dict[int, Shape]:
        """For each sum that the kernel cannot make itself, the shape of the terms it stores."""
        call, found = self._call, {}
        for slot, output in self.output_shapes.items():
            is_flat = call.formula.has_components and not call.formula.draws and slot == VALUE
            whole = (*call.shape[:-1], 1) if is_flat else call.shape
            if slot in self.by_group or (call.formula.has_components and output != whole):
                found[slot] = (*shape[:-1], 1) if is_flat else shape
        return found

    def outputs(self, arrays: dict[int, Array], outside: int, missing: int) -> Outputs:
        gradients = [arrays.get(FIRST_GRADIENT + i) for i in range(len(self._call.inputs))]
        return Outputs(arrays.get(VALUE), gradients, outside, missing, "gpu")


class CardCall(NamedTuple):
    """A call, or one chunk of it, on the card."""

    shape: Shape
    arrays: _Arrays  # sources and outputs
    counts: CardArray | None  # where the kernel adds its `Counts`
    groups: CardArray | None = None
    sorting: Sorting | None = None


def until_sure(
    functions: Functions, call: Call, attempt: Callable[[Kernel], Outputs | None]
) -> Outputs:
    """Calls `attempt` with each variant of the call's kernel, until one returns outputs."""
    for kernel in kernel_of(call).variants:
        functions.prepare(kernel)
        if outputs := attempt(kernel):
            return outputs
    raise AssertionError("the last variant is never unsure")


def enqueue(queue: Queue, kernel: Kernel, call: Call, slots: Slots, on_card: CardCall) -> None:
    """Queues the kernel and its sums."""
    terms = {slot: queue.empty(s, FLOAT64) for slot, s in slots.terms_shapes(on_card.shape).items()}
    switches = Switches(
        call.is_log,
        call.check_support,
        is_likelihood=call.summed_to is not None,
        simplex_tolerance=call.simplex_tolerance,
        is_upper=call.is_upper,
        is_inclusive=call.is_inclusive,
        along=call.along,
    )
    if at := call.positions:
        switches = switches._replace(seed=at.seed, first=at.first, draw_bits=at.draw_bits)
    gathered = slots.by_group & slots.sources.keys()
    queue.run(
        kernel,
        on_card.shape,
        on_card.arrays | terms,
        switches,
        counts=on_card.counts,
        index=on_card.groups,
        gathered=gathered,
    )
    by_group = slots.by_group & terms.keys()
    for arrays in _sums(terms, on_card.arrays, terms.keys() - by_group):
        queue.run(SUM, arrays[0].shape, arrays)
    if on_card.sorting:
        for arrays in _sums(terms, on_card.arrays, by_group):
            _sum_by_group(queue, arrays, on_card.sorting)


def _sums(terms: _Arrays, totals: _Arrays, chosen: set[int]) -> Iterator[_Arrays]:
    pairs = ((terms[slot], totals[slot]) for slot in sorted(chosen))
    return in_sum_slots(((each.shape, total.shape), each, total) for each, total in pairs)


def _sum_by_group(queue: Queue, arrays: _Arrays, sorting: Sorting) -> None:
    """Runs the sum kernel over the axes [place in the group, group, component]."""
    groups, components = arrays[VALUE].shape[0], arrays[0].shape[1:]
    terms = [slot for slot in arrays if slot < WEIGHT]
    arrays = {slot: each.with_axes(1 if slot in terms else 0) for slot, each in arrays.items()}
    arrays[WEIGHT] = sorting.bounds.with_axes(0).with_axes(2, len(components))
    queue.run(
        SUM, (sorting.longest, groups, *components), arrays, index=sorting.order, gathered=terms
    )
