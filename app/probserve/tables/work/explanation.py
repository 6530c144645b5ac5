"""In words, why some of a table's fits have no estimate or are on the boundary."""

from collections.abc import Iterator

import numpy as np

from probserve.engine.plan import Result
from probserve.engine.planning import make_job
from probserve.engine.runner import Engine
from probserve.errors import clipped
from probserve.estimation.outcomes import WORDS, Reason, Status
from probserve.fields import NUM_GROUPS, Role
from probserve.tables.work.summary import Summary
from probserve.tensors import Array

_OF_ONE_ROW = (Reason.OUTSIDE_SUPPORT, Reason.ZERO)
_BY_ROW = (Role.SAMPLE, Role.PER_OBSERVATION, Role.DESIGN)


def explanations(
    summary: Summary, result: Result, engine: Engine | None, *, with_boundaries: bool = False
) -> Iterator[str]:
    """A line for each reason, with the first group that has it and, given an engine, the row."""
    outputs = summary.outputs(result)
    if "reason" not in outputs:
        return
    is_told = with_boundaries | (outputs["status"] == Status.NO_ESTIMATE)
    is_told |= outputs["reason"] == Reason.RANK_DEFICIENT
    reasons = np.where(is_told, outputs["reason"], Reason.NONE)
    for reason in map(Reason, np.unique(reasons[reasons != Reason.NONE])):
        groups = np.flatnonzero(reasons == reason)
        who = "The fit"
        if summary.inputs.groups:
            who = f"Group '{clipped(summary.groups.name(groups[0]))}'"
            who += f" and {len(groups) - 1} more" if len(groups) > 1 else ""
        line = f"{who}: {WORDS[reason]}"
        if engine and reason in _OF_ONE_ROW:
            row = _first_row_at_fault(summary, int(groups[0]), reason, engine)
            line += f", first in row {summary.inputs.table.row_name(row)}"
        yield f"{line}."


def _first_row_at_fault(summary: Summary, group: int, reason: Reason, engine: Engine) -> int:
    """Fits ever shorter stretches of the group's rows, so that the rules stay in one place."""
    plan, arrays = summary.job.plan, summary.job.arrays
    operation = plan.operation
    width = len(arrays[operation.sample]) // summary.inputs.rows  # observations in a row

    def has_fault(rows: Array) -> bool:
        chosen = (rows[:, None] * width + np.arange(width)).ravel()
        part = {}
        for name, array in arrays.items():
            role = operation.tensors[name].role
            if role is Role.PARAMETER:
                part[name] = array[group] if operation.index in arrays else array
            elif role is not Role.INDEX:
                part[name] = array[chosen] if array.ndim and role in _BY_ROW else array
        job = make_job(operation, part, {**plan.options, NUM_GROUPS.name: None})
        return bool(engine.run(job).tensors["reason"] == reason)

    rows = np.flatnonzero(summary.groups.indices == group)
    while len(rows) > 1:
        earlier, later = np.array_split(rows, 2)
        rows = earlier if has_fault(earlier) else later
    return int(rows[0])
