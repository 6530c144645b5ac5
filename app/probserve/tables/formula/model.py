"""A formula on one table: the columns that it reads, and the inputs that it makes of them."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from probserve.errors import clipped
from probserve.formats import arrow
from probserve.tables.allowance import Allowance
from probserve.tables.formula.design import DesignColumns
from probserve.tables.formula.expressions import OFFSET, ColumnExpression, Variable, refusal
from probserve.tables.formula.factors import Factors, Learned
from probserve.tables.formula.terms import FormulaTerms, ModelFormula
from probserve.tables.inputs.values import Derived, Inputs, Source
from probserve.tables.labels import lookalikes
from probserve.tables.request import FORMULA
from probserve.tables.sources.table import Reading, Table, Use, arrow_table
from probserve.tensors import Array

_COPIES_OF_THE_DESIGN = 2  # its columns, and then the matrix
_BYTES_A_NODE = 32  # in each row: a column as it is read, without the rows left out, and as numbers
_BYTES_A_COLUMN = 1024


@dataclass(frozen=True)
class FormulaInputs:
    terms: FormulaTerms
    keeps_na: bool
    learned: Learned  # of the whole table. `derive` adds what it lacks.
    has_response: bool = True  # which rows to predict do not

    @classmethod
    def of(
        cls,
        formula: ModelFormula,
        table: Table,
        in_use: Collection[int],
        keeps_na: bool,
        learned: Learned | None,
    ) -> "FormulaInputs":
        """`in_use` are the columns that have another role, and so are no part of a dot."""
        taken = {*in_use, *(table.require(n, FORMULA) for n in formula.names_outside_the_dot())}
        spelt = {table.require(name, FORMULA): name for name in formula.names}
        others = [at for at in table.data_places() if at not in taken]
        terms = formula.terms([spelt.get(at, table.header[at].strip()) for at in others])
        response = terms.expressions[terms.response]
        if response.wrapper or response.is_basis:
            raise refusal("needs one column of numbers before the ~")
        if isinstance(response.root, Variable):
            numeric = replace(response, root=Variable(response.root.name, Use.NUMBERS))
            expressions = [*terms.expressions, numeric]
            terms = terms._replace(expressions=expressions, response=len(expressions) - 1)
        return cls(terms, keeps_na, copy.deepcopy(learned or Learned()))  # partitions share it

    @staticmethod
    def among(inputs: Inputs) -> "FormulaInputs | None":
        return next((each for each in inputs.derivers if isinstance(each, FormulaInputs)), None)

    @property
    def _predictors(self) -> dict[int, ColumnExpression]:
        places = (place for term in self.terms.design for place in term.factors)
        return {place: self.terms.expressions[place] for place in places}

    @property
    def _used(self) -> list[ColumnExpression]:
        others = [*[self.terms.response] * self.has_response, *self.terms.offsets]
        return [*(self.terms.expressions[at] for at in others), *self._predictors.values()]

    @property
    def names(self) -> list[str]:
        """Of the columns that it needs."""
        expressions = self.terms.expressions if self.has_response else self._used
        return [each.name for each in _variables(expressions)]

    def places(self, inputs: Inputs) -> Sequence[int]:
        return [inputs.table.require(name, FORMULA) for name in self.names]

    def columns(self, table: Table) -> dict[Variable, arrow.Column]:
        return {each: self._column(table, each) for each in _variables(self._used)}

    def _column(self, table: Table, variable: Variable) -> arrow.Column:
        place = table.require(variable.name, FORMULA)
        if self.has_response or variable.use is not Use.EITHER:
            return table.variable(place, variable.use, FORMULA, self.keeps_na)
        # Rows to predict are read as the fitted ones were, whatever their type.
        use = Use.LEVELS if variable.name in self.learned.levels else Use.NUMBERS
        return arrow.plain(table.variable(place, use, FORMULA, self.keeps_na))

    def derive(self, inputs: Inputs, allowance: Allowance) -> Mapping[str, Source]:
        table, terms, rows, learned = inputs.table, self.terms, inputs.rows, self.learned
        allowance.claim(_BYTES_A_NODE * rows * sum(len(each.nodes) for each in self._used))
        factors = Factors(table, self.columns(table), learned, allowance)
        lost = factors.leave_out_nans(self._used)

        def on_all_rows(name: str, values: Array | float) -> Derived:
            allowance.check_time()
            column = np.full(rows, np.nan)
            column[factors.rows if len(factors.rows) < rows else slice(None)] = values
            if count := np.count_nonzero(np.isnan(values)):
                lost.setdefault(name, int(count))
            return Derived(name, column)

        response = terms.expressions[terms.response]
        is_known = learned.levels or learned.statistics or not self._learning(factors)
        if not (len(factors.rows) or is_known):  # no row says how many columns there are
            nothing = [on_all_rows("Intercept", 1)]
            return {"sample": nothing, "design": nothing, "ridge": [0.0]}
        design = DesignColumns(
            terms.design, {at: factors.factor(e) for at, e in self._predictors.items()}
        )
        if not design.width:
            raise refusal("has no term that makes a column")
        if allowance.limits:
            allowance.limits.check_shape((rows, design.width), FORMULA)
        allowance.claim(design.width * (_COPIES_OF_THE_DESIGN * 8 * rows + _BYTES_A_COLUMN))
        sources = {}
        if self.has_response:
            sources["sample"] = [on_all_rows(response.text, factors.numbers(response))]
        with np.errstate(all="ignore"):
            sources["design"] = [on_all_rows(*each) for each in design.columns()]
            if offsets := [terms.expressions[place] for place in terms.offsets]:
                name = " + ".join(each.text for each in offsets)
                sources[OFFSET] = [on_all_rows(name, sum(map(factors.numbers, offsets)))]
        for name, count in [*lost.items()][:1]:
            inputs.warnings.append(f"Rows left out because {clipped(name)} is NaN: {count}.")
        for each in filter(factors.has_levels, self._predictors.values()):
            inputs.warnings += lookalikes(factors.labels(each), each.text)
        return sources

    def _learning(self, factors: Factors) -> list[ColumnExpression]:
        """Those that depend on all of the table's rows."""
        return [each for each in self._used if each.transforms or factors.has_levels(each)]

    def rows_to_learn_from(self, table: Table) -> pa.Table:
        """As little of a partition as shows its levels, and all that a statistic is taken of."""
        columns = self.columns(table)
        factors = Factors(table, columns, Learned(), Allowance())
        factors.leave_out_nans(self._used)
        learning, rows = self._learning(factors), factors.rows
        if not any(each.transforms for each in learning):
            firsts = (np.unique(factors.labels(e).indices, return_index=True)[1] for e in learning)
            rows = rows[np.unique(np.concatenate([np.empty(0, int), *firsts]))]
        return pa.table({v.name: arrow.take(columns[v], rows) for v in _variables(learning)})

    def learn(self, by_partition: Sequence[pa.Table]) -> Learned:
        """From the `rows_to_learn_from` of every partition."""
        learned, parts = Learned(), [each for each in by_partition if len(each)]
        if parts:
            table = arrow_table(pa.concat_tables(parts, promote_options="permissive"), Reading())
            known = [e for e in self._used if all(v.name in table.names for v in e.variables)]
            columns = {v: table.column(table.names.index(v.name)) for v in _variables(known)}
            factors = Factors(table, columns, learned, Allowance())
            for each in known:
                factors.learn(each)
        return learned


def _variables(expressions: Sequence[ColumnExpression]) -> list[Variable]:
    return list(dict.fromkeys(variable for each in expressions for variable in each.variables))
