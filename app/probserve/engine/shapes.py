"""The steps of shape inference, which a family puts together. They read and allocate no array."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from probserve.engine.operation import Operation, Options
from probserve.errors import InvalidInput
from probserve.fields import Role
from probserve.tensors import Shape


@dataclass(frozen=True, slots=True)
class Layout:
    shape: Shape  # the result's
    space: Shape  # of all evaluations: the result's axes, any observations', any components'
    components: Shape
    lined_up: Mapping[str, Shape]  # each tensor, in the rank of the space
    group_count: int | None
    grouped: frozenset[str]  # the parameters that have one entry a group
    summed_to: Shape | None  # `shape` in the rank of the space, if the result is a sum
    unknowns: int = 0  # how many parameters or coefficients each sum has
    predictions: int = 0  # and how many means it predicts
    model: Any = None  # a model's: a function that gives it, checked and compiled
    cost: int = 0  # and that of one evaluation


class InputShapes:
    """The inputs' shapes without their components, checked against their roles."""

    def __init__(
        self,
        operation: Operation,
        given: Mapping[str, Shape],
        group_count: int | None,
        options: Options,
    ) -> None:
        self.options = options
        self.operation, self.given, self.group_count = operation, given, group_count
        lined_up = given.keys() - operation.apart
        inputs = {name: given[name] for name in operation.input_names if name in lined_up}
        self._components = _components(inputs) if operation.has_components else ()
        self.shapes = {n: each[: len(each) - len(self._components)] for n, each in inputs.items()}
        for name in self.named(Role.PER_OBSERVATION):
            self.shapes[name] = self._like_the_sample(name)
        self._grouped: dict[str, Shape] = {}
        if group_count is not None:
            self._grouped = self._grouped_parameters(group_count)
            self.shapes |= dict.fromkeys(self._grouped, ())
            self.shapes[operation.index] = given[operation.index]

    def named(self, role: Role) -> list[str]:
        return [name for name in self.operation.named(role) if name in self.given]

    def stretched(self) -> Shape:
        """The shape that they all stretch to."""
        family, rank = self.operation.family, max(map(len, self.shapes.values()))
        result = [1] * rank
        set_by: dict[int, str] = {}
        for name, batch in self.shapes.items():
            for axis, size in enumerate(family.padded(batch, rank)):
                if size == 1:
                    continue
                if axis in set_by and size != result[axis]:
                    both = f"{self._shown(name)} does not line up with {self._shown(set_by[axis])}"
                    raise InvalidInput(f"{both}. {family.shape_rule}", field=name)
                result[axis], set_by[axis] = size, name
        return tuple(result)

    def layout(self, sums: Shape | None = None) -> Layout:
        """The result has the shape `sums`, or by default an element for each evaluation."""
        operation, components, space = self.operation, self._components, self.stretched()
        shape = space if sums is None else sums
        cotangents = {name: self._within(name, shape) for name in self.named(Role.COTANGENT)}
        lined_up = {
            name: operation.family.padded(batch, len(space))
            + (components if name in operation.input_names else (1,) * len(components))
            for name, batch in (self.shapes | self._grouped | cotangents).items()
        }
        space += components
        summed_to = None if sums is None else sums + (1,) * (len(space) - len(sums))
        grouped = frozenset(self._grouped)
        return Layout(shape, space, components, lined_up, self.group_count, grouped, summed_to)

    def _shown(self, name: str) -> str:
        return f"{name} {list(self.given[name])}"

    def _like_the_sample(self, name: str) -> Shape:
        """A shorter shape could mean rows or observations, so it is refused."""
        sample, shape = self.operation.sample, self.given[name]
        rank = len(self.shapes[sample])
        if shape in ((), (1,)):
            return (1,) * rank
        if rank in (0, len(shape)):  # a scalar sample has no observations to confuse with rows
            return shape
        may_be_by_set = self.operation.tensors[name].may_be_by_set and not self.operation.is_sum
        if may_be_by_set and len(shape) < rank:
            return shape
        raise InvalidInput(
            f"{self._shown(name)} must be a scalar, or of rank {rank} to match "
            f"{self._shown(sample)}. "
            "An axis of size 1 stretches: [1, S] serves each row of [B, S].",
            field=name,
        )

    def _grouped_parameters(self, count: int) -> dict[str, Shape]:
        sample, index = self.operation.sample, self.operation.index
        observations, parameters = self.shapes[sample], self.named(Role.PARAMETER)
        if len(observations) != 1 or self.given[index] != observations:
            raise InvalidInput(
                f"{self._shown(index)} must be a flat list with an entry for each observation, "
                f"of a sample that is flat too. {sample} is {list(self.given[sample])}.",
                field=index,
            )
        for name, batch in self.shapes.items():
            length, each = (
                (count, "group") if name in parameters else (*observations, "observation")
            )
            if batch not in ((), (1,), (length,)):
                complaint = f"must have one value for all, or one for each {each}: {length}"
                raise InvalidInput(f"{self._shown(name)} {complaint}.", field=name)
        return {n: self.shapes[n] for n in parameters if self.shapes[n] not in ((), (1,))}

    def _within(self, name: str, result: Shape) -> Shape:
        family, shape = self.operation.family, self.given[name]
        rank = max(len(shape), len(result))
        pairs = zip(family.padded(shape, rank), family.padded(result, rank), strict=True)
        if any(size not in (1, wanted) for size, wanted in pairs):
            raise InvalidInput(
                f"{self._shown(name)} does not fit the result {list(result)}, "
                f"which it may not enlarge. {family.shape_rule}",
                field=name,
            )
        return shape


def _components(shapes: Mapping[str, Shape]) -> Shape:
    first, *others = shapes
    for name, shape in shapes.items():
        if not shape or shape[-1] < 2:
            raise InvalidInput(
                f"The last axis of {name} holds a vector's components, at least 2 of them, "
                f"but its shape is {list(shape)}.",
                field=name,
            )
    for name in others:
        if shapes[name][-1] != shapes[first][-1]:
            raise InvalidInput(
                f"{name} {list(shapes[name])} and {first} {list(shapes[first])} must have the "
                "same number of components on their last axis.",
                field=name,
            )
    return shapes[first][-1:]
