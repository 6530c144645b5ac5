"""An operation's inputs, taken from a table's columns and from numbers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from probserve.domains import bounds_of, refuse_out_of_bounds
from probserve.errors import InvalidInput, clipped, element_name
from probserve.fields import Role
from probserve.formats.csv.columns import LAST_ROWS
from probserve.formulas import simplex_tolerance
from probserve.limits import Limits
from probserve.tables.labels import Labels, counters
from probserve.tables.request import TableRequest, Words, inputs_of, is_by_group, number_in
from probserve.tables.table import CheckCount, Table
from probserve.tensors import Array, cast


@dataclass(frozen=True)
class Column:
    place: int


@dataclass(frozen=True)
class Derived:
    """A column that the table does not hold."""

    name: str
    values: Array


Source = Sequence[Column | Derived | float]


class Deriver(Protocol):
    """Supplies inputs in place of columns: a formula, or a table of fits."""

    @property
    def supplies(self) -> Sequence[str]: ...

    def places(self, inputs: "Inputs") -> Sequence[int]:
        """The columns that it reads."""

    def derive(self, inputs: "Inputs") -> Mapping[str, Source]: ...


class Inputs:
    def __init__(
        self, request: TableRequest, table: Table, derivers: Sequence[Deriver] = ()
    ) -> None:
        """Looks at the header only."""
        self.request, self.table, self._derivers = request, table, derivers
        operation, derived = request.operation, {n for each in derivers for n in each.supplies}
        words = dict(self._words(derived))
        index = operation.index
        labels = self._parts(index, words.pop(index, ()))
        self.groups = list(dict.fromkeys(table.require(word, index) for word in labels))
        table.label_places = self.groups
        self.sources = {name: self._source(name, word) for name, word in words.items()}
        self._fields = {
            part.place: name
            for name, source in reversed(self.sources.items())
            for part in source
            if isinstance(part, Column)
        }
        if not (self._fields or derivers):
            raise InvalidInput("At least one input must name a column.", field=operation.sample)
        self.parameters = [n for n in operation.named(Role.PARAMETER) if n in {*words, *derived}]
        self.warnings: list[str] = []

    def is_vector(self, name: str) -> bool:
        operation = self.request.operation
        return operation.has_components and name in operation.input_names

    def places(self) -> list[int]:
        """The columns that are read."""
        derived = (place for each in self._derivers for place in each.places(self))
        return sorted({*self._fields, *self.groups, *derived})

    def read(
        self, limits: Limits | None, check_count: CheckCount | None = None
    ) -> dict[str, Array]:
        """Each input as [rows, parts], or [1, parts] if it names no column; checked."""
        needs_labels = is_by_group(self.request.operation) or self._derivers
        columns = self.table.read(self._fields, self.groups if needs_labels else (), check_count)
        self.rows, self.labels = columns.rows, columns.labels
        for each in self._derivers:
            self.sources |= each.derive(self)
        for name, source in self.sources.items():
            self._check_parts(name)
            if limits:
                limits.check_shape((self.rows, len(source)), name)
        arrays = {name: _array(source, columns.numbers) for name, source in self.sources.items()}
        if self.request.operation.has_components:
            sample = self.request.operation.sample
            arrays[sample] = self._shares(arrays[sample])
        self._check(arrays)
        self.warnings += counters([*columns.last_cells, *_last_labels(self.labels)])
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
        """Of the columns that hold a vector of results: after the sample's, if those all differ."""
        names = self.column_names(self.request.operation.sample)
        suffixes = names if len(set(names)) == len(names) else range(1, len(names) + 1)
        return [f"{vector}_{suffix}" for suffix in suffixes]

    def bad_value(self, name: str, row: int, part: int, complaint: str) -> InvalidInput:
        """`complaint` follows the input's name."""
        source = self.sources[name][part]
        if isinstance(source, Column):
            return self.table.bad_cell(row, source.place, name, f"is {name}, which {complaint}")
        if isinstance(source, Derived):
            where = f"In row {self.table.row_name(row)}, {clipped(source.name)}"
            return InvalidInput(f"{where} {complaint}.", field=name, index=[row])
        lower = self.sources.get(self.request.operation.tensors[name].exceeds or "", [0.0])[0]
        if isinstance(lower, Column) and np.isfinite(source):
            return self.table.bad_cell(row, lower.place, name, f"is too large: {name} {complaint}")
        return InvalidInput(f"{name} {complaint}.", field=name)

    def _words(self, derived: set[str]) -> Iterator[tuple[str, Words]]:
        operation, given = self.request.operation, self.request.inputs
        for name in inputs_of(operation):
            if given.get(name):
                yield name, given[name]
            elif name not in derived and (
                name in operation.required
                or (name not in given and self.table.find(name, name) is not None)
            ):
                yield name, name

    def _parts(self, name: str, words: Words) -> Sequence[str]:
        if isinstance(words, str):
            is_one_name = "," in words and self.table.find(words, name) is not None
            words = [words] if is_one_name else words.split(",")
            if not all(map(str.strip, words)):
                raise InvalidInput(f"{name} has nothing beside one of its commas.", field=name)
        operation = self.request.operation
        if self.request.has_header or name not in (operation.sample, operation.index):
            return words
        return [f"#{word.strip()}" if word.strip().isdigit() else word for word in words]

    def _source(self, name: str, words: Words) -> Source:
        parts = self._parts(name, words)
        # Were a mistaken name such as 2025 taken as a number, it would pass for observations.
        operation = self.request.operation
        is_only_input, is_list = operation.required == (name,), len(parts) > 1
        needs_columns = name == operation.sample and (
            is_only_input or (is_list and not self.is_vector(name))
        )
        return [self._part(name, part, needs_column=needs_columns) for part in parts]

    def _part(self, name: str, word: str, *, needs_column: bool) -> Column | float:
        """A parameter that reads as a number is one, but a sample may be a column named 2024."""
        number = None if needs_column else number_in(word)
        if number is None or (
            name == self.request.operation.sample and self.table.find(word, name) is not None
        ):
            return Column(self.table.require(word, name))
        return number

    def _check_parts(self, name: str) -> None:
        operation, source = self.request.operation, self.sources[name]
        parts, width = len(source), len(self.sources[operation.sample])
        role, is_regression = operation.tensors[name].role, bool(operation.named(Role.DESIGN))
        if role is Role.DESIGN:
            return
        if role is Role.PER_COEFFICIENT:
            if all(isinstance(part, float) for part in source):
                return
            wanted = "one number, or one for each term"
        elif self.is_vector(name):
            if parts == width >= 2:
                return
            wanted = "a column or number for each component, at least 2, with commas between"
        elif is_by_group(operation) and not (
            operation.has_components or is_regression or name in self.parameters
        ):
            if parts in (1, width):
                return
            wanted = "one column or number, or one for each of the sample's columns"
        elif parts == 1:
            return
        else:
            wanted = "one column, or one number with a decimal point"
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
        bounded = {name: each for name, each in arrays.items() if operation.tensors[name].domain}
        rounded = {name: cast(each, dtype, name) for name, each in bounded.items()}
        for name, array in rounded.items():
            if (lower := rounded.get(operation.tensors[name].exceeds or "")) is not None:
                rounded[name] = np.broadcast_arrays(array, lower)[0]
        shapes = {name: array.shape for name, array in rounded.items()}
        bounds = bounds_of(operation.tensors.values(), shapes, dtype, options.get("is_log", False))
        try:
            refuse_out_of_bounds(bounds, [*rounded.values()])
        except InvalidInput as error:
            if not (error.field and error.index):
                raise
            complaint = error.detail.removeprefix(element_name(error.field, error.index))
            row, part = error.index
            raise self.bad_value(error.field, row, part, complaint.strip(" .")) from None


def _array(source: Source, numbers: Mapping[int, Array]) -> Array:
    parts = [
        numbers[part.place] if isinstance(part, Column) else getattr(part, "values", [part])
        for part in source
    ]
    if len(parts) == 1:
        return np.asarray(parts[0])[:, None]
    return np.stack(np.broadcast_arrays(*parts), 1)


def _last_labels(columns: Sequence[Labels]) -> Iterator[object]:
    for each in columns:
        yield from each.of(np.arange(max(len(each.indices) - LAST_ROWS, 0), len(each.indices)))
