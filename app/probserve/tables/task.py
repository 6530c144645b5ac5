"""An operation on a table, from start to end. The routes, commands and functions all use it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from probserve.engine.results import Result
from probserve.engine.runner import Engine
from probserve.errors import InvalidInput
from probserve.fields import Role
from probserve.limits import Limits
from probserve.tables.explanation import explanations
from probserve.tables.formula import Formula
from probserve.tables.inputs import Inputs
from probserve.tables.lookup import Fits
from probserve.tables.request import TableRequest, is_by_group
from probserve.tables.scores import Scores
from probserve.tables.summary import Summary
from probserve.tables.table import Table

Work = Scores | Summary
_TOTALS = {"outside_support": "outside the support", "missing": "missing"}


@dataclass(frozen=True)
class Task:
    request: TableRequest
    fits: Fits | None = None
    formula: Formula | None = None

    def __post_init__(self) -> None:
        operation, given = self.request.operation, self.request.inputs
        for design in operation.named(Role.DESIGN):
            if self.formula and (given.get(design) or given.get(operation.sample)):
                raise InvalidInput("Give formula, or sample and design, but not both.")
            if not (self.formula or given.get(design)):
                raise InvalidInput('glm needs a formula, such as "visits ~ age + C(plan)".')

    def names_in_the_header(self) -> set[str] | None:
        """None if there is no header."""
        names = {*self.request.names_in_the_header(), *(self.formula.names if self.formula else ())}
        return names if self.request.has_header else None

    def inputs(self, table: Table) -> Inputs:
        request = self.request
        if labels := self.fits and self.fits.label_names(table):
            request = replace(request, inputs={request.operation.index: labels, **request.inputs})
        return Inputs(request, table, [each for each in (self.fits, self.formula) if each])

    def prepare(self, table: Table, limits: Limits | None = None) -> Work:
        """Reads the table."""
        kind = Summary if is_by_group(self.request.operation) else Scores
        return kind(self.inputs(table), limits)


def warnings_of(
    work: Work, result: Result, engine: Engine | None = None, *, in_full: bool = False
) -> Iterator[str]:
    """In full, they also tell of what is ordinary: missing values, and fits on the boundary."""
    yield from (*work.inputs.table.warnings, *work.inputs.warnings)
    if in_full:
        yield from _totals(result.fields)
    if isinstance(work, Summary):
        yield from explanations(work, result, engine, with_boundaries=in_full)


def _totals(fields: Mapping[str, object]) -> Iterator[str]:
    for name, meaning in _TOTALS.items():
        if count := fields.get(name):
            yield f"Observations {meaning}: {count}"
