"""Computing a step on NumPy's or CuPy's arrays, by calls of the library or a client."""

import math
import sys
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from probserve import library
from probserve.autograd.steps import RESULT, Slot, Step
from probserve.engine.card_arrays import stretched
from probserve.engine.foreign_arrays import to_array
from probserve.fields import GRAD_OUTPUT, NUM_GROUPS, Role
from probserve.tensors import (
    FLOAT64,
    INT64,
    Array,
    Shape,
    cast,
    is_on_card,
    refuse_unknown_groups,
    widened,
)


@np.errstate(all="ignore")
def evaluate(step: Step, operands: Sequence[Array]) -> list[Array]:
    """The outputs, in their shapes. The caller converts them to their dtypes."""
    step.check()
    shapes = [shape for shape, _ in step.output_forms(operands)]
    inputs, *factors = step.by_slot(operands)
    calls = _Calls(step, inputs)
    if calls.batch and calls.layout.group_count is not None:
        return _member_by_member(step, operands, calls.batch, shapes)
    outputs = _derivative(calls, factors, step.wanted) if factors else calls.value()
    return [each.reshape(shape) for each, shape in zip(outputs, shapes, strict=True)]


def _member_by_member(
    step: Step, operands: Sequence[Array], batch: Shape, shapes: Sequence[Shape]
) -> list[Array]:
    """A sample with groups must be flat, so it can have no batch axis."""
    module = _module_of(*operands)
    outputs = [module.empty(shape, FLOAT64) for shape in shapes]

    def part(array: Array, member: Shape) -> tuple[slice, ...]:
        sizes = zip(member, batch, array.shape, strict=False)
        return tuple(slice(None) if 1 in both else slice(i, i + 1) for i, *both in sizes)

    for member in np.ndindex(batch):
        results = evaluate(step, [each[part(each, member)] for each in operands])
        for output, result in zip(outputs, results, strict=True):
            output[part(output, member)] = module.asarray(result)
    return outputs


def _derivative(calls: "_Calls", factors: list[Slot], wanted: Sequence[str]) -> list[Array]:
    # The cotangent goes last, if there is one.
    *tangent, last = sorted(factors, key=lambda factor: RESULT in factor)
    names = wanted if RESULT in last else [*last]
    if tangent:
        products = [calls.hessian_times(names, *moved) for moved in tangent[0].items()]
        partials = {name: sum(each[name] for each in products) for name in names}
    elif known := calls.known_partials(names):
        partials = known
    elif RESULT in last and calls.has_batch_of(last[RESULT]):
        return calls.gradients(names, last[RESULT])  # the usual backward pass: the kernels sum it
    else:
        partials = calls.partials(names)
    if RESULT not in last:
        total: Any = sum(_dot(calls.table(name, last[name]), partials[name]) for name in names)
        return [total]
    weights = calls.as_float(last[RESULT])[..., None]
    return [calls.summed(name, _times(weights, partials[name])) for name in names]


