"""An operation's inputs, taken from a table's columns and from numbers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from probserve.domains import bounds_of, refuse_out_of_bounds
from probserve.errors import InvalidInput, element_name
from probserve.fields import Role
from probserve.formats.csv.columns import LabelColumn, read_columns
from probserve.formats.csv.numbers import POINT, respelled
from probserve.formats.csv.table import Progress, Table
from probserve.formats.csv.text import Text
from probserve.limits import Limits
from probserve.tables.request import TableRequest, inputs_of, is_by_group
from probserve.tensors import Array, cast


@dataclass(frozen=True)
class Column:
    place: int


Source = list[Column | float]


class Inputs:
    def __init__(self, request: TableRequest, text: Text, progress: Progress) -> None:
        """Reads the header only."""
        self.request, operation = request, request.operation
        self.table = Table(text, set(_names_in_the_header(request)), progress)
        words = dict(self._words())
        groups = words.pop(operation.index, None)
        self.groups = None if groups is None else self.table.require(groups, operation.index)
        self.sources = {name: self._source(name, word) for name, word in words.items()}
        self._fields = {
            part.place: name
            for name, source in reversed(self.sources.items())
            for part in source
            if isinstance(part, Column)
        }
        if not self._fields:
            raise InvalidInput("At least one input must name a column.", field=operation.sample)
        self.parameters = [name for name in operation.named(Role.PARAMETER) if name in words]
        for name in self.sources:
            self._check_parts(name)

    def is_vector(self, name: str) -> bool:
        operation = self.request.operation
        return operation.has_components and name in operation.input_names

    def read(self, limits: Limits | None, labels: LabelColumn | None = None) -> dict[str, Array]:
        """Each input as [rows, parts], or [1, parts] if it names no column; checked."""
        self.numbers = read_columns(self.table, self._fields, labels, self.request.mark)
        for name, source in self.sources.items():
            if limits:
                limits.check_shape((self.numbers.rows, len(source)), name)
        arrays = {name: self._array(name) for name in self.sources}
        self._check(arrays)
        return arrays

    def column_names(self, name: str) -> list[str]:
        header = self.table.header
        return [
            header[part.place].strip() if isinstance(part, Column) else str(number)
            for number, part in enumerate(self.sources[name], 1)
        ]

    def bad_value(self, name: str, row: int, part: int, complaint: str) -> InvalidInput:
        """`complaint` follows the input's name."""
        source = self.sources[name][part]
        if isinstance(source, Column):
            return self.table.bad_cell(row, source.place, name, f"is {name}, which {complaint}")
        lower = self.sources.get(self.request.operation.tensors[name].exceeds or "", [0.0])[0]
        if isinstance(lower, Column) and np.isfinite(source):
            return self.table.bad_cell(row, lower.place, name, f"is too large: {name} {complaint}")
        return InvalidInput(f"{name} {complaint}.", field=name)

    def _words(self) -> Iterator[tuple[str, str]]:
        operation, given = self.request.operation, self.request.inputs
        for name in inputs_of(operation):
            if given.get(name):
                yield name, given[name]
            elif name in operation.required or (
                name not in given and self.table.find(name, name) is not None
            ):
                yield name, name

    def _source(self, name: str, word: str) -> Source:
        is_one_name = (
            "," in word and not _is_numbers(word) and self.table.find(word, name) is not None
        )
        parts = [word] if is_one_name else word.split(",")
        # Were a mistaken name such as 2025 taken as a number, it would pass for observations.
        operation = self.request.operation
        is_only_input, is_list = operation.required == (name,), len(parts) > 1
        needs_columns = name == operation.sample and (
            is_only_input or (is_list and not self.is_vector(name))
        )
        return [self._part(name, part, needs_column=needs_columns) for part in parts]

    def _part(self, name: str, word: str, *, needs_column: bool) -> Column | float:
        """A parameter that reads as a number is one, but a sample may be a column named 2024."""
        number = None if needs_column else _number(word)
        if number is None or (
            name == self.request.operation.sample and self.table.find(word, name) is not None
        ):
            if not word.strip():
                raise InvalidInput(f"{name} has nothing beside one of its commas.", field=name)
            return Column(self.table.require(word, name))
        return number

    def _check_parts(self, name: str) -> None:
        operation = self.request.operation
        parts, width = len(self.sources[name]), len(self.sources[operation.sample])
        if self.is_vector(name):
            if parts == width >= 2:
                return
            wanted = "a column or number for each component, at least 2, with commas between"
        elif is_by_group(operation) and not (operation.has_components or name in self.parameters):
            if parts in (1, width):
                return
            wanted = "one column or number, or one for each of the sample's columns"
        elif parts == 1:
            return
        else:
            wanted = "one column, or one number with a decimal point"
        raise InvalidInput(f"{name} takes {wanted}. It has {parts}.", field=name)

    def _array(self, name: str) -> Array:
        values = self.numbers.values
        parts = [
            values[part.place] if isinstance(part, Column) else np.array([part])
            for part in self.sources[name]
        ]
        return parts[0][:, None] if len(parts) == 1 else np.stack(np.broadcast_arrays(*parts), 1)

    def _check(self, arrays: Mapping[str, Array]) -> None:
        """Checks the domains before the engine does, because only this can name the bad cell."""
        operation, dtype = self.request.operation, np.dtype(self.request.options["dtype"])
        bounded = {name: each for name, each in arrays.items() if operation.tensors[name].domain}
        rounded = {name: cast(each, dtype, name) for name, each in bounded.items()}
        for name, array in rounded.items():
            if (lower := rounded.get(operation.tensors[name].exceeds or "")) is not None:
                rounded[name] = np.broadcast_arrays(array, lower)[0]
        shapes = {name: array.shape for name, array in rounded.items()}
        bounds = bounds_of(operation.tensors.values(), shapes, dtype)
        try:
            refuse_out_of_bounds(bounds, [*rounded.values()])
        except InvalidInput as error:
            if not (error.field and error.index):
                raise
            complaint = error.detail.removeprefix(element_name(error.field, error.index))
            row, part = error.index
            raise self.bad_value(error.field, row, part, complaint.strip(" .")) from None


def _names_in_the_header(request: TableRequest) -> Iterator[str]:
    for name in inputs_of(request.operation):
        word = request.inputs.get(name) or (name if name in request.operation.required else "")
        if word and not _is_numbers(word):
            yield from (part for part in (word, *word.split(",")) if part and _number(part) is None)


def _is_numbers(word: str) -> bool:
    return all(_number(part) is not None for part in word.split(","))


def _number(word: str) -> float | None:
    # An unescaped + reaches us as a space, as in 1e+6.
    spelling = respelled(word.strip().replace(" ", "+"), POINT)
    return (
        None
        if spelling is None or (spelling == "NaN" and word.strip() != "NaN")
        else float(spelling)
    )
