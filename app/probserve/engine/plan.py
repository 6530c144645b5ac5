"""A request on its way through the engine: a plan, then a job and its calls, then a result."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from probserve import machine
from probserve.backends.protocol import Call, CpuBackend, GroupIndex
from probserve.domains import Bounds, bounds_of, default_bounds, extremes
from probserve.engine.operation import Operation, Options
from probserve.engine.shapes import Layout
from probserve.errors import TooLarge, TooSlow
from probserve.formulas import simplex_tolerance
from probserve.tensors import (
    INT64,
    Array,
    Dtype,
    Shape,
    cast,
    dtype_name,
    is_on_card,
    refuse_unknown_groups,
)

_LARGEST_ARRAY = np.iinfo(np.intp).max


@dataclass(frozen=True, eq=False)
class Plan:
    """All that follows from a request's shapes, dtypes and options. Like requests share one."""

    operation: Operation
    options: Options
    dtype: Dtype
    shapes: Mapping[str, Shape]  # of the inputs as given, but for those apart; the weight is last
    layout: Layout
    outputs: Mapping[str, Shape]  # by name, in the operation's order; the others are not computed
    is_sample_coarse: bool  # it came in 16 bits, whatever the dtype
    defaulted: frozenset[str]  # those of `shapes` that were not given

    @cached_property
    def simplex_tolerance(self) -> float:
        return simplex_tolerance("float16" if self.is_sample_coarse else dtype_name(self.dtype))

    @cached_property
    def bounds(self) -> tuple[Bounds, ...]:
        entries, is_log = self.operation.tensors.values(), self.options.get("is_log", False)
        of_defaults = default_bounds(entries, self.shapes, self.shapes.keys() - self.defaulted)
        return (*bounds_of(entries, self.shapes, self.dtype, is_log), *of_defaults)

    @cached_property
    def oversized_output(self) -> Shape | None:
        """The shape of an output that this machine cannot hold, if there is one."""
        item_size = (self.operation.result_dtype or self.dtype).itemsize
        for shape in self.outputs.values():
            room = machine.usable_memory() if all(shape) else _LARGEST_ARRAY
            if math.prod(filter(None, shape)) * item_size > room:
                return shape
        return None

    def explained(self, refusal: TooLarge) -> TooLarge:
        """Names the groups, if it is their number and not the data that makes the results large."""
        count, index = self.layout.group_count, self.operation.index
        if count is None or self.layout.summed_to is None or count <= self.layout.space[0]:
            return refusal
        if refusal.field in (index, "num_groups") or isinstance(refusal, TooSlow):
            return refusal
        return TooLarge(
            f"There would be {count} groups, more than there are observations. {index} holds "
            f"positions from 0, not ids: renumber them, as pandas.factorize does. {refusal}",
            field="num_groups" if self.options.get("num_groups") else index,
        )

    @cached_property
    def make_call(self) -> Callable[..., Call]:
        """`Call`, with all but the arrays filled in. By position, because keywords are slower."""
        operation = self.operation
        names = [name for name in self.shapes if name != operation.weight]
        return functools.partial(
            Call,
            next(each for each in operation.formulas if [i.name for i in each.inputs] == names),
            self.dtype,
            self.layout.space,
            self.options.get("is_log", self.layout.summed_to is not None),  # sums are of logarithms
            self.options.get("check_support", True),
            self.simplex_tolerance,
            operation.value_name in self.outputs,
            [f"grad_{name}" in self.outputs for name in names],
            self.layout.summed_to,
            self.bounds,
            {},
            **operation.family.switches(self.options),
        )


@dataclass(slots=True)
class Job:
    """A plan, and the arrays to run it on."""

    plan: Plan
    arrays: Mapping[str, Array]  # as given: not yet converted, and their values not yet checked
    kept: Sequence[Array] = ()  # those of the arrays that outlive the request, unchanged
    first_row: int = 0  # of the whole table, if the arrays are a partition of one
    threads: int = 1  # that may work on its batches at once, each with its own memory
    progress: Callable[[float], None] = lambda _: None  # may be told the share that is done
    # If it is a list, each batch of regressions is added to it, after their places in the result.
    predictors: list[tuple[Array, Any]] | None = None
    cpu: CpuBackend | None = None  # which the engine sets, for a family that runs programs on it

    def lined_up(self) -> list[Array]:
        """The arrays of `plan.shapes`, converted and in one rank. A card converts its own later."""
        dtype, shapes, arrays = self.plan.dtype, self.plan.layout.lined_up, []
        for name in self.plan.shapes:
            array = self.arrays[name] if name in self.arrays else self.plan.operation.defaults[name]
            if array.dtype is not dtype and not is_on_card(array):
                array = cast(array, dtype, name)
            arrays.append(array if array.shape == shapes[name] else array.reshape(shapes[name]))
        return arrays

    def groups(self) -> GroupIndex | None:
        operation, layout = self.plan.operation, self.plan.layout
        if layout.group_count is None:
            return None
        name, count = operation.index, layout.group_count
        index = cast(self.arrays[name], INT64, name)
        if index.size and not all(0 <= each < count for each in extremes(index, self.kept)):
            refuse_unknown_groups(index, count, name)
        is_grouped = [n in layout.grouped for n in self.plan.shapes if n != operation.weight]
        return GroupIndex(index.reshape(layout.lined_up[name]), count, is_grouped)

    def call(self) -> Call:
        """The one call that is all of most jobs."""
        plan, inputs, weight = self.plan, self.lined_up(), None
        if name := plan.operation.weight:
            rank = len(plan.layout.space)
            weight = inputs.pop() if name in plan.shapes else np.array(1, plan.dtype, ndmin=rank)
        return plan.make_call(inputs, weight, self.groups(), self.kept)


@dataclass(slots=True)
class Result:
    tensors: dict[str, Array]  # the plan's outputs
    fields: dict[str, Any]  # the rest of a reply: the operation's totals, dtype and device
    fell_back: bool = False  # the GPU failed, and the CPU answered in its place
    warnings: Sequence[str] = ()
