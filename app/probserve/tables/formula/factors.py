"""The values of a formula's expressions, on the rows that lack none of its columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from probserve.errors import InvalidInput, clipped
from probserve.formats import arrow
from probserve.tables import extras
from probserve.tables.formula.design import Factor
from probserve.tables.formula.expressions import (
    CUBIC,
    LEVELS,
    Applied,
    ColumnExpression,
    Node,
    Transform,
    Variable,
    refusal,
)
from probserve.tables.labels import Labels, matches
from probserve.tables.request import FORMULA
from probserve.tables.sources.table import Table, Use
from probserve.tensors import Array

MOST_LEVELS = 1000
_MOST_IN_A_BASIS = 100
_COPIES_OF_A_BASIS = 8


@dataclass
class Learned:
    """What depends on all of a table's rows, by the text of the expression that needs it."""

    levels: dict[str, arrow.Values] = field(default_factory=dict)
    statistics: dict[str, dict[str, Any]] = field(default_factory=dict)


class Factors:
    """Adds to `learned` whatever it does not hold yet."""

    def __init__(
        self,
        table: Table,
        expressions: Sequence[ColumnExpression],
        columns: Mapping[Variable, arrow.Column],
        learned: Learned,
    ) -> None:
        self._table, self._learned, self._allowance = table, learned, table.reading.allowance
        self.rows, self._columns = np.arange(len(table)), columns
        self._has_order = {variable: _has_order(column) for variable, column in columns.items()}
        is_whole = np.ones(len(table), bool)
        for column in columns.values():
            is_whole &= ~arrow.to_mask(pc.is_null(arrow.plain(column), nan_is_null=True))
        # A row for which a function is NaN must give no level and no statistic either.
        self.lost, is_kept = dict[str, int](), is_whole.copy()  # a count for each expression
        for expression in expressions:
            for part in expression.calculations:
                is_kept &= ~(is_nan := np.isnan(self.values(part)) & is_whole)
                if is_nan.any():
                    self.lost[expression.text] = int(is_nan.sum())
        if not is_kept.all():
            self.rows = np.flatnonzero(is_kept)
            self._columns = {v: arrow.take(column, self.rows) for v, column in columns.items()}

    def has_levels(self, expression: ColumnExpression) -> bool:
        root = expression.root
        if not isinstance(root, Variable) or root.use is not Use.EITHER:
            return expression.wrapper == LEVELS
        kind = self._columns[root].type
        is_known = expression.text in self._learned.levels
        return is_known or arrow.is_dictionary(kind) or not arrow.is_numeric(kind)

    def labels(self, root: Node) -> Labels:
        if isinstance(root, Variable):
            return Labels(*arrow.distinct(self._columns[root]))
        values = pa.array(self.values(root), from_pandas=True)
        if isinstance(root, Applied) and root.function(*[1.0] * len(root.arguments)).dtype == bool:
            values = values.cast(pa.bool_())  # so that its levels are False and True
        return Labels(*arrow.distinct(pa.chunked_array([values])))

    def factor(self, expression: ColumnExpression) -> Factor:
        root, text = expression.root, expression.text
        if self.has_levels(expression):
            return self._coded(expression)
        if not expression.is_basis:
            return Factor([text], [self.values(root)].__getitem__)
        assert isinstance(root, Transform)
        basis = self._transformed(root)
        if isinstance(basis, dict):
            columns = {key: np.asarray(each) for key, each in basis.items()}
        else:  # formulaic counts raw powers from 0, and the others from 1
            columns = dict(enumerate(np.asarray(basis).T, not root.settings.get("raw")))
        names = [f"{text}[{key}]" for key in columns]
        is_free = root.name in CUBIC and not root.settings.get("constraints")
        reference = 0 if is_free or root.settings.get("include_intercept") else None
        return Factor(names, [*columns.values()].__getitem__, reference, names)

    def learn(self, expression: ColumnExpression) -> None:
        if self.has_levels(expression):
            self._levels(expression, self.labels(expression.root))
        elif expression.transforms:
            self.factor(expression)

    def _coded(self, expression: ColumnExpression) -> Factor:
        text, labels = expression.text, self.labels(expression.root)
        levels = _as_labels(self._levels(expression, labels))
        indices = matches(labels, levels)[labels.indices]
        if (is_unknown := indices == len(levels.values)).any():
            first = int(is_unknown.argmax())
            row, [value] = self._table.row_name(int(self.rows[first])), labels.of(np.r_[first])
            complaint = f"is '{clipped(value)}', which is not among its levels"
            raise InvalidInput(f"In row {row}, {clipped(text)} {complaint}.", field=FORMULA)
        reference = 0
        if expression.reference is not None:
            named = _as_labels(pa.array([str(expression.reference)]))
            [reference] = matches(named, levels).tolist()
            if reference == len(levels.values):
                raise refusal(f"has a reference that is not among the levels of {clipped(text)}")
        names, contrasts = ([f"{text}[{t}{level}]" for level in levels.texts] for t in ("", "T."))
        return Factor(names, lambda level: indices == level, reference, contrasts)

    def _levels(self, expression: ColumnExpression, labels: Labels) -> arrow.Values:
        """Those listed, or else those that occur, in their categories' order or sorted."""
        if expression.text in self._learned.levels:
            return self._learned.levels[expression.text]
        if expression.levels is not None:
            levels = pa.array(map(str, expression.levels), pa.string())
            if len(levels.unique()) < len(levels):
                raise refusal(f"lists a level twice in {clipped(expression.text)}")
        else:
            levels = labels.values.take(labels.used).drop_null()
        if len(levels) > MOST_LEVELS:
            raise InvalidInput(
                f"'{clipped(expression.text)}' has {len(levels)} levels, and the most is "
                f"{MOST_LEVELS}. For a fit for each, name it in groups.",
                field=FORMULA,
            )
        root = expression.root
        has_order = isinstance(root, Variable) and self._has_order[root]
        if not has_order and expression.levels is None:
            levels = levels.take(pc.sort_indices(getattr(levels, "storage", levels)))
        return self._learned.levels.setdefault(expression.text, levels)

    @np.errstate(all="ignore")
    def values(self, node: Node) -> Array:
        """In float64, where a comparison is 0 or 1."""
        self._allowance.check_time()
        match node:
            case Variable():
                return arrow.numbers_of(self._columns[node])
            case Applied(function, (Variable() as variable, str() as text)):
                labels = self.labels(variable)
                found = matches(labels, _as_labels(pa.array([text])))  # 0 where it is that text
                return np.asarray(function(found, 0), float)[labels.indices]
            case Transform():
                return np.asarray(self._transformed(node), float)
            case Applied(function, arguments):
                parts = [self.values(each) for each in arguments]
                values = function(*parts).astype(float, copy=False)
                for part in parts:  # or comparing NaN would give 0
                    values[np.isnan(part)] = np.nan
                return np.asarray(values)
        return np.broadcast_to(node, len(self.rows))

    @np.errstate(all="ignore")
    def _transformed(self, node: Transform) -> Any:
        settings, values = node.settings, self.values(node.argument)
        sizes = [settings.get(key) or 0 for key in ("df", "degree", "knots")]
        counts = [len(n) if isinstance(n, list) else n for n in sizes if isinstance(n, list | int)]
        if sum(counts) > _MOST_IN_A_BASIS or any(count < 0 for count in counts):
            limit = f"a basis has at most {_MOST_IN_A_BASIS} columns"
            raise refusal(f"has {clipped(node.text)}, but {limit}")
        self._allowance.claim(_COPIES_OF_A_BASIS * (sum(counts) + 4) * values.nbytes)
        transform = extras.load("formulaic.transforms").TRANSFORMS[node.name]
        if not (is_finite := np.isfinite(values)).all():  # it would spoil every row
            row = self._table.row_name(int(self.rows[is_finite.argmin()]))
            complaint = f"{clipped(node.text)} is given a value that is not finite"
            raise InvalidInput(f"In row {row}, {complaint}.", field=FORMULA)
        statistics = self._learned.statistics.setdefault(node.text, {})
        try:
            found = transform(values, **settings, _state=statistics)
        except Exception as error:  # its checks of the settings raise errors of many kinds
            cause = str(error).partition("\n")[0][:300].rstrip(".")
            raise refusal(f"cannot use {clipped(node.text)}: {cause}") from None
        return getattr(found, "__wrapped__", found)


def _has_order(column: arrow.Column) -> bool:
    """Categories that each file or partition found for itself have none."""
    if not arrow.is_dictionary(column.type):
        return False
    pairs = pairwise(chunk.dictionary for chunk in column.chunks if len(chunk))
    return column.type.ordered or all(first.equals(second) for first, second in pairs)


def _as_labels(values: arrow.Values) -> Labels:
    return Labels(values, np.arange(len(values)))
