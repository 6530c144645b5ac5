"""How many groups a request has, and whether its indices fit."""

from collections.abc import Mapping

from probserve.catalog.operations import GROUPS, Operation
from probserve.errors import InvalidInput
from probserve.tensors import INT64, Array, cast, refuse_first


def count_groups(
    operation: Operation, arrays: Mapping[str, Array], declared: int | None
) -> int | None:
    """None if there are none. Looks at the indices only if nothing else says."""
    if GROUPS.name not in arrays:
        if declared is not None:
            raise InvalidInput("num_groups needs groups.", field="num_groups")
        return None
    if declared is not None:
        return declared
    lengths = [
        len(arrays[name])
        for name in operation.input_names[1:]
        if name in arrays and arrays[name].ndim > operation.has_components
    ]
    if lengths:
        return next((length for length in lengths if length != 1), 1)
    index = cast(arrays[GROUPS.name], INT64, GROUPS.name)
    return max(int(index.max()) + 1, 0) if index.size else 0


def checked_index(groups: Array, count: int) -> Array:
    index = cast(groups, INT64, GROUPS.name)
    if index.size and not 0 <= int(index.min()) <= int(index.max()) < count:
        complaint = f"must be at least 0 and less than the number of groups, {count}"
        refuse_first((index < 0) | (index >= count), GROUPS.name, complaint)
    return index
