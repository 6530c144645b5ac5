"""A plan: everything about a request that follows from its shapes, dtypes and options."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from probserve.catalog.operations import Operation
from probserve.engine import shapes
from probserve.engine.options import Options, check_names, unsupported_choice
from probserve.errors import InvalidInput
from probserve.tensors import Array, Dtype, Shape


@dataclass(slots=True)
class Plan:
    operation: Operation
    options: Options
    arrays: Mapping[str, Array]  # as given: not yet converted, and their values not yet checked
    dtype: Dtype
    shape: Shape
    components: Shape
    wrt: tuple[str, ...]

    @property
    def evaluations(self) -> int:
        return math.prod(self.shape + self.components)

    @property
    def output_shapes(self) -> list[Shape]:
        value = [self.shape] if self.options.include_value else []
        return value + [self.arrays[name].shape for name in self.wrt]


def make_plan(
    operation: Operation,
    arrays: Mapping[str, Array],
    options: Options,
    promoted_as: Mapping[str, Dtype | float] | None = None,
) -> Plan:
    """`promoted_as` stands in for an array's dtype when the inputs decide the result's."""
    check_names(operation, arrays, operation.tensors)
    for name in operation.input_names:
        if name not in arrays:
            needed = ", ".join(operation.input_names)
            raise InvalidInput(f"{name} is missing. {operation.name} needs: {needed}.", field=name)

    shape, components = shapes.infer(operation, {name: a.shape for name, a in arrays.items()})
    if options.dtype is None:
        stand_ins = promoted_as or {}
        dtype = _promote(
            operation, [stand_ins.get(name, arrays[name].dtype) for name in operation.input_names]
        )
    else:
        dtype = np.dtype(options.dtype)
    names = operation.input_names if operation.with_gradients else ()
    wrt = tuple(name for name in names if not options.wrt or name in options.wrt)
    return Plan(operation, options, arrays, dtype, shape, components, wrt)


def _promote(operation: Operation, kinds: list[Dtype | float]) -> Dtype:
    dtype = np.result_type(*kinds)
    if operation.family == "pdf" and dtype.kind != "f":
        return np.dtype(np.float64)
    if dtype.name not in operation.dtypes:
        refusal = unsupported_choice(operation, operation.options["dtype"])
        raise InvalidInput(f"The inputs promote to {dtype}. {refusal}", field="dtype")
    return dtype