class _Calls:
    """What can be asked about one set of inputs, and how arrays line up with the answers.

    A table has any batch axes, then the result's, then one for an input's components, or of size 1.
    """

    def __init__(self, step: Step, inputs: Slot) -> None:
        self._step, self._expression = step, step.expression
        self._operation, self._module = step.expression.operation, _module_of(*inputs.values())
        self._operands = {n: each for n, each in inputs.items() if n not in step.byproducts}
        self._known = {name: inputs[key] for key, name in step.byproducts.items() if key in inputs}
        self.layout, batch = step.layout(inputs), step.batch(self._operands.values())
        self.batch = () if math.prod(batch) == 1 else batch
        self._components = self.layout.components or (1,)
        # Where each observation has a result, these parameters are looked up by its group.
        self._looked_up = self.layout.grouped if self.layout.summed_to is None else ()

    def value(self) -> list[Array]:
        parameters = self._step.byproducts.values()
        result = self._call(self._expression.family, self._arguments(parameters))
        value = getattr(result, self._operation.value_name)
        return [value, *(result.gradients[name] for name in parameters)]

    def has_batch_of(self, array: Array) -> bool:
        return self._step.batch([array]) == self._step.batch(self._operands.values())

    def gradients(self, names: Sequence[str], cotangent: Array) -> list[Array]:
        weights = {GRAD_OUTPUT.name: cotangent.reshape(self.batch + self.layout.shape)}
        gradients = self._gradients(names, self._arguments(names) | weights).gradients
        return [gradients[name] for name in names]

    def known_partials(self, names: Sequence[str]) -> Slot | None:
        """The gradients that came with the value, unless several results share a parameter."""
        if all(n in self._known and self._result_sizes(n) == self.layout.shape for n in names):
            return {name: self.table(name, self._known[name]) for name in names}
        return None

    def partials(self, names: Sequence[str]) -> Slot:
        """Tables, from a call in which each result has its own copy of these inputs."""
        return self._tables(self._gradients(names, self._by_result(names)).gradients, names)

    def hessian_times(self, names: Sequence[str], along: str, tangent: Array) -> Slot:
        """Tables of how these inputs' partials change, as the input `along` moves by `tangent`."""
        change, place = self.table(along, tangent), self._operation.named(Role.PARAMETER).index
        if self.layout.summed_to is not None:
            rows = self._likelihood_hessian[..., place(along), :]
            return {n: _dot(change[..., None, :], rows[..., place(n), :, :]) for n in names}
        has_unlike = bool(self.layout.components) and along in names
        options = {"along": along, "include_value": has_unlike}
        row = self._gradients(names, self._by_result(names) | options)
        products = {n: _times(change, t) for n, t in self._tables(row.gradients, names).items()}
        if has_unlike:  # every pair of unlike components has the same second derivative
            others = change.sum(-1, keepdims=True) - change
            products[along] += _times(others, self.as_float(row.density)[..., None])
        return products

    def table(self, name: str, array: Array) -> Any:
        """From an array in the shape of that input."""
        leading = array.shape[: self._step.batch_rank]
        array = self.as_float(array).reshape(leading + self._result_sizes(name) + self._components)
        return array.take(self._index(array), -2) if name in self._looked_up else array

    def summed(self, name: str, table: Array) -> Any:
        """The reverse of `table`."""
        own, rank = self._result_sizes(name), self._step.batch_rank
        if name not in self._looked_up:
            return table.sum(tuple(rank + axis for axis, size in enumerate(own) if size == 1))
        totals = self._module.zeros(table.shape[:rank] + own + self._components)
        self._module.add.at(totals, (..., self._index(totals), slice(None)), table)
        return totals

    def as_float(self, array: Array) -> Any:
        """In float64, and on the card if any input is."""
        if self._module is np or not is_on_card(array):
            array = to_array(array, RESULT)
        return self._module.asarray(widened(array), FLOAT64)

    @cached_property
    def _likelihood_hessian(self) -> Any:
        """With an axis of parameters and one of components, twice."""
        hessian = self._call("loglik", self._arguments() | {"include_hessian": True}).hessian
        block = (len(self._operation.named(Role.PARAMETER)), *self._components)
        return self.as_float(hessian).reshape(hessian.shape[:-2] + block + block)

    def _tables(self, gradients: Slot, names: Sequence[str]) -> Slot:
        shape = self.batch + self.layout.shape + self._components
        return {name: self.as_float(gradients[name]).reshape(shape) for name in names}

    def _call(self, function: str, arguments: Slot) -> Any:
        service = self._expression.client or library
        return getattr(service, function)(self._expression.subject, **arguments)

    def _gradients(self, names: Sequence[str], arguments: Slot) -> Any:
        """The result of a call that has at least these gradients."""
        function = self._expression.family
        if self.layout.summed_to is not None:
            return self._call(function, arguments)
        return self._call(f"{function}_grad", {"wrt": names, "include_value": False} | arguments)

    def _arguments(self, apart: Collection[str] = ()) -> Slot:
        """Each member of the batch gets its own copy of the inputs `apart`, for their gradients.

        Without a batch, the inputs are as the caller gave them, and errors name them so.
        """
        expression, rank = self._expression, self._step.batch_rank
        arguments = {**expression.options, **expression.constants}
        if self._step.order:
            arguments.pop("keep", None)
        if not self.batch:
            return arguments | {n: a.reshape(a.shape[rank:]) for n, a in self._operands.items()}
        given = [n for n in self.layout.lined_up if n in arguments or n in self._operands]
        arguments |= {name: self._lined_up(name) for name in given}
        return arguments | {
            n: stretched(arguments[n], self.batch + arguments[n].shape[rank:]) for n in apart
        }

    def _by_result(self, apart: Collection[str]) -> Slot:
        """As `_arguments`, but each result gets its own copy."""
        operation, layout, arguments = self._operation, self.layout, self._arguments()
        if operation.sample in apart:  # it gains axes, which these must have too
            per_observation = arguments.keys() & operation.named(Role.PER_OBSERVATION)
            arguments |= {name: self._lined_up(name) for name in per_observation}
        arguments |= {name: self._lined_up(name) for name in (*apart, *self._looked_up)}
        for name in self._looked_up:
            arguments[name] = arguments[name].take(self._index(arguments[name]), 0)
        if layout.summed_to is None:
            arguments.pop(operation.index, None)
            arguments.pop(NUM_GROUPS.name, None)
        shape = self.batch + layout.shape + layout.components
        return arguments | {name: stretched(arguments[name], shape) for name in apart}

    def _result_sizes(self, name: str) -> Shape:
        """The input's sizes along the result's axes."""
        return self.layout.lined_up[name][: len(self.layout.shape)]

    def _lined_up(self, name: str) -> Array:
        """The input with an axis for each of the batch's and the result's."""
        shape, components = self.layout.lined_up[name], self.layout.components
        role = self._operation.tensors[name].role
        if role is Role.PARAMETER:
            shape = self._result_sizes(name) + components
        elif name not in self._operation.input_names:
            shape = shape[: len(shape) - len(components)]
        if name in self._operands:
            array: Array = self._operands[name]
            return array.reshape(array.shape[: len(self.batch)] + shape)
        return self._expression.constant(name).reshape((1,) * len(self.batch) + shape)

    def _index(self, into: Array) -> Any:
        return _module_of(into).asarray(self._checked_index)

    @cached_property
    def _checked_index(self) -> Array:
        name = self._operation.index
        index = cast(to_array(self._lined_up(name), name), INT64, name)
        refuse_unknown_groups(index, self.layout.group_count or 0, name)
        return index


def _module_of(*arrays: Array) -> Any:
    return sys.modules["cupy"] if any(map(is_on_card, arrays)) else np


def _times(weights: Array, terms: Any) -> Any:
    """A term of weight 0 adds exactly 0, as in the service's own gradients."""
    return _module_of(terms).where(weights == 0, 0, weights * terms)


def _dot(weights: Array, terms: Any) -> Any:
    return _times(weights, terms).sum(-1)
