"""From a job's arrays to those of a call."""

from collections.abc import Callable

import numpy as np

from probserve.backends.protocol import Call, GroupIndex, Outputs
from probserve.domains import extremes
from probserve.engine.plan import Job
from probserve.tensors import INT64, Array, cast, is_on_card, refuse_first

Compute = Callable[[Call], Outputs]


def lined_up(job: Job) -> list[Array]:
    """The arrays of `plan.shapes`, converted and in one rank. A card converts its own later."""
    dtype, given, arrays = job.plan.dtype, job.arrays, []
    for name, shape in job.plan.lined_up:
        array = given[name]
        if array.dtype is not dtype and not is_on_card(array):
            array = cast(array, dtype, name)
        arrays.append(array if array.shape == shape else array.reshape(shape))
    return arrays


def groups_of(job: Job) -> GroupIndex | None:
    operation, layout = job.plan.operation, job.plan.layout
    if layout.group_count is None:
        return None
    name, count = operation.index, layout.group_count
    index = cast(job.arrays[name], INT64, name)
    if index.size and not all(0 <= each < count for each in extremes(index, job.kept)):
        complaint = f"must be at least 0 and less than the number of groups, {count}"
        refuse_first((index < 0) | (index >= count), name, complaint)
    is_grouped = [each in layout.grouped for each in job.plan.shapes if each != operation.weight]
    return GroupIndex(index.reshape(layout.lined_up[name]), count, is_grouped)


def call_of(job: Job) -> Call:
    """The one call that is all of most jobs."""
    plan, inputs, weight = job.plan, lined_up(job), None
    if name := plan.operation.weight:
        is_given = name in plan.shapes
        weight = inputs.pop() if is_given else np.array(1, plan.dtype, ndmin=len(plan.layout.space))
    return plan.make_call(inputs, weight, groups_of(job), job.kept)
