"""A call of one of the five functions, without the arrays that the framework tracks."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from probserve.engine.arguments import read_arguments
from probserve.engine.foreign_arrays import Kept, leaf_types, read_array, to_array
from probserve.engine.operation import Operation
from probserve.engine.options import check_names
from probserve.engine.plan import Plan
from probserve.engine.planning import group_count_from, make_plan, promoted_dtype
from probserve.errors import InvalidInput
from probserve.families import find_operation
from probserve.fields import Role
from probserve.tensors import FLOAT64, INT64, NUMPY_MAX_RANK, Array, Shape, cast, dtype_name

if TYPE_CHECKING:
    from probserve.client import Client


@dataclass(frozen=True, eq=False)
class Expression:
    family: str
    subject: str
    client: "Client | None"
    options: Mapping[str, Any]  # with the dtype, so that every step computes in the same one
    constants: Mapping[str, Any]  # the inputs that are not operands, as the library takes them
    result_dtype: str
    traced: Sequence[str] = ()  # the parameters that give NaN outside their domains, not an error

    @cached_property
    def operation(self) -> Operation:
        return find_operation(self.family, self.subject)

    @property
    def highest_order(self) -> int:
        return self.operation.family.highest_order(self.options)

    def constant(self, name: str) -> Array:
        value = self.constants[name]
        return _downloaded(self.client, value["ref"]) if _is_ref(value) else read_array(value, name)

    def plan(self, operands: Mapping[str, Shape]) -> Plan:
        """Checks the shapes, whose sizes may be a compiler's symbols."""
        operation, shapes = self.operation, {**self.constant_shapes, **operands}
        # Only a sum's shape depends on the number of groups, and `counted` makes that known.
        count = self._group_count(shapes, unknown=1)
        options = (self.options.get(name, each.default) for name, each in operation.options.items())
        choices = tuple(tuple(each) if isinstance(each, list) else each for each in options)
        signature = tuple((name, shape, FLOAT64) for name, shape in shapes.items())
        can_be_cached = all(type(size) is int for shape in shapes.values() for size in shape)
        make = make_plan if can_be_cached else make_plan.__wrapped__
        return make(operation, signature, choices, count)

    def counted(self, operands: Mapping[str, Any], largest: Callable[[Any], int]) -> "Expression":
        """Checks the shapes, and adds `num_groups` if only the index can give a sum's length.

        `largest` reads an operand's largest element, and fails while it is being traced.
        """
        index, shapes = self.operation.index, {n: tuple(a.shape) for n, a in operands.items()}
        is_sum = self.plan(shapes).layout.summed_to is not None
        if not is_sum or self._group_count(self.constant_shapes | shapes, unknown=-1) != -1:
            return self
        if index in self.constants:
            last = int(cast(to_array(self.constant(index), index), INT64, index).max(initial=-1))
        else:
            try:
                last = largest(operands[index]) if all(shapes[index]) else -1
            except (RuntimeError, TypeError) as error:
                cause = f"The values of {index} cannot be read here, so the number of groups"
                raise InvalidInput(f"{cause} is unknown. Give num_groups.", field=index) from error
        return replace(self, options={**self.options, "num_groups": max(last + 1, 0)})

    @cached_property
    def constant_shapes(self) -> dict[str, Shape]:
        blanks = {n: _blank(self.client, v["ref"]) for n, v in self.constants.items() if _is_ref(v)}
        return {n: read_array(v, n).shape for n, v in {**self.constants, **blanks}.items()}

    def _group_count(self, shapes: Mapping[str, Shape], unknown: int) -> int | None:
        """None without groups, and `unknown` if it takes the index's values to tell."""
        operation, declared = self.operation, self.options.get("num_groups")
        if declared is None and operation.index not in shapes:
            return None
        count = group_count_from(operation, shapes, declared)
        return unknown if count is None else count


def read_expression(
    operation: Operation,
    client: "Client | None",
    arguments: Mapping[str, Any],
    stand_ins: Mapping[str, Any],
    *,
    copies: bool = True,
) -> Expression:
    """`stand_ins` has, for each operand, a scalar that promotes as the operand does.

    With `copies`, the caller may refill its other arrays before a derivative is computed.
    """
    # The framework asks for derivatives. A caller's grad_output would change them unseen.
    ours = [*operation.named(Role.COTANGENT), *(each.on_request for each in operation.outputs)]
    known = [name for name in (*operation.tensors, *operation.options) if name not in ours]
    check_names(operation, arguments, known)

    given = {**arguments, **stand_ins}
    if client and (refs := [name for name in operation.tensors if _is_ref(given.get(name))]):
        # Beside a bare id, a client counts Python's numbers as 64-bit.
        given |= {
            n: np.array(v)
            for n, v in given.items()
            if n not in operation.options and isinstance(v, int | float)
        }
        given |= {name: _blank(client, given[name]["ref"]) for name in refs}
    read = read_arguments(operation, given)
    is_complete = read.arrays.keys() >= {*operation.required}  # or else the plan refuses it
    promoted = promoted_dtype(operation, read.signature) if is_complete else FLOAT64
    dtype = read.options["dtype"] or dtype_name(promoted)
    options = {n: v for n, v in read.options.items() if v != operation.default_options[n]}

    constants = {name: arguments[name] for name in read.arrays if name not in stand_ins}
    arrays = {**read.arrays, **read.masked}
    for name, value in constants.items():
        if copies and not isinstance(value, int | float | dict | Kept):
            constants[name] = arrays[name].copy("K")
    result_dtype = FLOAT64 if read.masked else operation.result_dtype or np.dtype(dtype)
    return Expression(
        operation.family.name,
        operation.subject,
        client,
        options | {"dtype": dtype},
        constants,
        dtype_name(result_dtype),
    )


def leaves(nested: Any, depth: int = NUMPY_MAX_RANK) -> Iterator[Any]:
    """What nested lists hold, leaving out any list of plain numbers."""
    if not isinstance(nested, list | tuple):
        yield nested
    elif depth and not leaf_types(nested) <= {int, float}:
        for each in nested:
            yield from leaves(each, depth - 1)


def stacked(
    nested: Any, name: str, convert: Callable[[Any], Any], stack: Callable[[list[Any]], Any]
) -> Any:
    """Nested lists as one array of the framework, so that gradients reach the arrays in them."""
    if not isinstance(nested, list | tuple) or not nested:
        return convert(nested)
    parts = [stacked(each, name, convert, stack) for each in nested]
    if any(part.shape != parts[0].shape for part in parts):
        raise InvalidInput(f"The members of {name} differ in shape: it is ragged.", field=name)
    return stack(parts)


def keeps_16_bits(operation: Operation, name: str) -> bool:
    """Whether the input may not be widened: a Dirichlet's support depends on its rounding."""
    return operation.has_components and name == operation.sample


def _is_ref(value: object) -> bool:
    return isinstance(value, dict) and value.keys() == {"ref"}


def _downloaded(client: Any, ref: str) -> Array:
    kept = {"ref": ref}
    try:
        return np.asarray(client.elementwise("maximum", kept, kept).result)
    except InvalidInput:  # the operators lack its dtype
        return np.asarray(client.elementwise("maximum", kept, kept, dtype=FLOAT64).result)


@functools.lru_cache(1024)
def _blank(client: "Client | None", ref: str) -> Array:
    """An array with the shape and dtype behind an id, and no memory. The id is a hash of both."""
    array = _downloaded(client, ref)
    return np.broadcast_to(np.zeros((), array.dtype), array.shape)
