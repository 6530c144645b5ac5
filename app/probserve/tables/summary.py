"""`loglik` and `fit` on a table: a row of results for each group."""

from collections.abc import Iterator, Mapping

import numpy as np

from probserve.engine.plan import make_job
from probserve.engine.results import Result
from probserve.formats.csv import writing
from probserve.formats.csv.columns import LabelColumn
from probserve.limits import Limits
from probserve.tables.inputs import Inputs
from probserve.tensors import Array

_ROWS_AT_ONCE = 1 << 12


class Summary:
    def __init__(self, inputs: Inputs, limits: Limits | None) -> None:
        self.inputs = inputs
        self._operation = operation = inputs.request.operation
        components = len(inputs.sources[operation.sample]) if operation.has_components else 1
        outputs = operation.outputs_with(inputs.request.options)
        width = sum(components if output.within else 1 for output in outputs)

        def check_count(groups: int) -> None:
            if limits:
                what = "The number of results for these groups"
                limits.check("max_json_reply_elements", groups * width, what, operation.index)

        labels = None if inputs.groups is None else LabelColumn(inputs.groups, check_count)
        arrays = inputs.read(limits, labels)
        self.labels = labels.labels if labels else [""]
        self._groups = labels.indices if labels else None
        parameters = {name: arrays.pop(name) for name in inputs.parameters}

        firsts = {name: self._first_of_each_group(array) for name, array in parameters.items()}
        self._is_by_row = any(self._varies(name, parameters[name], firsts[name]) for name in firsts)
        if self._is_by_row:  # each row is then a group to the engine, and is added up here
            groups, count = np.arange(inputs.numbers.rows), inputs.numbers.rows
            tensors = self._observations(arrays, groups) | self._sets(parameters, count)
        else:
            tensors = self._observations(arrays, self._groups)
            tensors |= self._sets(firsts, len(self.labels) if labels else None)
        self.job = make_job(operation, tensors, inputs.request.options)
        self.reply_numbers = len(self.labels) * width

    def outputs(self, result: Result) -> dict[str, Array]:
        """The results, with a first axis of groups even if there are no groups."""
        if self._operation.index not in self.job.arrays:
            return {name: array[None] for name, array in result.tensors.items()}
        if self._is_by_row:
            return {name: self._summed(array) for name, array in result.tensors.items()}
        return dict(result.tensors)

    def columns(self, result: Result) -> dict[str, Array]:
        """The results as columns. A vector's components are named after the sample's columns."""
        components = self.inputs.column_names(self._operation.sample)
        if len(set(components)) < len(components):
            components = [str(number + 1) for number in range(len(components))]
        columns = {}
        for name, array in self.outputs(result).items():
            if array.ndim == 1:
                columns[name] = array
            else:
                columns |= {f"{name}_{each}": array[:, i] for i, each in enumerate(components)}
        return columns

    def group_of_each_row(self) -> Array:
        return np.zeros(self.inputs.numbers.rows, int) if self._groups is None else self._groups

    def write(self, result: Result) -> Iterator[bytes]:
        columns, place = self.columns(result), self.inputs.groups
        yield writing.header([] if place is None else [self.inputs.table.header[place]], [*columns])
        for start in range(0, len(self.labels), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            labels = [] if place is None else [writing.text_cells(self.labels[rows])]
            yield writing.lines(
                [*labels, *(writing.number_cells(c[rows]) for c in columns.values())]
            )

    def _first_of_each_group(self, array: Array) -> Array:
        if self._groups is None or len(array) == 1:
            return array[:1] if len(array) else np.full((1, array.shape[1]), np.nan)
        is_new = np.diff(np.maximum.accumulate(self._groups), prepend=-1) > 0
        return np.asarray(array[is_new])

    def _varies(self, name: str, array: Array, firsts: Array) -> bool:
        """Whether a parameter differs within a group. Refuses that in one that is held fixed."""
        if len(array) == 1:
            return False
        expected = firsts if self._groups is None else firsts[self._groups]
        differs = (array != expected) & ~(np.isnan(array) & np.isnan(expected))
        if differs.any() and name in self._operation.optional:
            row, part = divmod(int(differs.argmax()), array.shape[1])
            complaint = (
                "is held fixed and must be the same in each row of a group. "
                f"To estimate it, give {name} an empty value"
            )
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
        shape = (self.inputs.numbers.rows, len(self.inputs.sources[sample]))
        others = {name: array for name, array in arrays.items() if name != sample}
        tensors = {sample: np.broadcast_to(arrays[sample], shape)}
        if self.inputs.is_vector(sample):
            shape = (shape[0], 1)
        else:
            tensors[sample] = tensors[sample].reshape(-1)
        for name, array in others.items():
            is_scalar = array.size == 1
            tensors[name] = (
                array.reshape(()) if is_scalar else np.broadcast_to(array, shape).ravel()
            )
        if groups is not None:
            tensors[self._operation.index] = np.broadcast_to(groups[:, None], shape).reshape(-1)
        return tensors

    def _summed(self, by_row: Array) -> Array:
        sums = np.zeros((len(self.labels), *by_row.shape[1:]))
        with np.errstate(all="ignore"):
            np.add.at(sums, self.group_of_each_row(), by_row)
        return sums
