"""`loglik`, `fit` and `glm` on a table: results for each group."""

import math
from collections.abc import Mapping

import numpy as np

from probserve.engine.plan import Result
from probserve.engine.planning import make_job
from probserve.fields import EXPOSURE, NUM_GROUPS, Role
from probserve.tables.allowance import Allowance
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
HELD_FIXED = "is held fixed and must be the same in each row of a group"


class Summary:
    def __init__(self, inputs: Inputs, allowance: Allowance) -> None:
        self.inputs = inputs
        self._operation = operation = inputs.request.operation
        components = len(inputs.sources[operation.sample]) if operation.has_components else 1
        outputs = operation.outputs_with(inputs.request.options)
        self._wanted = {output.name for output in outputs}
        width = sum(components if output.within else 1 for output in outputs)

        arrays = inputs.read(allowance, width)
        self.groups = groups = Groups(inputs.labels, inputs.rows)
        terms = math.prod(len(inputs.sources[name]) for name in operation.named(Role.DESIGN))
        self.reply_rows, self.reply_width = len(groups) * terms, width
        allowance.check_groups(self.reply_rows * width)
        for place, each in zip(inputs.groups, inputs.labels, strict=True):
            inputs.warnings += lookalikes(each, inputs.table.header[place])
        parameters = {name: arrays.pop(name) for name in inputs.parameters}

        firsts = {name: self._first_of_each_group(array) for name, array in parameters.items()}
        self._is_by_row = any(self._varies(name, parameters[name], firsts[name]) for name in firsts)
        if self._is_by_row:  # each row is then a group to the engine, and is added up here
            tensors = self._observations(arrays, np.arange(inputs.rows))
            tensors |= self._sets(parameters, inputs.rows)
        else:
            tensors = self._observations(arrays, groups.indices if inputs.groups else None)
            tensors |= self._sets(firsts, len(groups) if inputs.groups else None)
        options = inputs.request.options
        reasons = {"include_reason": True} if "include_reason" in options else {}  # to explain
        count = inputs.rows if self._is_by_row else len(groups)
        counts = {NUM_GROUPS.name: count} if operation.index in tensors else {}
        self.job = make_job(operation, tensors, options | reasons | counts)
        if not operation.named(Role.DESIGN):  # whose products have BLAS's threads
            self.job.threads = inputs.table.reading.threads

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
            exposure = self.inputs.naming.word_for(EXPOSURE.name)
            columns |= origin_columns(self._operation.subject, exposure, len(self.groups))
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
        sample = self._operation.sample
        shape = (self.inputs.rows, len(self.inputs.sources[sample]))
        others = {name: array for name, array in arrays.items() if name != sample}
        tensors = {sample: np.broadcast_to(arrays[sample], shape)}
        if self.inputs.is_vector(sample):
            shape = (shape[0], 1)
        else:
            tensors[sample] = tensors[sample].reshape(-1)
        for name, array in others.items():
            role = self._operation.tensors[name].role
            if role is Role.DESIGN:
                tensors[name] = np.broadcast_to(array, (shape[0], array.shape[1]))
            elif role is Role.PER_COEFFICIENT:
                tensors[name] = array[0]
            elif array.size == 1:
                tensors[name] = array.reshape(())
            else:
                tensors[name] = np.broadcast_to(array, shape).ravel()
        if groups is not None:
            tensors[self._operation.index] = np.broadcast_to(groups[:, None], shape).reshape(-1)
        return tensors

    def _summed(self, by_row: Array) -> Array:
        sums = np.zeros((len(self.groups), *by_row.shape[1:]))
        with np.errstate(all="ignore"):
            np.add.at(sums, self.groups.indices, by_row)
        return sums
