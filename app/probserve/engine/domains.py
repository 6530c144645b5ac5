"""Converting the inputs to the plan's dtype, and checking that each lies in its domain."""

import math
from collections.abc import Mapping

import numpy as np

from probserve.catalog.inputs import Domain
from probserve.catalog.operations import GROUPS, Operation
from probserve.engine import shapes
from probserve.engine.groups import checked_index
from probserve.engine.plan import Plan
from probserve.tensors import Array, cast, refuse_first

_FEW = 4096


def admitted(plan: Plan, given: Mapping[str, Array]) -> dict[str, Array]:
    """Some or all of the plan's arrays: converted, checked and lined up."""
    layout = plan.layout
    arrays = {
        name: checked_index(array, layout.group_count or 0)
        if name == GROUPS.name
        else cast(array, plan.dtype, name)
        for name, array in given.items()
    }
    check_domains(plan.operation, arrays)
    return {name: array.reshape(layout.lined_up[name]) for name, array in arrays.items()}


def check_domains(operation: Operation, arrays: Mapping[str, Array]) -> None:
    """The arrays are in the operation's dtype, and in the shapes that the caller gave."""
    for entry in operation.tensors.values():
        if (array := arrays.get(entry.name)) is None:
            continue
        domain = entry.domain if array.dtype.kind == "f" else entry.integer_domain
        if domain and not _is_plainly_inside(array, domain):
            complaint = f"must be {domain.text}{_rounding_note(array)}"
            refuse_first(np.asarray(domain.excludes(array)), entry.name, complaint)
        if entry.exceeds and entry.exceeds in arrays:
            is_bad = _fails_to_exceed(operation, array, arrays[entry.exceeds])
            complaint = f"must be greater than {entry.exceeds}{_rounding_note(array)}"
            refuse_first(is_bad, entry.name, complaint)


def _rounding_note(array: Array) -> str:
    return f", once rounded to {array.dtype}" if array.dtype in (np.float16, np.float32) else ""


def _is_plainly_inside(array: Array, domain: Domain) -> bool:
    """Decides the everyday case from the extremes, with no temporary array."""
    if array.size <= 1:
        return not (array.size and domain.excludes(array.item()))
    if domain.excludes_zero and not array.all():
        return False
    least, most = _extremes(array)
    return not (math.isnan(least) or domain.excludes(least) or domain.excludes(most))


def _extremes(array: Array) -> tuple[float, float]:
    """The least is NaN if any is."""
    if array.size <= _FEW:  # finding a position has less overhead than a reduction, but may copy
        return array.item(array.argmin()), array.item(array.argmax())
    return float(array.min()), float(array.max())


def _fails_to_exceed(operation: Operation, upper: Array, lower: Array) -> Array:
    """In the shape of `upper`. Neither is stretched, for together they may be vast."""
    if lower.size == 0 or upper.size == 0:
        return np.zeros((), bool)
    rank = max(upper.ndim, lower.ndim)
    lined_up = upper.reshape(shapes.padded(operation, upper.shape, rank))
    lower = lower.reshape(shapes.padded(operation, lower.shape, rank))
    stretched = tuple(axis for axis in range(rank) if lined_up.shape[axis] < lower.shape[axis])
    highest = np.fmax.reduce(lower, axis=stretched, keepdims=True) if stretched else lower
    return np.asarray(lined_up <= highest).reshape(upper.shape)
