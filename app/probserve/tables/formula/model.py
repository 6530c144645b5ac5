"""A formula on one table: the columns that it reads, and the inputs that it makes of them."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from probserve.errors import clipped
from probserve.formats import arrow
from probserve.tables.formula.design import DesignColumns
from probserve.tables.formula.expressions import (
    OFFSET,
    ColumnExpression,
    Variable,
    nodes_in,
    refusal,
    variables_in,
)
from probserve.tables.formula.factors import Factors, Learned
from probserve.tables.formula.terms import ModelFormula, Term
from probserve.tables.labels import Groups, lookalikes
from probserve.tables.request import FORMULA
from probserve.tables.sources.table import Derived, Reading, Table, Use, arrow_table
from probserve.tensors import Array

_COPIES_OF_THE_DESIGN = 2  # its columns, and then the matrix
_BYTES_A_NODE = 32  # in each row: a column as it is read, without the rows left out, and as numbers
_BYTES_A_COLUMN = 1024


@dataclass(frozen=True)
class FormulaInputs:
    formula: ModelFormula
    response: ColumnExpression | None  # rows to predict have none, and nor has a model's matrix
    design: Sequence[Term]
    learned: Learned  # of the whole table. `derive` adds what it lacks.
    is_to_predict: bool = False

    @classmethod
    def of(
        cls, formula: ModelFormula, table: Table, in_use: Collection[int], learned: Learned | None
    ) -> "FormulaInputs":
        """`in_use` are the columns that have another role, and so are no part of a dot."""
        left, right = _terms(formula, table, in_use)
        design = [term for term in right if all(e.wrapper != OFFSET for e in term.factors)]
        if {*right} - {*design} != {Term((each,), 1) for each in formula.offsets}:
            raise refusal("must add each offset() as a term of its own")
        if len(left) != 1 or len(left[0].factors) != 1 or left[0].scale != 1 or not design:
            raise refusal("needs one column of numbers before the ~, and a term after it")
        [response] = left[0].factors
        if response.wrapper or response.is_basis:
            raise refusal("needs one column of numbers before the ~")
        if isinstance(response.root, Variable):
            response = replace(response, root=Variable(response.root.name, Use.NUMBERS))
        learned = copy.deepcopy(learned or Learned())  # partitions share it
        return cls(formula, response, design, learned)

    @classmethod
    def of_design(
        cls, formula: ModelFormula, table: Table, in_use: Collection[int]
    ) -> "FormulaInputs":
        if formula.offsets:
            raise refusal("of a matrix takes no offset(). Add that column in the model")
        return cls(formula, None, _terms(formula, table, in_use)[1], Learned())

    @property
    def _predictors(self) -> list[ColumnExpression]:
        return list(dict.fromkeys(each for term in self.design for each in term.factors))

    @property
    def _used(self) -> list[ColumnExpression]:
        return [*filter(None, [self.response]), *self.formula.offsets, *self._predictors]

    @property
    def names(self) -> list[str]:
        """Of the columns that it needs. To be fitted, a table must have even those it takes out."""
        used = [each.name for each in variables_in(self._used)]
        return used if self.is_to_predict else used + self.formula.names

    def places(self, table: Table) -> Sequence[int]:
        return [table.require(name, FORMULA) for name in self.names]

    def columns(self, table: Table) -> dict[Variable, arrow.Column]:
        return {each: self._column(table, each) for each in variables_in(self._used)}

    def _column(self, table: Table, variable: Variable) -> arrow.Column:
        place = table.require(variable.name, FORMULA)
        if not self.is_to_predict or variable.use is not Use.EITHER:
            return table.variable(place, variable.use, FORMULA)
        # Rows to predict are read as the fitted ones were, whatever their type.
        use = Use.LEVELS if variable.name in self.learned.levels else Use.NUMBERS
        return arrow.plain(table.variable(place, use, FORMULA))

    def derive(self, table: Table, warnings: list[str]) -> Mapping[str, Sequence[Derived | float]]:
        rows, learned, allowance = len(table), self.learned, table.reading.allowance
        allowance.claim(_BYTES_A_NODE * rows * sum(1 for e in self._used for _ in nodes_in(e.root)))
        factors = Factors(table, self._used, self.columns(table), learned)

        def on_all_rows(name: str, values: Array | float) -> Derived:
            allowance.check_time()
            column = np.full(rows, np.nan)
            column[factors.rows if len(factors.rows) < rows else slice(None)] = values
            if count := np.count_nonzero(np.isnan(values)):
                factors.lost.setdefault(name, int(count))
            return Derived(name, column)

        is_known = learned.levels or learned.statistics or not self._learning(factors)
        if not (len(factors.rows) or is_known):  # no row says how many columns there are
            nothing = [on_all_rows("Intercept", 1)]
            return {"sample": nothing, "design": nothing, "ridge": [0.0]}
        design = DesignColumns(self.design, {e: factors.factor(e) for e in self._predictors})
        if not design.width:
            raise refusal("has no term that makes a column")
        if allowance.limits:
            allowance.limits.check_shape((rows, design.width), FORMULA)
        allowance.claim(design.width * (_COPIES_OF_THE_DESIGN * 8 * rows + _BYTES_A_COLUMN))
        sources = {}
        if response := self.response:
            sources["sample"] = [on_all_rows(response.text, factors.values(response.root))]
        with np.errstate(all="ignore"):
            sources["design"] = [on_all_rows(*each) for each in design.columns()]
            if offsets := self.formula.offsets:
                name = " + ".join(each.text for each in offsets)
                sources[OFFSET] = [on_all_rows(name, sum(factors.values(e.root) for e in offsets))]
        for name, count in [*factors.lost.items()][:1]:
            warnings.append(f"Rows left out because {clipped(name)} is NaN: {count}.")
        for each in filter(factors.has_levels, self._predictors):
            warnings += lookalikes(factors.labels(each.root), each.text)
        return sources

    def _learning(self, factors: Factors) -> list[ColumnExpression]:
        """Those that depend on all of the table's rows."""
        return [each for each in self._used if each.transforms or factors.has_levels(each)]

    def rows_to_learn_from(self, table: Table) -> pa.Table:
        """As little of a partition as shows its levels, and all that a statistic is taken of."""
        columns = self.columns(table)
        factors = Factors(table, self._used, columns, Learned())
        learning, rows = self._learning(factors), factors.rows
        if not any(each.transforms for each in learning):
            firsts = (Groups([factors.labels(e.root)], len(rows)).first_rows for e in learning)
            rows = rows[np.unique(np.concatenate([np.empty(0, int), *firsts]))]
        return pa.table({v.name: arrow.take(columns[v], rows) for v in variables_in(learning)})

    def learn(self, by_partition: Sequence[pa.Table]) -> Learned:
        """From the `rows_to_learn_from` of every partition."""
        learned, parts = Learned(), [each for each in by_partition if len(each)]
        if parts:
            table = arrow_table(pa.concat_tables(parts, promote_options="permissive"), Reading())
            known = [e for e in self._used if all(v.name in table.names for v in variables_in([e]))]
            columns = {v: table.column(table.names.index(v.name)) for v in variables_in(known)}
            factors = Factors(table, known, columns, learned)
            for each in known:
                factors.learn(each)
        return learned


def _terms(
    formula: ModelFormula, table: Table, in_use: Collection[int]
) -> tuple[list[Term], list[Term]]:
    taken = {*in_use, *(table.require(n, FORMULA) for n in formula.names_outside_the_dot())}
    spelt = {table.require(name, FORMULA): name for name in formula.names}
    others = [at for at in table.data_places() if at not in taken]
    return formula.terms([spelt.get(at, table.header[at].strip()) for at in others])
