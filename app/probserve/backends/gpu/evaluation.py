"""Queueing a call's kernels, once its arrays are on the card."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from probserve.backends.gpu.compiler import Functions
from probserve.backends.gpu.kernels import SUM, Kernel, kernel_of
from probserve.backends.gpu.launch import FIRST_GRADIENT, VALUE, WEIGHT, Switches
from probserve.backends.gpu.queue import CardArray, Queue
from probserve.backends.protocol import Call, Outputs
from probserve.tensors import FLOAT64, Array, Shape


class Sorting(NamedTuple):
    """The observations by group, so that each group's sum is added in a fixed order."""

    order: CardArray
    bounds: CardArray  # group g is order[bounds[g] : bounds[g + 1]]
    longest: int

    @classmethod
    def upload(cls, queue: Queue, index: Array, count: int) -> "Sorting":
        index = index.reshape(-1)
        sizes = np.bincount(index, minlength=count)
        keys = index.astype(np.uint16) if count <= 1 << 16 else index  # which get a radix sort
        order, bounds = np.argsort(keys, kind="stable"), np.concatenate([[0], np.cumsum(sizes)])
        return cls(queue.upload(order), queue.upload(bounds), int(sizes.max()))

    @property
    def nbytes(self) -> int:
        return self.order.nbytes + self.bounds.nbytes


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
            is_flat = call.formula.has_components and slot == VALUE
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
    arrays: dict[int, CardArray]  # sources and outputs, by slot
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


def enqueue(
    queue: Queue, kernel: Kernel, call: Call, slots: Slots, on_card: CardCall
) -> CardArray | None:
    """Queues the kernel and its sums. For a density, returns where its `Counts` will be."""
    terms = {slot: queue.empty(s, FLOAT64) for slot, s in slots.terms_shapes(on_card.shape).items()}
    counts = queue.new_counts() if kernel.is_density else None
    switches = Switches(
        call.is_log,
        call.check_support,
        is_likelihood=call.summed_to is not None,
        simplex_tolerance=call.simplex_tolerance,
    )
    gathered = slots.by_group & slots.sources.keys()
    queue.run(
        kernel,
        on_card.shape,
        on_card.arrays | terms,
        switches,
        counts=counts,
        index=on_card.groups,
        gathered=gathered,
    )
    for slot, each in terms.items():
        if on_card.sorting and slot in slots.by_group:
            _sum_by_group(queue, each, on_card.arrays[slot], on_card.sorting)
        else:
            queue.run(SUM, each.shape, {0: each, VALUE: on_card.arrays[slot]})
    return counts


def _sum_by_group(queue: Queue, terms: CardArray, totals: CardArray, sorting: Sorting) -> None:
    """Runs the sum kernel over the axes [place in the group, group, component]."""
    observations, *components = terms.shape
    groups, flat = totals.shape[0], [1] * len(components)
    arrays = {
        0: terms._replace(
            shape=(observations, 1, *components), strides=(terms.strides[0], *terms.strides)
        ),
        1: sorting.bounds._replace(
            shape=(1, groups, *flat), strides=(0, *sorting.bounds.strides, *flat)
        ),
        VALUE: totals._replace(shape=(1, *totals.shape), strides=(0, *totals.strides)),
    }
    shape = (sorting.longest, groups, *components)
    queue.run(SUM, shape, arrays, index=sorting.order, gathered=[0])
