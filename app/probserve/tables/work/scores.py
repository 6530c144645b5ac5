"""`pdf`, `cdf`, `sf`, `quantile` and `draw` on a table: its rows, each with its results."""

import math

import numpy as np

from probserve.engine.plan import Result
from probserve.engine.planning import make_job
from probserve.tables.inputs.values import Inputs
from probserve.tables.sources.table import Answer


class Scores:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        arrays, first = inputs.read(), inputs.request.operation.input_names[0]
        # Every row gets a result, even if no input differs between them.
        arrays[first] = np.broadcast_to(arrays[first], (inputs.rows, arrays[first].shape[1]))
        arrays = {name: a if inputs.is_vector(name) else a[:, 0] for name, a in arrays.items()}
        self._rows = inputs.chosen_rows
        if self._rows is not None:
            arrays = {n: np.broadcast_to(a, inputs.rows)[self._rows] for n, a in arrays.items()}
        self.job = make_job(inputs.request.operation, arrays, inputs.request.options)
        self.reply_rows, self.reply_width = len(arrays[first]), 1

    def answer(self, result: Result) -> Answer:
        name = self.job.plan.operation.value_name
        return Answer({name: result.tensors[name]}, rows=self._rows)


class Draws(Scores):
    """Each row is a parameter set, and comes back once for each of its draws."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs)
        self.reply_rows *= inputs.request.options["size"]
        self.reply_width += math.prod(self.job.plan.layout.components)

    def answer(self, result: Result) -> Answer:
        plan, rows = (
            self.job.plan,
            np.arange(self.inputs.rows) if self._rows is None else self._rows,
        )
        name, first, size = plan.operation.value_name, plan.options["first"], plan.options["size"]
        names = self.inputs.component_names(name) if plan.operation.has_components else [name]
        samples = result.tensors[name].reshape(len(rows) * size, len(names)).T
        numbers = first + np.arange(len(rows) * size) % max(size, 1)
        columns = {"draw": numbers, **dict(zip(names, samples, strict=True))}
        return Answer(columns, rows=rows.repeat(size))
