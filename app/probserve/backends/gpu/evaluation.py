"""Queueing a call's kernels and their sums."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from probserve.backends.gpu.card import Card
from probserve.backends.gpu.card_cache import holder_of
from probserve.backends.gpu.kernels import SUM, Kernel, kernel_of
from probserve.backends.gpu.launch import FIRST_GRADIENT, VALUE, WEIGHT
from probserve.backends.gpu.queue import CardArray, Queue
from probserve.backends.gpu.schedule import in_sum_slots
from probserve.backends.protocol import Call, Outputs
from probserve.tensors import FLOAT64, Array, Shape

_Arrays = dict[int, CardArray]  # by slot
_GROUPS = -1  # stands for a slot, though a launch takes the groups as its index


class Slots:
    """A call's arrays, by their positions in a launch."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.sources = dict(enumerate(call.inputs))
        if call.weight is not None:
            self.sources[WEIGHT] = call.weight
        self.output_shapes = {VALUE: call.value_shape} if call.wants_value else {}
        for i, is_wanted in enumerate(call.wants_gradient):
            if is_wanted:
                self.output_shapes[FIRST_GRADIENT + i] = call.inputs[i].shape

        self.by_group: set[int] = set()  # whose first axis runs over the groups
        if call.groups:
            self.sources[_GROUPS] = call.groups.index
            inputs = [i for i, is_grouped in enumerate(call.groups.inputs) if is_grouped]
            self.by_group = {*inputs, *(FIRST_GRADIENT + i for i in inputs)}
            if call.summed_to is not None:
                self.by_group.add(VALUE)
        self._shapes = {slot: a.shape for slot, a in self.sources.items()} | self.output_shapes

    def spans(self, slot: int, axis: int) -> bool:
        """Whether every piece of the call, cut along that axis, needs the array's whole axis."""
        return self._shapes[slot][axis] == 1 or (axis == 0 and slot in self.by_group)

    def moved_bytes(self, shape: Shape) -> int:
        """What a piece of that shape sends and receives. Kept arrays are sent only once."""
        call = self.call
        itemsizes = {
            slot: array.itemsize * (2 if slot == _GROUPS else 1)  # the groups' order goes too
            for slot, array in self.sources.items()
            if array.nbytes and holder_of(array, call.kept) is None  # positions have no memory
        }
        for slot, whole in self.output_shapes.items():
            itemsizes[slot] = (call.dtype if whole == call.shape else FLOAT64).itemsize
        total = 0
        for slot, itemsize in itemsizes.items():
            axes = enumerate(self._shapes[slot])
            total += itemsize * math.prod(n if self.spans(slot, a) else shape[a] for a, n in axes)
        return total

    def terms_shapes(self, shape: Shape) -> dict[int, Shape]:
        """For each sum that the kernel cannot make itself, the shape of the terms it stores."""
        call, found = self.call, {}
        for slot, output in self.output_shapes.items():
            is_flat = call.formula.has_components and not call.formula.draws and slot == VALUE
            whole = (*call.shape[:-1], 1) if is_flat else call.shape
            if slot in self.by_group or (call.formula.has_components and output != whole):
                found[slot] = (*shape[:-1], 1) if is_flat else shape
        return found

    def outputs(self, arrays: dict[int, Array], outside: int, missing: int) -> Outputs:
        gradients = [arrays.get(FIRST_GRADIENT + i) for i in range(len(self.call.inputs))]
        return Outputs(arrays.get(VALUE), gradients, outside, missing, "gpu")


class _Sorting(NamedTuple):
    """The observations by group, so that each group's sum is added in a fixed order."""

    order: CardArray
    bounds: CardArray  # group g is order[bounds[g] : bounds[g + 1]]
    longest: int


def until_sure(card: Card, call: Call, attempt: Callable[[Kernel], Outputs | None]) -> Outputs:
    """Calls `attempt` with each variant of the call's kernel, until one returns outputs."""
    for kernel in kernel_of(call).variants:
        card.prepare(kernel)
        if outputs := attempt(kernel):
            return outputs
    raise AssertionError("the last variant is never unsure")


def enqueue(
    queue: Queue,
    kernel: Kernel,
    slots: Slots,
    shape: Shape,
    sources: dict[int, Array],
    outputs: _Arrays,
    counts_faults: bool = False,
) -> None:
    """Queues the copies, the kernel and the sums of a call, or of one piece of it."""
    call, index, sorting = slots.call, None, None
    terms = {slot: queue.empty(s, FLOAT64) for slot, s in slots.terms_shapes(shape).items()}
    by_group = slots.by_group & terms.keys()
    if call.groups:
        groups = np.ascontiguousarray(sources[_GROUPS])
        sorting = _sorted(queue, groups, call.groups.count, call.kept) if by_group else None
        index = queue.place(groups, call.kept)
    arrays = {slot: queue.place(a, call.kept) for slot, a in sources.items() if slot != _GROUPS}
    switches = {
        "is_log": call.is_log,
        "check_support": call.check_support,
        "is_likelihood": call.summed_to is not None,
        "simplex_tolerance": call.simplex_tolerance,
        "is_upper": call.is_upper,
        "is_inclusive": call.is_inclusive,
        "along": call.along,
    }
    if at := call.positions:
        switches |= {"seed": at.seed, "first": at.first, "draw_bits": at.draw_bits}
    counts, gathered = kernel.is_density or counts_faults, slots.by_group & arrays.keys()
    arrays |= outputs | terms
    queue.run(kernel, shape, arrays, switches, counts=counts, index=index, gathered=gathered)
    for each in _sums(terms, outputs, terms.keys() - by_group):
        queue.run(SUM, each[0].shape, each)
    if sorting:
        for each in _sums(terms, outputs, by_group):
            _sum_by_group(queue, each, sorting)


def _sorted(queue: Queue, groups: Array, count: int, kept: Sequence[Array]) -> _Sorting:
    index, holder = groups.reshape(-1), holder_of(groups, kept)

    def sort() -> _Sorting:
        sizes = np.bincount(index, minlength=count)
        keys = index.astype(np.uint16) if count <= 1 << 16 else index  # which get a radix sort
        order = queue.upload(np.argsort(keys, kind="stable"), holder is not None)
        bounds = queue.upload(np.concatenate([[0], np.cumsum(sizes)]), holder is not None)
        return _Sorting(order, bounds, int(sizes.max()))

    if holder is None:
        return sort()
    nbytes = index.nbytes + (count + 1) * index.itemsize
    return queue.card.kept.get(holder, (index.ctypes.data, index.size, count), nbytes, sort)


def _sums(terms: _Arrays, totals: _Arrays, chosen: set[int]) -> Iterator[_Arrays]:
    pairs = ((terms[slot], totals[slot]) for slot in sorted(chosen))
    return in_sum_slots(((each.shape, total.shape), each, total) for each, total in pairs)


def _sum_by_group(queue: Queue, arrays: _Arrays, sorting: _Sorting) -> None:
    """Runs the sum kernel over the axes [place in the group, group, component]."""
    groups, components = arrays[VALUE].shape[0], arrays[0].shape[1:]
    terms = [slot for slot in arrays if slot < WEIGHT]
    arrays = {slot: each.with_axes(1 if slot in terms else 0) for slot, each in arrays.items()}
    arrays[WEIGHT] = sorting.bounds.with_axes(0).with_axes(2, len(components))
    queue.run(
        SUM, (sorting.longest, groups, *components), arrays, index=sorting.order, gathered=terms
    )
