"""`pdf` on a table: its rows, each with a density."""

from collections.abc import Iterator, Sequence

from probserve.engine.plan import make_job
from probserve.engine.results import Result
from probserve.formats.csv import writing
from probserve.formats.csv.numbers import COMMA, POINT
from probserve.limits import Limits
from probserve.tables.inputs import Inputs


class Scores:
    def __init__(self, inputs: Inputs, limits: Limits | None) -> None:
        self.inputs = inputs
        operation = inputs.request.operation
        arrays = {
            name: array if inputs.is_vector(name) else array[:, 0]
            for name, array in inputs.read(limits).items()
        }
        self.job = make_job(operation, arrays, inputs.request.options)
        self.reply_numbers = inputs.numbers.rows

    def write(self, result: Result) -> Iterator[bytes]:
        table, name = self.inputs.table, self.job.plan.operation.value_name
        yield writing.header(table.header, [name])
        density, done = result.tensors[name], 0
        for batch in table.batches():
            echoed = [self._echo(batch.column(i), i) for i in range(batch.width)]
            yield writing.lines([*echoed, writing.number_cells(density[done : done + len(batch)])])
            done += len(batch)

    def _echo(self, cells: Sequence[str], column: int) -> Sequence[str]:
        numbers = self.inputs.numbers
        mark = numbers.marks.get(column, POINT)
        was_read = column in numbers.values
        if column != self.inputs.groups and (was_read or mark == COMMA):
            return writing.respelled_cells(cells, mark, are_numbers=was_read)
        return writing.text_cells(cells)
