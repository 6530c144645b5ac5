"""The warning for shapes that the frameworks' own densities would line up in another way."""

from collections.abc import Iterator, Mapping
from typing import Any

from probserve.autograd.expression import Expression
from probserve.engine.arguments import warn_the_caller
from probserve.tensors import Shape

# Python's own record is cleared whenever a library changes the filters, and tracing repeats a call.
_given: set[str] = set()


def warn_of_two_readings(module: str, expression: Expression, operands: Mapping[str, Any]) -> None:
    for message in _warnings(expression, {name: tuple(a.shape) for name, a in operands.items()}):
        message = f"In {module}.{expression.family} of {expression.subject}, {message}"
        if message not in _given:
            warn_the_caller(message)
            _given.add(message)


def _warnings(expression: Expression, operands: Mapping[str, Shape]) -> Iterator[str]:
    """They give no sizes, which may be a compiler's symbols."""
    operation, layout = expression.operation, expression.plan(operands).layout
    if not operation.sample or layout.group_count is not None:
        return
    given, rank = {**expression.constant_shapes, **operands}, len(layout.shape)
    # Components, and the observations of a sum, are last in either reading.
    aside = {operation.sample: len(layout.space) - rank}
    shapes = {
        name: given[name][: len(given[name]) - aside.get(name, len(layout.components))]
        for name in operation.input_names
    }
    full = {name: shape for name, shape in shapes.items() if len(shape) == rank}
    ambiguous = {
        name: len(shape)
        for name, shape in shapes.items()
        if len(shape) < rank
        and any(size != 1 for size in shape)
        and all(_fits_the_end(shape, each) for each in full.values())
    }
    if full and ambiguous:
        leading = (f"{n}[{_index(own, rank - own)}]" for n, own in ambiguous.items())
        trailing = (f"{n}[{_index(0, rank - own)}]" for n, own in ambiguous.items())
        yield (
            f"{' and '.join(ambiguous)} could line up with the leading or the trailing axes of "
            f"{next(iter(full))}. probserve takes the leading ones, where NumPy, PyTorch and JAX "
            f"take the trailing ones. For the leading axes without a warning, pass "
            f"{' and '.join(leading)}. For the trailing axes, pass {' and '.join(trailing)}."
        )


def _fits_the_end(shape: Shape, longer: Shape) -> bool:
    return all(a == b or 1 in (a, b) for a, b in zip(shape[::-1], longer[::-1], strict=False))


def _index(kept_axes: int, new_axes: int) -> str:
    return ", ".join([":"] * kept_axes + ["None"] * new_axes)
