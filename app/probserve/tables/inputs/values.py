"""An operation's inputs, taken from a table's columns and from numbers."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from probserve.domains import bounds_of, default_bounds, refuse_out_of_bounds, refuse_unclear_ends
from probserve.errors import InvalidInput, clipped, element_name
from probserve.fields import OBSERVED, SAMPLE_UPPER, Role
from probserve.formats.csv.margins import LAST_ROWS
from probserve.formulas import simplex_tolerance
from probserve.tables.formula.model import FormulaInputs
from probserve.tables.inputs.naming import Column, Naming
from probserve.tables.inputs.origin import DISTRIBUTION
from probserve.tables.labels import Labels
from probserve.tables.request import inputs_of, is_by_group
from probserve.tables.sources.table import Derived, Table
from probserve.tensors import Array, cast

_COUNTER = re.compile(r"__(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)")
Source = Sequence[Column | Derived | float]


class Inputs:
    """A formula's `model` supplies some of them, and `look_up` those from a table of fits."""

    def __init__(
        self,
        naming: Naming,
        model: FormulaInputs | None,
        look_up: Callable[["Inputs"], Mapping[str, Source]] | None = None,
    ) -> None:
        self.request, self.table, self.naming = naming.request, naming.table, naming
        self.model, self._look_up = model, look_up
        self.groups = self.table.label_places = naming.groups
        self.sources: dict[str, Source] = dict(naming.sources)
        in_formula = model.places(self.table) if model else ()
        self.places = sorted({*naming.places(), *in_formula})  # the columns that are read
        self.warnings: list[str] = []
        self.chosen_rows: Array | None = None  # if only those get results

    def places_needed(self) -> Sequence[int]:
        """Those of a smaller table that would give the same results, and the same warnings."""
        operation, table = self.request.operation, self.table
        # A fit is known by its layout, and its rows may name any column as the exposure.
        if not (is_by_group(operation) and self.request.has_header) or table.alike(DISTRIBUTION):
            return range(len(table.header))
        namesakes = (place for name in inputs_of(operation) for place in table.alike(name))
        return sorted({*self.places, *namesakes})

    @property
    def parameters(self) -> list[str]:
        """Those that are given, once the table is read."""
        return [n for n in self.request.operation.named(Role.PARAMETER) if n in self.sources]

    def is_vector(self, name: str) -> bool:
        operation = self.request.operation
        return operation.has_components and name in operation.input_names

    def read(self, results_a_group: int = 0) -> dict[str, Array]:
        """Each input as [rows, parts], or [1, parts] if it names no column; checked."""
        operation, table = self.request.operation, self.table
        table.load(self.places)
        needs_labels = is_by_group(operation) or self._look_up
        numbers, labels = table.read(self.naming.fields, self.groups if needs_labels else ())
        for each in labels:  # before each costs a string
            table.reading.allowance.check_groups(len(each.values) * results_a_group)
        self.rows, self.labels = len(table), [each.merged() for each in labels]
        self.sources |= self._look_up(self) if self._look_up else {}
        self.sources |= self.model.derive(table, self.warnings) if self.model else {}
        table.check_for_totals()
        for name, source in self.sources.items():
            self._check_parts(name)
            if limits := table.reading.allowance.limits:
                limits.check_shape((self.rows, len(source)), name)
        arrays = {name: _array(source, numbers) for name, source in self.sources.items()}
        if operation.has_components and operation.sample:
            arrays[operation.sample] = self._shares(arrays[operation.sample])
        self._check(arrays)
        self.warnings += _htseq_warning(table, self.labels)
        return arrays

    def column_names(self, name: str) -> list[str]:
        """A number is named by its place, or in a design as the intercept."""
        is_design = self.request.operation.tensors[name].role is Role.DESIGN
        return [
            self.table.header[part.place].strip()
            if isinstance(part, Column)
            else getattr(part, "name", "Intercept" if is_design else str(number))
            for number, part in enumerate(self.sources[name], 1)
        ]

    def component_names(self, vector: str) -> list[str]:
        """Of the columns of a vector of results: after the first input's, if all differ."""
        operation = self.request.operation
        names = self.column_names(first := operation.input_names[0])
        if not operation.sample:
            names = [name.removeprefix(f"{first}_") for name in names]
        suffixes = names if len(set(names)) == len(names) else range(1, len(names) + 1)
        return [f"{vector}_{suffix}" for suffix in suffixes]

    def bad_value(self, name: str, row: int, part: int, complaint: str) -> InvalidInput:
        """`complaint` follows the input's name."""
        source = self.sources[name][min(part, len(self.sources[name]) - 1)]
        if isinstance(source, Column):
            return self.table.bad_cell(row, source.place, name, f"is {name}, which {complaint}")
        if isinstance(source, Derived):
            where = f"In row {self.table.row_name(row)}, {clipped(source.name)}{source.whence}"
            return InvalidInput(f"{where} {complaint}.", field=name, index=[row])
        lower = self.sources.get(self.request.operation.tensors[name].exceeds or "", [0.0])[0]
        if name == SAMPLE_UPPER.name:
            lower = self.sources[self.request.operation.sample][part]
        if isinstance(lower, Column) and np.isfinite(source):
            return self.table.bad_cell(row, lower.place, name, f"is too large: {name} {complaint}")
        return InvalidInput(f"{name} {complaint}.", field=name)

    def _check_parts(self, name: str) -> None:
        operation, source = self.request.operation, self.sources[name]
        parts, width = len(source), len(self.sources[operation.input_names[0]])
        role, is_regression = operation.tensors[name].role, bool(operation.named(Role.DESIGN))
        is_one = operation.has_components or is_regression or name in self.parameters
        if role is Role.PER_COEFFICIENT:
            is_right = all(isinstance(part, float) for part in source)
            wanted = "one number, or one for each term"
        elif self.is_vector(name):
            is_right = parts == width >= 2
            wanted = "a column or number for each component, at least 2, with commas between"
        elif is_by_group(operation) and not is_one:
            is_right = parts in (1, width)
            wanted = "one column or number, or one for each of the sample's columns"
        else:
            is_right = parts == 1 or role is Role.DESIGN
            wanted = "one column, or one number with a decimal point"
        if not is_right:
            raise InvalidInput(f"{name} takes {wanted}. It has {parts}.", field=name)

    @np.errstate(all="ignore")
    def _shares(self, sample: Array) -> Array:
        totals = sample.sum(1, keepdims=True)
        if self.request.normalize:  # a row with no positive sum stays outside the support
            return np.asarray(sample / np.where((totals > 0) & (totals < np.inf), totals, 1))
        tolerance = simplex_tolerance(self.request.options["dtype"])
        if count := np.count_nonzero(np.abs(totals - 1) > tolerance):
            self.warnings.append(
                f"Rows whose sum is not 1: {count}. For percentages or rounded shares, "
                "set normalize=true (--normalize)."
            )
        return sample

    def _check(self, arrays: Mapping[str, Array]) -> None:
        """Checks the domains before the engine does, because only this can name the bad cell."""
        operation, options = self.request.operation, self.request.options
        dtype = np.dtype(options["dtype"])
        entries, has_default = operation.tensors.values(), operation.defaults.keys() - arrays.keys()
        needs_sample = has_default or arrays.keys() & {OBSERVED.name, SAMPLE_UPPER.name}
        ends = operation.sample, SAMPLE_UPPER.name
        rounded = {
            name: cast(each, dtype, name)
            for name, each in arrays.items()
            if operation.tensors[name].domain or (needs_sample and name in ends)
        }
        for name, array in rounded.items():
            if (lower := rounded.get(operation.tensors[name].exceeds or "")) is not None:
                rounded[name] = np.broadcast_arrays(array, lower)[0]
        for name in rounded.keys() & {OBSERVED.name, SAMPLE_UPPER.name}:
            rounded[name] = np.broadcast_arrays(rounded[name], rounded[operation.sample])[0]
        shapes = {name: array.shape for name, array in rounded.items()}
        bounds = bounds_of(entries, shapes, dtype, options.get("is_log", False))
        try:
            refuse_out_of_bounds(
                [*bounds, *default_bounds(entries, shapes, arrays)], [*rounded.values()]
            )
            refuse_unclear_ends(rounded, shapes)
        except InvalidInput as error:
            if not (error.field and error.index):
                raise
            name = error.field if error.field in arrays else operation.sample
            complaint = error.detail.removeprefix(element_name(name, error.index))
            refusal = self.bad_value(name, error.index[0], error.index[1], complaint.strip(" ."))
            refusal.field = error.field
            raise refusal from None


def _array(source: Source, numbers: Mapping[int, Array]) -> Array:
    parts = [
        numbers[part.place] if isinstance(part, Column) else getattr(part, "values", [part])
        for part in source
    ]
    if len(parts) == 1:
        return np.asarray(parts[0])[:, None]
    return np.array(np.broadcast_arrays(*parts)).T  # each column stays in one piece


def _htseq_warning(table: Table, labels: Sequence[Labels]) -> Iterator[str]:
    """A warning of the rows that HTSeq adds below its genes."""
    last = np.arange(max(len(table) - LAST_ROWS, 0), len(table))
    cells = [
        *(table.last_cells() if table.header else ()),
        *(text for each in labels for text in each.of(last)),
    ]
    if found := [cell for cell in cells if isinstance(cell, str) and _COUNTER.fullmatch(cell)]:
        yield (
            f"{', '.join(dict.fromkeys(found))}: HTSeq's counters of unassigned reads were "
            "read as data. Delete the rows that start with __ to leave them out."
        )
