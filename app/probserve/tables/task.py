"""An operation on a table, from start to end. The routes, commands and functions all use it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from probserve.engine.plan import Result
from probserve.engine.runner import Engine
from probserve.errors import InvalidInput
from probserve.families.draw import fresh_seed
from probserve.fields import GROUPS, Role
from probserve.formats.csv.numbers import POINT
from probserve.tables.formula.factors import Learned
from probserve.tables.formula.model import FormulaInputs
from probserve.tables.formula.terms import ModelFormula
from probserve.tables.inputs.lookup import Fits
from probserve.tables.inputs.naming import Naming
from probserve.tables.inputs.ranked_fits import own_fits
from probserve.tables.inputs.values import Inputs
from probserve.tables.request import FORMULA, TableRequest
from probserve.tables.sources.table import Reading, Table
from probserve.tables.work.ranking import Ranking
from probserve.tables.work.scores import Draws, Scores
from probserve.tables.work.summary import Summary

Work = Scores | Summary
_WORK: dict[str | None, type[Work]] = {
    "observations": Scores,
    "draws": Draws,
    "candidates": Ranking,
}
_TOTALS = {"outside_support": "outside the support", "missing": "missing"}


@dataclass(frozen=True)
class Task:
    request: TableRequest
    fits: Fits | None = None
    formula: ModelFormula | None = None
    learned: Learned | None = None  # of the whole table, if this is for a partition of it
    is_from_csv: bool = False  # whether partitions hold a file's cells, now with decimal points
    keeps_predictors: bool = False  # whether regressions are kept to predict from
    in_full: bool = False  # whether its warnings also tell of what is ordinary
    first_row: int = 0  # of the whole table, if this is for a partition of it

    @classmethod
    def of(cls, request: TableRequest, fits: Fits | None = None) -> "Task":
        formula = ModelFormula(request.formula, request.has_header) if request.formula else None
        for name in formula.supplies if formula else ():
            if request.inputs.get(name):
                raise InvalidInput(f"Give {name} or a formula that has it, not both.", field=name)
        if not formula and not all(map(request.inputs.get, request.operation.named(Role.DESIGN))):
            raise InvalidInput('glm needs a formula, such as "y ~ age + C(plan)".', field=FORMULA)
        return cls(request, fits, formula)

    def seeded(self) -> "Task":
        """Of a draw: with a seed, which all of its partitions then share."""
        options = self.request.options
        seed = fresh_seed() if options["seed"] is None else options["seed"]
        return replace(self, request=replace(self.request, options=options | {"seed": seed}))

    def reading(self, **others: Any) -> Reading:
        reading = self.request.reading(self.formula.names if self.formula else (), **others)
        return replace(reading, mark=POINT, has_cells=True) if self.is_from_csv else reading

    def inputs(self, table: Table) -> Inputs:
        """Refuses what the header alone shows to be wrong."""
        request, fits, formula = self.request, self.fits, self.formula
        fits = fits or own_fits(request, table)
        if labels := fits and fits.label_names(table):
            request = replace(request, inputs={GROUPS.name: labels, **request.inputs})
        supplied = [name for each in (fits, formula) if each for name in each.supplies]
        naming = Naming(request, table, supplied, fits.origin if fits else None)
        named = {table.require(name, FORMULA) for name in formula.names} if formula else set()
        in_use = naming.places()
        warnings = list(naming.unnamed(in_use | named))
        model = FormulaInputs.of(formula, table, in_use, self.learned) if formula else None
        if (sample := request.operation.sample) and not (naming.fields or supplied):
            raise InvalidInput("At least one input must name a column.", field=sample)
        inputs = Inputs(naming, model, fits.look_up if fits else None)
        if fits:
            fits.check(inputs)
        inputs.warnings += warnings
        return inputs

    def prepare(self, table: Table) -> Work:
        """Reads the table."""
        kind = _WORK.get(self.request.operation.family.table_rows, Summary)
        work = kind(self.inputs(table))
        work.job.first_row = self.first_row
        work.job.predictors = [] if self.keeps_predictors else None
        return work


def warnings_of(
    work: Work, result: Result, engine: Engine | None = None, *, in_full: bool = False
) -> Iterator[str]:
    """In full, they also tell of what is ordinary: missing values, and fits on the boundary."""
    yield from dict.fromkeys([*work.inputs.table.warnings, *work.inputs.warnings, *result.warnings])
    if in_full:
        counts = ((meaning, result.fields.get(name)) for name, meaning in _TOTALS.items())
        yield from (f"Observations {meaning}: {count}" for meaning, count in counts if count)
    if isinstance(work, Summary):
        yield from work.explanations(result, engine, with_boundaries=in_full)
