"""Shape inference. It looks at no data and allocates nothing."""

from collections.abc import Mapping

from probserve.catalog.operations import GRAD_OUTPUT, Operation
from probserve.errors import InvalidInput
from probserve.tensors import Shape


def infer(operation: Operation, shapes: Mapping[str, Shape]) -> tuple[Shape, Shape]:
    """The result's shape, and the components' axis (if any) that was set aside first."""
    given = {name: shapes[name] for name in operation.input_names}
    components = _components(given) if operation.has_components else ()
    batches = {name: shape[: len(shape) - len(components)] for name, shape in given.items()}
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

    if GRAD_OUTPUT.name in shapes:
        _check_grad_output(operation, shapes[GRAD_OUTPUT.name], tuple(result))
    return tuple(result), components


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


def _rule(operation: Operation) -> str:
    end = "trailing" if operation.lines_up_from_the_end else "leading"
    return f"Shapes line up from their {end} axes, and only an axis of size 1 stretches."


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
