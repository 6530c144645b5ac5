"""Shape inference. It looks at no data and allocates nothing."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

from probserve.catalog.operations import EXPOSURE, GRAD_OUTPUT, GROUPS, WEIGHTS, Operation
from probserve.errors import InvalidInput
from probserve.tensors import Shape


@dataclass(frozen=True, slots=True)
class Layout:
    shape: Shape  # the result's
    space: Shape  # of all evaluations: the result's axes, any observations', any components'
    components: Shape
    lined_up: Mapping[str, Shape]  # each tensor, in the rank of the space
    group_count: int | None
    grouped: frozenset[str]  # the parameters that have one entry a group


@functools.lru_cache(256)
def infer(
    operation: Operation, named_shapes: tuple[tuple[str, Shape], ...], group_count: int | None
) -> Layout:
    given = dict(named_shapes)
    inputs = {name: given[name] for name in operation.input_names if name in given}
    components = _components(inputs) if operation.has_components else ()
    batches = {name: shape[: len(shape) - len(components)] for name, shape in inputs.items()}
    for name in (WEIGHTS.name, EXPOSURE.name):
        if name in given:
            batches[name] = _like_the_sample(name, given, len(batches["sample"]))

    grouped: dict[str, Shape] = {}
    if group_count is not None:
        grouped = _grouped(operation, given, batches, group_count)
        batches |= dict.fromkeys(grouped, ())
        batches[GROUPS.name] = given[GROUPS.name]
    elif operation.sums_observations:
        batches = _with_observations_last(operation, given, batches)

    shape = space = _stretched(operation, given, batches)
    if operation.sums_observations:
        shape = space[:-1] if group_count is None else (group_count,)
    if GRAD_OUTPUT.name in given:
        batches[GRAD_OUTPUT.name] = given[GRAD_OUTPUT.name]
        _check_grad_output(operation, given[GRAD_OUTPUT.name], shape)

    lined_up = {
        name: padded(operation, batch, len(space))
        + (components if name in inputs else (1,) * len(components))
        for name, batch in (batches | grouped).items()
    }
    return Layout(shape, space + components, components, lined_up, group_count, frozenset(grouped))


def padded(operation: Operation, shape: Shape, rank: int) -> Shape:
    """`shape` lined up with a result of `rank` axes. Axes past that rank are cut off."""
    if operation.lines_up_from_the_end:
        return ((1,) * rank + shape)[len(shape) :]
    return (shape + (1,) * rank)[:rank]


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


def _like_the_sample(name: str, given: Mapping[str, Shape], rank: int) -> Shape:
    """A shorter shape could mean rows or observations, so it is refused."""
    shape = given[name]
    if len(shape) == rank:
        return shape
    if shape in ((), (1,)):
        return (1,) * rank
    raise InvalidInput(
        f"{name} {list(shape)} must be a scalar, or of rank {rank} to match sample "
        f"{list(given['sample'])}. An axis of size 1 stretches: [1, S] serves each row of [B, S].",
        field=name,
    )


def _grouped(
    operation: Operation, given: Mapping[str, Shape], batches: Mapping[str, Shape], count: int
) -> dict[str, Shape]:
    """The parameters that have one entry a group."""
    if len(batches["sample"]) != 1 or given[GROUPS.name] != batches["sample"]:
        raise InvalidInput(
            f"groups {list(given[GROUPS.name])} must be a flat list with an entry for each "
            f"observation, of a sample that is flat too. sample is {list(given['sample'])}.",
            field=GROUPS.name,
        )
    grouped: dict[str, Shape] = {}
    for name, batch in batches.items():
        is_parameter = name in operation.input_names[1:]
        length, each = (count, "group") if is_parameter else (batches["sample"][0], "observation")
        if batch not in ((), (1,), (length,)):
            raise InvalidInput(
                f"{name} {list(given[name])} must have one value for all, or one for each {each}: "
                f"{length}.",
                field=name,
            )
        if is_parameter and batch not in ((), (1,)):
            grouped[name] = batch
    return grouped


def _with_observations_last(
    operation: Operation, given: Mapping[str, Shape], batches: Mapping[str, Shape]
) -> dict[str, Shape]:
    if not batches["sample"]:
        raise InvalidInput(
            f"sample {list(given['sample'])} needs an axis of observations to sum over.",
            field="sample",
        )
    parameters = operation.input_names[1:]
    full = {name: (*batch, 1) if name in parameters else batch for name, batch in batches.items()}
    rank = max(map(len, full.values())) - 1
    return {name: padded(operation, batch[:-1], rank) + batch[-1:] for name, batch in full.items()}


def _stretched(
    operation: Operation, given: Mapping[str, Shape], batches: Mapping[str, Shape]
) -> Shape:
    rank = max(map(len, batches.values()))
    result = [1] * rank
    set_by: dict[int, str] = {}
    for name, batch in batches.items():
        for axis, size in enumerate(padded(operation, batch, rank)):
            if size == 1:
                continue
            if axis in set_by and size != result[axis]:
                raise _mismatch(operation, given, set_by[axis], name)
            result[axis], set_by[axis] = size, name
    return tuple(result)


def _rule(operation: Operation) -> str:
    end = "trailing" if operation.lines_up_from_the_end else "leading"
    summed = " The observations' axis is set aside first." * operation.sums_observations
    return f"Shapes line up from their {end} axes, and only an axis of size 1 stretches.{summed}"


def _mismatch(
    operation: Operation, shapes: Mapping[str, Shape], earlier: str, later: str
) -> InvalidInput:
    return InvalidInput(
        f"{later} {list(shapes[later])} does not line up with {earlier} {list(shapes[earlier])}. "
        + _rule(operation),
        field=later,
    )


def _check_grad_output(operation: Operation, shape: Shape, result: Shape) -> None:
    rank = max(len(shape), len(result))
    pairs = zip(padded(operation, shape, rank), padded(operation, result, rank), strict=True)
    if any(size not in (1, wanted) for size, wanted in pairs):
        raise InvalidInput(
            f"grad_output {list(shape)} does not fit the result {list(result)}, "
            f"which it may not enlarge. {_rule(operation)}",
            field=GRAD_OUTPUT.name,
        )
