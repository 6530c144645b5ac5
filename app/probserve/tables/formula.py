"""A regression's sample and design, from a formula such as `visits ~ age + C(plan)`."""

import ast
import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from probserve.errors import InvalidInput, clipped
from probserve.formats import arrow
from probserve.formats.csv.numbers import is_number
from probserve.tables import extras
from probserve.tables.inputs import Derived, Inputs, Source
from probserve.tables.labels import lookalikes
from probserve.tables.table import Table
from probserve.tensors import Array

FIELD = "formula"
MOST_LEVELS = 1000
_AS_LEVELS = re.compile(r"\bC\(")
_QUOTED = re.compile("`([^`]*)`")
_NAMESPACES = {"np", "contr", "Treatment", "Sum", "Helmert", "Diff", "Poly", "float", "int", "str"}
_MISSING_LEVELS = ["", "NA"]


@dataclass(frozen=True)
class Formula:
    text: str
    # Of a table in partitions: a few of its rows, which between them have every level.
    witnesses: Any = None
    supplies = ("sample", "design")

    @property
    def names(self) -> list[str]:
        return sorted({name for names in self._factors().values() for name in names})

    def places(self, inputs: Inputs) -> Sequence[int]:
        return [inputs.table.require(name, FIELD) for name in self.names]

    def derive(self, inputs: Inputs) -> Mapping[str, Source]:
        variables = self._variables(inputs.table)
        for name, levels in variables.select_dtypes(exclude="number").items():
            inputs.warnings += lookalikes(levels.unique(), name)
        if self.witnesses is None or not inputs.rows:
            names, columns = self._evaluated(variables)
        else:
            names, columns = self._among_witnesses(variables)
        sample, *design = map(Derived, names, columns)
        return {"sample": [sample], "design": design}

    def witnesses_in(self, table: Table) -> Any:
        return self.fewest_witnesses(self._variables(table).dropna())

    def fewest_witnesses(self, rows: Any) -> Any:
        is_kept = np.arange(len(rows)) == 0
        for factor, names in self._factors().items():
            if _AS_LEVELS.search(factor) or not all(_is_numeric(rows[name]) for name in names):
                is_kept |= ~rows.duplicated(names).to_numpy() if names else False
        return rows[is_kept]

    def _parsed(self) -> Any:
        formulaic = extras.load("formulaic")
        with _as_invalid_input():
            parsed = formulaic.Formula(self.text)
        sides = getattr(parsed, "lhs", None), getattr(parsed, "rhs", None)
        if not all(isinstance(side, formulaic.SimpleFormula) for side in sides):
            raise InvalidInput("The formula must have the form response ~ terms.", field=FIELD)
        return parsed

    def _factors(self) -> dict[str, list[str]]:
        """Each expression in the formula, with the columns that it reads."""
        parsed = self._parsed()
        factors = (factor for term in (*parsed.lhs, *parsed.rhs) for factor in term.factors)
        with _as_invalid_input():
            return {factor.expr: _columns_of(factor) for factor in factors}

    def _variables(self, table: Table) -> Any:
        as_levels = {n for f, ns in self._factors().items() if _AS_LEVELS.search(f) for n in ns}
        columns = {name: _variable(table, name, name in as_levels) for name in self.names}
        return extras.load("pandas").DataFrame(columns)

    def _evaluated(self, variables: Any) -> tuple[list[str], Array]:
        """The response and then the design, by column. A row that lacks a value is NaN."""
        complete = variables.dropna()
        if not len(complete):
            return ["response", "Intercept"], np.full((2, len(variables)), np.nan)
        for name in complete.select_dtypes("category"):
            complete = complete.assign(**{name: complete[name].cat.remove_unused_categories()})
        self._refuse_many_levels(complete)
        with _as_invalid_input(), np.errstate(all="ignore"):
            response, design = self._parsed().get_model_matrix(complete, context={})
        if response.shape[1] != 1 or not design.shape[1]:
            complaint = "needs one column of numbers before the ~, and a term after it"
            raise InvalidInput(f"The formula {complaint}.", field=FIELD)
        columns = np.full((1 + design.shape[1], len(variables)), np.nan)
        with _as_invalid_input():
            columns[:, design.index] = np.column_stack([response, design]).T
        return [*response.columns, *design.columns], columns

    def _among_witnesses(self, variables: Any) -> tuple[list[str], Array]:
        witnesses = self.witnesses.reset_index(drop=True)
        for name in witnesses.select_dtypes("category"):
            levels = witnesses[name].cat.categories
            variables[name] = variables[name].astype("category").cat.set_categories(levels)
        # On both sides, to catch a term that looks at the rows before or after its own.
        both = extras.load("pandas").concat([witnesses, variables, witnesses], ignore_index=True)
        names, columns = self._evaluated(both)
        own = np.s_[len(witnesses) : len(witnesses) + len(variables)]
        alone, among = np.tile(self._evaluated(witnesses)[1], 2), np.delete(columns, own, 1)
        if alone.shape != among.shape or not np.allclose(alone, among, 1e-12, 0, equal_nan=True):
            raise InvalidInput(
                "On Dask, a formula's terms may use their own row alone, and center, scale, poly, "
                "bs and lag use others. Add such a column to the table first.",
                field=FIELD,
            )
        return names, columns[:, own]

    def _refuse_many_levels(self, variables: Any) -> None:
        for factor, names in self._factors().items():
            for name in names:
                has_levels = factor.startswith((f"C({name})", f"C({name},")) or (
                    factor == name and not _is_numeric(variables[name])
                )
                if has_levels and (count := variables[name].nunique()) > MOST_LEVELS:
                    raise InvalidInput(
                        f"'{clipped(name)}' has {count} levels, and the most is {MOST_LEVELS}. "
                        "For a fit for each, name it in groups.",
                        field=FIELD,
                    )


def _columns_of(factor: Any) -> list[str]:
    names = {str(variable.root) for variable in factor.required_variables}
    if factor.eval_method.value == "python":  # formulaic leaves out the x of scale(x)
        nodes = list(ast.walk(ast.parse(_QUOTED.sub("0", factor.expr))))
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        names |= {node.id for node in nodes if isinstance(node, ast.Name) and node not in called}
        names = (names | set(_QUOTED.findall(factor.expr))) - _NAMESPACES
    return sorted(names)


def _variable(table: Table, name: str, as_levels: bool) -> Any:
    place = table.require(name, FIELD)
    column = table.column(place)
    series = column.to_pandas()
    if not arrow.is_text(column.type) or series.dtype == "category":
        has_levels = as_levels or series.dtype in ("category", bool)
        is_kept = has_levels or not arrow.is_numeric(column.type)
        return series if is_kept else table.numbers(place, FIELD)
    series = series.str.strip().str.normalize("NFC")
    if not as_levels and any(map(is_number, series.dropna().unique())):
        return table.numbers(place, FIELD)  # one mistyped cell must not make levels of them all
    return series.mask(series.isin(_MISSING_LEVELS)).astype(object)


def _is_numeric(series: Any) -> bool:
    return series.dtype.kind in "iuf"


@contextlib.contextmanager
def _as_invalid_input() -> Iterator[None]:
    """A formula is code, and may raise anything."""
    try:
        yield
    except Exception as error:
        cause = str(error).partition("\n")[0][:300]
        raise InvalidInput(f"The formula cannot be used: {cause}", field=FIELD) from error
