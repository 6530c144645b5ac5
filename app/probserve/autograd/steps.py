"""An expression's value and derivatives, and the rules that lead from each to the next.

Think of the scalar that comes of multiplying the nth derivative by a cotangent and n tangents, its
factors. A step is given the inputs and all factors but one, and returns the gradient for that one:

    factors given           wanted     the step is
    none                    result     the value
    a tangent               result     a Jacobian-vector product
    a cotangent             inputs     a vector-Jacobian product
    a cotangent, a tangent  inputs     a Hessian-vector product
    two tangents            result     a second directional derivative

A step is linear in each factor, so a derivative of a step is another step. Each framework therefore
needs one primitive.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from probserve.autograd.expression import Expression
from probserve.engine.shapes import Layout
from probserve.errors import InvalidInput
from probserve.fields import GRADIENTS
from probserve.tensors import Shape

RESULT = "result"  # names an array of the result's shape, as an input's name does for its shape

Slot = dict[str, Any]  # arrays by name: the inputs, or one factor
Application = tuple["Step", list[Any]]  # a step and its operands


@dataclass(frozen=True, eq=False)
class Step:
    expression: Expression
    slots: Sequence[Sequence[str]]  # the operands' names: the inputs, then each factor
    wanted: Sequence[str] = (RESULT,)
    # How many leading axes `vmap` has added to every array. An input's may have size 1.
    batch_rank: int = 0

    @property
    def order(self) -> int:
        return len(self.slots) - 1

    @cached_property
    def byproducts(self) -> dict[str, str]:
        """From the gradients that come with a `loglik` to their parameters.

        They follow the value as outputs, and join the inputs of its derivatives, which can often do
        without a second call. They are never differentiated.
        """
        outputs = self.expression.operation.outputs
        return {o.name: o.key for o in outputs if o.within == GRADIENTS and o.key in self.slots[0]}

    @property
    def outputs(self) -> list[str]:
        return [*self.wanted, *(() if self.order else self.byproducts)]

    @property
    def places(self) -> list[tuple[int, str]]:
        """Each operand's slot and name."""
        return [(position, name) for position, slot in enumerate(self.slots) for name in slot]

    def by_slot(self, arrays: Iterable[Any]) -> list[Slot]:
        """Sorts an array for each operand, and leaves out None."""
        remaining = iter(arrays)
        return [_named(names, remaining) for names in self.slots]

    def batch(self, arrays: Iterable[Any]) -> Shape:
        leading = [(1,) * self.batch_rank, *(each.shape[: self.batch_rank] for each in arrays)]
        return tuple(next((s for s in sizes if s != 1), 1) for sizes in zip(*leading, strict=True))

    def layout(self, inputs: Slot) -> Layout:
        """That of one member of the batch."""
        names = [name for name in inputs if name not in self.byproducts]
        return self.expression.plan({n: self._unbatched(inputs[n]) for n in names}).layout

    def output_forms(self, operands: Sequence[Any]) -> list[tuple[Shape, Any]]:
        """Each output's shape, and the input whose dtype it has, or None for the result's."""
        inputs, batch = self.by_slot(operands)[0], self.batch(operands)
        shapes = {name: self._unbatched(each) for name, each in inputs.items()}
        shapes |= {key: shapes[name] for key, name in self.byproducts.items()}
        shapes[RESULT] = self.layout(inputs).shape
        return [(batch + shapes[name], inputs.get(name)) for name in self.outputs]

    def batched(
        self,
        operands: Sequence[Any],
        axes: Sequence[int | None],
        move_axis: Callable[..., Any],
        broadcast: Callable[..., Any],
    ) -> Application:
        """Under `vmap`, which maps these axes. The functions are the framework's."""
        pairs = list(zip(operands, axes, strict=True))
        size = next(array.shape[axis] for array, axis in pairs if axis is not None)
        arrays = [a[None] if axis is None else move_axis(a, axis, 0) for a, axis in pairs]
        count = len(self.slots[0])
        factors = [broadcast(each, (size, *each.shape[1:])) for each in arrays[count:]]
        return replace(self, batch_rank=self.batch_rank + 1), arrays[:count] + factors

    def forward_terms(
        self, operands: Sequence[Any], byproducts: Sequence[Any], tangents: Sequence[Any]
    ) -> Iterator[Application]:
        """The steps whose outputs add up to the tangents of what is wanted. None is a 0."""
        for position, factor in enumerate(self.by_slot(tangents)):
            if moved := {n: each for n, each in factor.items() if n not in self.byproducts}:
                yield self._with_factor(operands, byproducts, position, moved, self.wanted)

    def backward_term(
        self,
        operands: Sequence[Any],
        byproducts: Sequence[Any],
        cotangents: Sequence[Any],
        position: int,
        names: Sequence[str],
    ) -> Application:
        """The step that gives the gradients of these operands, of the slot at `position`."""
        factor = _named(self.wanted, iter(cotangents))
        return self._with_factor(operands, byproducts, position, factor, names)

    def check(self) -> None:
        """Refuses a derivative that is not offered."""
        names = (name for slot in (*self.slots[1:], self.wanted) for name in slot if name != RESULT)
        check_gradients(self.expression, names)
        if self.order > self.expression.highest_order:
            lack = "third" if self.order > 2 else "second"
            raise NotImplementedError(
                f"probserve cannot differentiate its gradients here: this {self.expression.family} "
                f"has no {lack} derivatives. There are second derivatives for loglik, and for pdf "
                "with is_log and check_support."
            )

    def _unbatched(self, array: Any) -> Shape:
        return tuple(array.shape[self.batch_rank :])

    def _with_factor(
        self,
        operands: Sequence[Any],
        byproducts: Sequence[Any],
        position: int,
        factor: Slot,
        wanted: Sequence[str],
    ) -> Application:
        """A change in the inputs adds a factor, and a change in a factor takes its place."""
        slots = self.by_slot(operands)
        if not self.order:
            slots[0] |= zip(self.byproducts, byproducts, strict=True)
        if position:
            slots[position] = factor
        else:
            slots.append(factor)
        step = replace(self, slots=[[*slot] for slot in slots], wanted=wanted)
        return step, [array for slot in slots for array in slot.values()]


def check_gradients(expression: Expression, names: Iterable[str]) -> None:
    operation = expression.operation
    own = [output.key for output in operation.outputs if output.within == GRADIENTS]
    for name in names:
        if name not in (own or operation.input_names):
            remedy = "Detach it, or stop its gradient"
            raise InvalidInput(f"There is no gradient for {name} here. {remedy}.", field=name)


def _named(names: Sequence[str], arrays: Iterator[Any]) -> Slot:
    return {name: array for name, array in zip(names, arrays, strict=False) if array is not None}
