"""A sum or a fit on a table: results for each group, and why some have none."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from probserve.engine.plan import Result
from probserve.engine.planning import make_job
from probserve.engine.runner import Engine
from probserve.estimation.outcomes import WORDS, Reason, Status
from probserve.fields import NUM_GROUPS, Role
from probserve.tables.inputs.origin import origin_columns
from probserve.tables.inputs.values import Inputs
from probserve.tables.labels import Groups, lookalikes
from probserve.tables.sources.table import Answer
from probserve.tensors import Array

_OF_A_TERM = {
    "coefficients": "coefficient",
    "coefficient_errors": "coefficient_error",
    "p_values": "p_value",
}
_BY_ROW = (Role.SAMPLE, Role.PER_OBSERVATION, Role.DESIGN)
HELD_FIXED = "is held fixed and must be the same in each row of a group"


class Summary:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self._operation = operation = inputs.request.operation
        components = len(inputs.sources[operation.sample]) if operation.has_components else 1
        outputs = operation.outputs_with(inputs.request.options)
        self._wanted = {output.name for output in outputs}
        width = sum(components if output.within else 1 for output in outputs)

        arrays = inputs.read(width)
        self.groups = groups = Groups(inputs.labels, inputs.rows)
        terms = math.prod(len(inputs.sources[name]) for name in operation.named(Role.DESIGN))
        self.reply_rows, self.reply_width = len(groups) * terms, width
        inputs.table.reading.allowance.check_groups(self.reply_rows * width)
        for place, each in zip(inputs.groups, inputs.labels, strict=True):
            inputs.warnings += lookalikes(each, inputs.table.header[place])
        parameters = {name: arrays.pop(name) for name in inputs.parameters}

        firsts = {name: self._first_of_each_group(array) for name, array in parameters.items()}
        self._is_by_row = any(self._varies(name, parameters[name], firsts[name]) for name in firsts)
        index, count = (groups.indices, len(groups)) if inputs.groups else (None, None)
        if self._is_by_row:  # each row is then a group to the engine, and is added up here
            index, count, firsts = np.arange(inputs.rows), inputs.rows, parameters
        tensors = self._observations(arrays, index) | self._sets(firsts, count)
        options = self.options(arrays) | {NUM_GROUPS.name: count}
        reasons = {"include_reason": True} if "include_reason" in options else {}  # to explain
        self.job = make_job(operation, tensors, options | reasons)
        self.job.threads = inputs.table.reading.threads

    def options(self, arrays: Mapping[str, Array]) -> dict[str, Any]:
        """Those of the job."""
        return self.inputs.request.options

    def outputs(self, result: Result) -> dict[str, Array]:
        """The results, with a first axis of groups even if there are no groups."""
        if self._operation.index not in self.job.arrays:
            return {name: array[None] for name, array in result.tensors.items()}
        if self._is_by_row:
            return {name: self._summed(array) for name, array in result.tensors.items()}
        return dict(result.tensors)

    def answer(self, result: Result) -> Answer:
        outputs = {name: a for name, a in self.outputs(result).items() if name in self._wanted}
        if designs := self._operation.named(Role.DESIGN):
            terms = np.array(self.inputs.column_names(designs[0]), object)
            columns = {"term": np.tile(terms, len(self.groups))}
            columns |= {new: outputs.pop(name).ravel() for name, new in _OF_A_TERM.items()}
            columns |= {name: array.repeat(len(terms)) for name, array in outputs.items()}
            return Answer(columns, self.inputs.groups, self.groups.first_rows.repeat(len(terms)))
        columns = {}
        for name, array in outputs.items():
            if array.ndim == 1:
                columns[name] = array
            else:
                columns |= dict(zip(self.inputs.component_names(name), array.T, strict=True))
        if self._operation.optional:  # it estimates parameters, which another call may take
            per = self.inputs.naming.word_for(self._operation.per)
            columns |= origin_columns(self._operation.subject, per, len(self.groups))
        return Answer(columns, self.inputs.groups, self.groups.first_rows)

    def _first_of_each_group(self, array: Array) -> Array:
        if self.inputs.groups and len(array) != 1:
            return np.asarray(array[self.groups.first_rows])
        return array[:1] if len(array) else np.full((1, array.shape[1]), np.nan)

    def _varies(self, name: str, array: Array, firsts: Array) -> bool:
        """Whether a parameter differs within a group. Refuses that in one that is held fixed."""
        if len(array) == 1:
            return False
        expected = firsts[self.groups.indices] if self.inputs.groups else firsts
        differs = (array != expected) & ~(np.isnan(array) & np.isnan(expected))
        if differs.any() and name in self._operation.optional:
            row, part = divmod(int(differs.argmax()), array.shape[1])
            complaint = f"{HELD_FIXED}. To estimate it, leave {name} out"
            raise self.inputs.bad_value(name, row, part, complaint)
        return bool(differs.any())

    def _sets(self, parameters: Mapping[str, Array], count: int | None) -> dict[str, Array]:
        """A number is repeated for each of `count` groups, so that each has its own gradient."""
        sets = {}
        for name, array in parameters.items():
            each = array if self.inputs.is_vector(name) else array[:, 0]
            sets[name] = (
                each[0, ...] if count is None else np.broadcast_to(each, (count, *each.shape[1:]))
            )
        return sets

    def _observations(self, arrays: Mapping[str, Array], groups: Array | None) -> dict[str, Array]:
        """Several columns of scalars are several observations in each row."""
        operation, rows, tensors = self._operation, self.inputs.rows, {}
        shape = (rows, 1 if operation.has_components else arrays[operation.sample].shape[1])
        for name, array in arrays.items():
            role = operation.tensors[name].role
            if role is Role.DESIGN or self.inputs.is_vector(name):
                tensors[name] = np.broadcast_to(array, (rows, array.shape[1]))
            elif role is Role.PER_COEFFICIENT:
                tensors[name] = array[0]
            elif array.size == 1 and name != operation.sample:
                tensors[name] = array.reshape(())
            else:
                tensors[name] = np.broadcast_to(array, shape).reshape(-1)
        if groups is not None:
            tensors[operation.index] = np.broadcast_to(groups[:, None], shape).reshape(-1)
        return tensors

    @np.errstate(all="ignore")
    def _summed(self, by_row: Array) -> Array:
        sums = np.zeros((len(self.groups), *by_row.shape[1:]))
        np.add.at(sums, self.groups.indices, by_row)
        return sums

    def explanations(
        self, result: Result, engine: Engine | None, *, with_boundaries: bool
    ) -> Iterator[str]:
        """A line for each reason, with its first group and, given an engine, the row at fault."""
        outputs = self.outputs(result)
        if "reason" not in outputs:
            return
        is_told = with_boundaries | (outputs["status"] == Status.NO_ESTIMATE)
        is_told |= outputs["reason"] == Reason.RANK_DEFICIENT
        reasons = np.where(is_told, outputs["reason"], Reason.NONE)
        for reason in map(Reason, np.unique(reasons[reasons != Reason.NONE])):
            groups = np.flatnonzero(reasons == reason).tolist()
            line = f"{self.groups.described(groups)}: {WORDS[reason]}"
            if engine and reason in (Reason.OUTSIDE_SUPPORT, Reason.ZERO):
                row = self._first_row_at_fault(groups[0], reason, engine)
                line += f", first in row {self.inputs.table.row_name(row)}"
            yield f"{line}."

    def _first_row_at_fault(self, group: int, reason: Reason, engine: Engine) -> int:
        """Fits ever shorter stretches of the group's rows, so that the rules stay in one place."""
        operation, arrays = self._operation, self.job.arrays
        width = len(arrays[operation.sample]) // self.inputs.rows  # observations in a row

        options = {**self.job.plan.options, NUM_GROUPS.name: None}
        options |= dict.fromkeys(options.keys() & {"replicates"}, 0)

        def has_fault(rows: Array) -> bool:
            chosen = (rows[:, None] * width + np.arange(width)).ravel()
            part = {}
            for name, array in arrays.items():
                role = operation.tensors[name].role
                if role is Role.PARAMETER:
                    part[name] = array[group] if operation.index in arrays else array
                elif role is not Role.INDEX:
                    part[name] = array[chosen] if array.ndim and role in _BY_ROW else array
            job = make_job(operation, part, options)
            return bool(engine.run(job).tensors["reason"] == reason)

        rows = np.flatnonzero(self.groups.indices == group)
        while len(rows) > 1:
            earlier, later = np.array_split(rows, 2)
            rows = earlier if has_fault(earlier) else later
        return int(rows[0])
