"""A plan: everything about a request that follows from its shapes, dtypes and options."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from probserve import machine
from probserve.backends.protocol import Call
from probserve.domains import Bounds, bounds_of
from probserve.engine.operation import Operation
from probserve.engine.options import Options, check_names, unsupported_choice
from probserve.engine.shapes import InputShapes, Layout
from probserve.errors import InvalidInput, TooLarge, TooSlow
from probserve.fields import GRADIENTS, Role
from probserve.formulas import simplex_tolerance
from probserve.tensors import BFLOAT16, INT64, Array, Dtype, Shape, cast, dtype_name

# How an input counts in NumPy's promotion: by a dtype, or as a Python bool, int or float.
Promoted = Dtype | type
Signature = tuple[tuple[str, Shape, Promoted], ...]

# What NumPy is shown in place of a kind that it would not promote as we do.
_EXAMPLES: dict[Promoted, Any] = {bool: False, int: 0, float: 0.0, BFLOAT16: np.float32}
_SUM_BYTES = 32  # a float64 total, the working copy with its rounding error, and the rounded result
_RANGE_CHECK_BYTES = 12  # the temporaries of a conversion to integers
_LARGEST_ARRAY = np.iinfo(np.intp).max


@dataclass(frozen=True, eq=False)
class Plan:
    """Holds no arrays, so all requests of one signature share it."""

    operation: Operation
    options: Options
    dtype: Dtype
    shapes: Mapping[str, Shape]  # of the inputs as given, but for those apart; the weight is last
    layout: Layout
    outputs: Mapping[str, Shape]  # by name, in the operation's order; the others are not computed
    is_sample_coarse: bool  # it came in 16 bits, whatever the dtype

    @cached_property
    def simplex_tolerance(self) -> float:
        return simplex_tolerance("float16" if self.is_sample_coarse else dtype_name(self.dtype))

    @cached_property
    def caution(self) -> str | None:
        return self.operation.family.caution(self)

    @cached_property
    def evaluations(self) -> int:
        return self.operation.family.evaluations(self)

    @cached_property
    def lined_up(self) -> list[tuple[str, Shape]]:
        return [(name, self.layout.lined_up[name]) for name in self.shapes]

    @cached_property
    def bounds(self) -> tuple[Bounds, ...]:
        entries, is_log = self.operation.tensors.values(), self.options.get("is_log", False)
        return tuple(bounds_of(entries, self.shapes, self.dtype, is_log))

    @cached_property
    def output_bytes(self) -> int:
        """With the working copies of those that are sums."""
        elements, total = math.prod(self.layout.space), 0
        for name, shape in self.outputs.items():
            size, is_value = math.prod(shape), name == self.operation.value_name
            is_sum = self.layout.summed_to is not None or (size != elements and not is_value)
            total += size * (_SUM_BYTES if is_sum else self.dtype.itemsize)
        return total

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
    # If it is a list, each batch of regressions is added to it, after their places in the result.
    predictors: list[tuple[Array, Any]] | None = None

    @property
    def working_bytes(self) -> int:
        """About the most that running it allocates, outputs included."""
        plan = self.plan
        total = plan.output_bytes + plan.operation.family.extra_bytes(self)
        for name, array in self.arrays.items():
            dtype = plan.operation.tensors[name].dtype_in(plan.dtype)
            if array.dtype != dtype:
                passing = _RANGE_CHECK_BYTES * (dtype.kind != "f") + 4 * (array.dtype == BFLOAT16)
                total += array.size * (dtype.itemsize + passing)
        return total


def make_job(
    operation: Operation,
    arrays: Mapping[str, Array],
    options: Options,
    signature: Signature | None = None,
) -> Job:
    """By default, each array counts in the promotion by its own dtype."""
    signature = signature or tuple((name, each.shape, each.dtype) for name, each in arrays.items())
    count = options.get("num_groups")
    if count is not None or operation.index in arrays:
        count = _count_groups(operation, arrays, count)
    is_coarse = operation.has_components and _has_16_bits(arrays.get(operation.sample))
    return Job(make_plan(operation, signature, tuple(options.values()), count, is_coarse), arrays)


@functools.lru_cache(256)
def make_plan(
    operation: Operation,
    signature: Signature,
    choices: tuple[Any, ...],
    group_count: int | None,
    is_sample_coarse: bool = False,
) -> Plan:
    """`choices` are the values of all the operation's options, from `read_options`."""
    given = {name: shape for name, shape, _ in signature}
    options = dict(zip(operation.options, choices, strict=True))
    check_names(operation, given, operation.tensors)
    for name in operation.required:
        if name not in given:
            needed = ", ".join(operation.required)
            raise InvalidInput(f"{name} is missing. {operation.name} needs: {needed}.", field=name)

    layout = operation.family.layout(InputShapes(operation, given, group_count, options))
    dtype = np.dtype(options["dtype"] or promoted_dtype(operation, signature))
    if dtype_name(dtype) not in operation.dtypes:
        refusal = unsupported_choice(operation, operation.options["dtype"])
        raise InvalidInput(f"The inputs promote to {dtype}. {refusal}", field="dtype")
    names = [name for name in operation.tensors if name in given and name not in operation.apart]
    shapes = {name: given[name] for name in sorted(names, key=lambda n: n == operation.weight)}
    outputs = {}
    for output in operation.outputs_with(options | given):
        if output.within == GRADIENTS:
            if output.key in (options.get("wrt") or given):
                outputs[output.name] = given[output.key]
        elif options.get("include_value", True):
            own = layout.components if output.within else (layout.unknowns,) * output.unknowns_axes
            outputs[output.name] = layout.shape + own + (layout.predictions,) * output.is_prediction
    return Plan(operation, options, dtype, shapes, layout, outputs, is_sample_coarse)


def _has_16_bits(array: Array | None) -> bool:
    return array is not None and (array.dtype.char == "e" or array.dtype == BFLOAT16)


def group_count_from(
    operation: Operation, shapes: Mapping[str, Shape], declared: int | None
) -> int | None:
    """For a request with groups or `declared`. None if it takes the index's values to tell."""
    if operation.index not in shapes:
        raise InvalidInput("num_groups needs groups.", field="num_groups")
    if declared is not None:
        return declared
    parameters = (shapes.get(name, ()) for name in operation.named(Role.PARAMETER))
    lengths = [shape[0] for shape in parameters if len(shape) > operation.has_components]
    return next((length for length in lengths if length != 1), 1 if lengths else None)


def _count_groups(operation: Operation, arrays: Mapping[str, Array], declared: int | None) -> int:
    """Reads the index only if neither `declared` nor a parameter's length gives the count."""
    check_names(operation, arrays, operation.tensors)
    count = group_count_from(
        operation, {name: each.shape for name, each in arrays.items()}, declared
    )
    if count is not None:
        return count
    index = cast(arrays[operation.index], INT64, operation.index)
    return max(int(index.max()) + 1, 0) if index.size else 0


def promoted_dtype(operation: Operation, signature: Signature) -> Dtype:
    """The dtype that the inputs ask for, which the operation may not have."""
    kinds = (kind for name, _, kind in signature if name in operation.input_names)
    promoted = np.result_type(*(_EXAMPLES.get(kind, kind) for kind in kinds))
    return operation.family.default_dtype(np.dtype(np.uint8) if promoted.kind == "b" else promoted)
