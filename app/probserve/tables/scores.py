"""`pdf` on a table: its rows, each with a density."""

from collections.abc import Iterator, Sequence

from probserve.engine.plan import make_plan
from probserve.engine.runner import Result
from probserve.formats.csv import writing
from probserve.formats.csv.numbers import COMMA, POINT
from probserve.formats.csv.table import cells_of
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
        self.plan = make_plan(operation, arrays, inputs.request.options)
        self.reply_numbers = inputs.numbers.rows

    def write(self, result: Result) -> Iterator[bytes]:
        table, name = self.inputs.table, self.plan.operation.value_name
        yield writing.header(table.header, [name])
        density, done = result.tensors[name], 0
        for rows in table.batches():
            echoed = [self._echo(cells_of(rows, i), i) for i in range(len(table.header))]
            yield writing.lines([*echoed, writing.number_cells(density[done : done + len(rows)])])
            done += len(rows)

    def _echo(self, cells: Sequence[str], column: int) -> Sequence[str]:
        numbers = self.inputs.numbers
        mark = numbers.marks.get(column, POINT)
        if column != self.inputs.groups and (column in numbers.values or mark == COMMA):
            return writing.respelled_cells(cells, mark)
        return writing.text_cells(cells)
