"""The regressions that were fitted to one table, applied to the rows of another."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from probserve.distributions import DISTRIBUTIONS
from probserve.errors import Error
from probserve.estimation.matrices import taken
from probserve.families.glm.inference import Method
from probserve.families.glm.prediction import Predictor
from probserve.fields import GROUPS, OFFSET
from probserve.formats import arrow
from probserve.tables.formula.model import FormulaInputs
from probserve.tables.inputs.naming import Naming
from probserve.tables.inputs.origin import DISTRIBUTION, PER, origin_columns
from probserve.tables.inputs.values import Inputs
from probserve.tables.labels import Labels, rows_with, unmatched
from probserve.tables.request import TableRequest
from probserve.tables.sources.table import Answer, Reading, Table
from probserve.tables.task import Work
from probserve.tables.work.summary import Summary
from probserve.tensors import Array

FIELD = "predict"
_WHERE = "In the table to predict: "
_MEANS = ("mean", "mean_lower", "mean_upper")
_ELEMENTS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Fitted:
    """Holds none of the rows that were fitted, so that it is small to send to a worker."""

    request: TableRequest  # of the new rows
    model: FormulaInputs | None
    labels: pa.Table  # a row for each group
    are_cells: bool
    parts: Sequence[tuple[Array, Predictor]]  # some groups' numbers, and their fits

    @classmethod
    def of(cls, work: Work) -> "Fitted":
        """From the work of a task that `keeps_predictors`, once its job has run."""
        assert isinstance(work, Summary)
        inputs, rows = work.inputs, work.groups.first_rows
        words = {n: inputs.request.inputs.get(n, "") for n in (GROUPS.name, "design", OFFSET.name)}
        if per := inputs.request.operation.per:
            words[per] = inputs.naming.word_for(per) or ""
        labels = [each.values.take(each.indices[rows]) for each in inputs.labels]
        return cls(
            replace(inputs.request, inputs=words),
            inputs.model and replace(inputs.model, response=None, is_to_predict=True),
            pa.table(labels, [*map(str, range(len(labels)))]),
            any(each.are_cells for each in inputs.labels),
            work.job.predictors or (),
        )

    @staticmethod
    def joined(several: Sequence["Fitted"]) -> "Fitted":
        """From those of a table's partitions, which have no group in common."""
        several = [each for each in several if each.parts] or several
        starts = np.cumsum([0, *(len(each.labels) for each in several)])
        parts = [
            (groups + start, predictor)
            for start, each in zip(starts, several, strict=False)
            for groups, predictor in each.parts
        ]
        labels = pa.concat_tables((each.labels for each in several), promote_options="permissive")
        return replace(several[0], labels=labels, parts=parts)

    @np.errstate(all="ignore")
    def predict(
        self, open_table: Callable[[Reading], Table], **how: Any
    ) -> tuple[Table, Answer, list[str]]:
        """The new table, the columns to add to it, and the warnings."""
        try:
            table = open_table(self.request.reading(self.model.names if self.model else (), **how))
            arrays = (inputs := self._inputs(table)).read()
        except Error as error:
            raise type(error)(_WHERE + error.detail, field=FIELD, index=error.index) from None
        distribution = DISTRIBUTIONS[self.request.operation.subject]
        known = [Labels(*arrow.distinct(each), self.are_cells) for each in self.labels.columns]
        method, groups = Method(distribution), rows_with(inputs.labels, known, inputs.rows)
        *means, scale = self._for_one_unit(method, groups, arrays)
        per_name = self.request.operation.per
        exposure = arrays[per_name][:, 0] if per_name in arrays else 1
        columns = {name: each * exposure for name, each in zip(_MEANS, means, strict=True)}
        # Where no other operation takes an exposure, the parameters must hold it.
        has_per = distribution.per is not None
        parameters = method.kind.parameters(means[0] if has_per else columns["mean"], scale)
        columns |= zip((each.name for each in distribution.parameters), parameters, strict=True)
        reserved = [DISTRIBUTION, *(table.header[place] for place in table.alike(PER))]
        header = Answer(columns, reserved=reserved).names_after(table.header)
        per = inputs.naming.word_for(per_name, header) if has_per else None
        columns |= origin_columns(distribution.name, per, inputs.rows)
        lines = [*table.warnings, *inputs.warnings, *_gaps(inputs, groups, columns["mean"])]
        warnings = [_WHERE + line for line in dict.fromkeys(lines)]
        return table, Answer(columns, reserved=reserved), warnings

    def _inputs(self, table: Table) -> Inputs:
        operation, model = self.request.operation, self.model
        if model and not self.parts:  # nothing was fitted, so a formula's terms are unknown too
            model.places(table)
        naming = Naming(self.request, table, operation.required, None)  # new rows have no sample
        inputs = Inputs(naming, model if self.parts else None)
        inputs.sources = {name: [np.nan] for name in operation.required} | inputs.sources
        return inputs

    def _for_one_unit(self, method: Method, groups: Array, arrays: Mapping[str, Array]) -> Array:
        """Each row's mean, the two ends of its interval, and sigma or alpha."""
        count = max(len(self.labels), 1)  # with no labels there is one group
        part_of, place_of = np.full((2, count + 1), -1)  # the last entry is for group -1
        for number, (members, _) in enumerate(self.parts):
            part_of[members], place_of[members] = number, np.arange(len(members))
        order = np.argsort(part_of[groups], kind="stable")
        ends = np.searchsorted(part_of[groups[order]], np.arange(len(self.parts) + 1))
        design, offset = (
            np.broadcast_to(each, (len(groups), each.shape[1]))
            for each in (arrays["design"], arrays.get(OFFSET.name, np.zeros((1, 1))))
        )
        found = np.full((len(_MEANS) + 1, len(groups)), np.nan)
        step = max(_ELEMENTS_AT_ONCE // design.shape[1] ** 2, 1)
        for (_, predictor), start, end in zip(self.parts, ends, ends[1:], strict=False):
            for first in range(start, end, step):
                rows = order[first : min(first + step, end)]
                own = taken(predictor, place_of[groups[rows]])
                means = own.means(method.kind, design[rows, None], offset[rows])
                found[:-1, rows], found[-1, rows] = np.array(means)[..., 0], own.fits.scale
        return found


def _gaps(inputs: Inputs, groups: Array, means: Array) -> Iterator[str]:
    yield from unmatched(inputs.labels, groups < 0, "have no fit")
    if count := np.count_nonzero(is_lost := np.isnan(means) & (groups >= 0)):
        yield (
            f"Rows that lack a value or that the fit does not determine, and give NaN: {count}, "
            f"first in row {inputs.table.row_name(int(is_lost.argmax()))}."
        )
