"""A plan: everything about a request that follows from its shapes, dtypes and options."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from probserve.catalog.operations import GROUPS, Operation
from probserve.engine import shapes
from probserve.engine.fits import memory as fit_memory
from probserve.engine.groups import count_groups
from probserve.engine.options import Options, check_names, unsupported_choice
from probserve.errors import InvalidInput
from probserve.tensors import INT64, Array, Dtype, Shape, dtype_name

_SUM_BYTES = 32  # a float64 total, the working copy with its rounding error, and the rounded result
_RANGE_CHECK_BYTES = 12  # the temporaries of a conversion to integers


@dataclass(slots=True)
class Plan:
    operation: Operation
    options: Options
    arrays: Mapping[str, Array]  # as given: not yet converted, and their values not yet checked
    dtype: Dtype
    layout: shapes.Layout
    outputs: Mapping[str, Shape]  # by name, in the catalog's order; one taken out is not computed
    kept: Sequence[Array] = ()  # those of the arrays that outlive the request, unchanged

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def evaluations(self) -> int:
        distribution = self.operation.distribution
        passes = distribution.fit_passes if distribution and self.operation.family == "fit" else 1
        return math.prod(self.layout.space) * passes

    @property
    def elements_to_estimate(self) -> int:
        """How many `working_bytes` reads: a fit's depend on the size of its largest group."""
        groups = self.arrays.get(GROUPS.name)
        return groups.size if groups is not None and self.operation.family == "fit" else 0

    @property
    def working_bytes(self) -> int:
        """About the most that running it allocates, outputs included."""
        operation, total = self.operation, 0
        for name, array in self.arrays.items():
            dtype = INT64 if operation.tensors[name].is_index else self.dtype
            if array.dtype != dtype:
                total += array.size * (dtype.itemsize + _RANGE_CHECK_BYTES * (dtype.kind != "f"))
        elements = math.prod(self.layout.space)
        for name, shape in self.outputs.items():
            size = math.prod(shape)
            is_sum = operation.sums_observations or (
                size != elements and name != operation.value_name
            )
            total += size * (_SUM_BYTES if is_sum else self.dtype.itemsize)
        if operation.family == "fit":
            total += fit_memory.working_bytes(self.layout, self.arrays.get(GROUPS.name))
        return total


def make_plan(
    operation: Operation,
    arrays: Mapping[str, Array],
    options: Options,
    promoted_as: Mapping[str, Dtype | float] | None = None,
) -> Plan:
    """`promoted_as` stands in for an array's dtype when the inputs decide the result's."""
    check_names(operation, arrays, operation.tensors)
    for name in operation.required:
        if name not in arrays:
            needed = ", ".join(operation.required)
            raise InvalidInput(f"{name} is missing. {operation.name} needs: {needed}.", field=name)

    named_shapes = tuple([(name, array.shape) for name, array in arrays.items()])
    group_count = count_groups(operation, arrays, options.num_groups)
    layout = shapes.infer(operation, named_shapes, group_count)
    if options.dtype is None:
        stand_ins = promoted_as or {}
        given = (name for name in operation.input_names if name in arrays)
        dtype = promote(operation, [stand_ins.get(name, arrays[name].dtype) for name in given])
    else:
        dtype = np.dtype(options.dtype)
    outputs = _outputs(operation, arrays, options, layout)
    return Plan(operation, options, arrays, dtype, layout, outputs)


def promote(operation: Operation, kinds: list[Dtype | float]) -> Dtype:
    dtype = np.result_type(*kinds)
    if operation.distribution and dtype.kind != "f":
        return np.dtype(np.float64)
    if dtype_name(dtype) not in operation.dtypes:
        refusal = unsupported_choice(operation, operation.options["dtype"])
        raise InvalidInput(f"The inputs promote to {dtype}. {refusal}", field="dtype")
    return dtype


def _outputs(
    operation: Operation, arrays: Mapping[str, Array], options: Options, layout: shapes.Layout
) -> dict[str, Shape]:
    outputs = {}
    for output in operation.outputs:
        if output.within == "gradients":
            if not options.wrt or output.key in options.wrt:
                outputs[output.name] = arrays[output.key].shape
        elif options.include_value:
            outputs[output.name] = layout.shape + (layout.components if output.within else ())
    return outputs
