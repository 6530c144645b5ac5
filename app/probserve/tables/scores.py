"""`pdf`, `cdf`, `sf` and `quantile` on a table: its rows, each with a result."""

import numpy as np

from probserve.engine.plan import make_job
from probserve.engine.results import Result
from probserve.limits import Limits
from probserve.tables.inputs import Inputs
from probserve.tables.table import Answer


class Scores:
    def __init__(self, inputs: Inputs, limits: Limits | None) -> None:
        self.inputs = inputs
        operation = inputs.request.operation
        arrays = {
            name: array if inputs.is_vector(name) else array[:, 0]
            for name, array in inputs.read(limits).items()
        }
        self.job = make_job(operation, arrays, inputs.request.options)
        self.reply_numbers = inputs.rows

    def answer(self, result: Result) -> Answer:
        name = self.job.plan.operation.value_name
        values = result.tensors[name]
        return Answer({name: values if len(values) != 1 else np.repeat(values, self.inputs.rows)})
