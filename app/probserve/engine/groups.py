"""How many groups a request has, and whether its indices fit."""

from collections.abc import Mapping

from probserve.engine.operation import Operation
from probserve.errors import InvalidInput
from probserve.fields import Role
from probserve.tensors import INT64, Array, cast, refuse_first


def count_groups(operation: Operation, arrays: Mapping[str, Array], declared: int | None) -> int:
    """Reads the index only if neither `declared` nor a parameter's length gives the count."""
    if operation.index not in arrays:
        raise InvalidInput("num_groups needs groups.", field="num_groups")
    if declared is not None:
        return declared
    lengths = [
        len(arrays[name])
        for name in operation.named(Role.PARAMETER)
        if name in arrays and arrays[name].ndim > operation.has_components
    ]
    if lengths:
        return next((length for length in lengths if length != 1), 1)
    index = cast(arrays[operation.index], INT64, operation.index)
    return max(int(index.max()) + 1, 0) if index.size else 0


def checked_index(groups: Array, count: int, name: str) -> Array:
    index = cast(groups, INT64, name)
    if index.size and not 0 <= int(index.min()) <= int(index.max()) < count:
        complaint = f"must be at least 0 and less than the number of groups, {count}"
        refuse_first((index < 0) | (index >= count), name, complaint)
    return index
