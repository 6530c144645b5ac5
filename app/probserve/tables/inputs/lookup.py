"""Each row's parameters, looked up by its labels in a table of fits."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from probserve.engine.operation import Operation
from probserve.errors import InvalidInput, clipped
from probserve.families import OPERATIONS, find_operation
from probserve.families.goodness import STATISTICS
from probserve.formats.csv.dialect import name_key
from probserve.formats.csv.writing import as_sent
from probserve.tables.inputs.origin import origin_after, origin_of
from probserve.tables.inputs.values import Inputs, Source
from probserve.tables.labels import Groups, Labels, name_of, rows_with, unmatched
from probserve.tables.request import TableRequest, parameters_of
from probserve.tables.sources.table import Derived, Table
from probserve.tensors import Array

FIELD = "parameters"
# Columns that may have been added to the fits.
_SCORES = {op.value_name for op in OPERATIONS.values() if op.family.table_rows == "observations"}
_TESTED = {each.name for each in STATISTICS}
_RENAMED = re.compile(r"_\d+$")  # a column of labels that had the name of a result


def names_in_a_fit(request: TableRequest) -> frozenset[str]:
    return frozenset({"loglik", "status", *parameters_of(request.operation)})


def no_column(names: Sequence[str], distribution: str) -> InvalidInput:
    complaint = f"have no column for {', '.join(names) or 'any input'}"
    return InvalidInput(f"The parameters {complaint}. Give a fit of {distribution}.", field=FIELD)


class Fits:
    """Holds no table, so that it is small to send to a worker."""

    def __init__(self, request: TableRequest, table: Table) -> None:
        operation, header = request.operation, [name.strip() for name in table.header]
        fit = find_operation("fit", operation.subject)
        parameters = parameters_of(operation)
        origin = origin_of(table, operation.subject, FIELD)
        outputs = {output.name for output in fit.outputs} | {*parameters}
        stems = [_stem(name, operation) for name in header]
        wanted = [name for name in parameters if not request.inputs.get(name)]
        self.supplies = [name for name in wanted if name in stems]
        lacking = [name for name in wanted if name in operation.required and name not in stems]
        if lacking or not self.supplies:
            raise no_column(lacking or wanted, operation.subject)
        first = min(place for place, stem in enumerate(stems) if stem in parameters)
        self.origin = origin if origin.places else origin_after(table, first)
        fields = [place for place, stem in enumerate(stems) if stem in self.supplies]
        results = {name for name, stem in zip(header, stems, strict=True) if stem in outputs}
        # A fit renames a label that has a result's name, but it need not have had a `reason`.
        self._read(table, fields, first, results - {"reason"}, outputs | results)
        self._is_unfitted: Any = np.isnan([*self._values.values()]).any(0)

    def _read(
        self, table: Table, fields: Sequence[int], first: int, early: set[str], results: set[str]
    ) -> None:
        """All but the `results` may be labels. Before the column `first`, all but the `early`."""
        header = [name.strip() for name in table.header]
        results = results | (_TESTED & {*header[first:]})
        late = results | _SCORES
        results |= {header[place] for place in self.origin.places}
        places = [
            at for at, name in enumerate(header) if name not in (early if at < first else late)
        ]
        places = [place for place in places if place not in self.origin.places]
        self._names = [_original_name(header[place], results) for place in places]
        leading = zip(places, self._names, strict=True)
        self._leading = [name for place, name in leading if name and place < first]
        table.load([*fields, *places])
        numbers, self._labels = table.read(dict.fromkeys(fields, FIELD), places)
        self._values = {header[at]: each for at, each in numbers.items()}

    @property
    def _count(self) -> int:
        return len(self._is_unfitted)

    def check(self, inputs: Inputs) -> None:
        """Refuses before the table is read."""
        self.keys(inputs)

    def label_names(self, table: Table) -> list[str]:
        """Those before the parameters, and any other that the table has too, as an index may be."""
        shared = (name for name in self._names if name and table.find(name, FIELD) is not None)
        return list(dict.fromkeys([*self._leading, *shared]))

    def look_up(self, inputs: Inputs) -> Mapping[str, Source]:
        fits = self._fit_of_each_row(inputs)
        sources = {
            name: [
                Derived(column, np.append(values, np.nan).take(fits), " from the parameters")
                for column, values in self._columns(name, inputs).items()
            ]
            for name in self.supplies
        }
        has_no_estimate = np.append(self._is_unfitted, False).take(fits)
        for rows, fault in ((fits < 0, "are not in"), (has_no_estimate, "have no estimate in")):
            inputs.warnings += unmatched(inputs.labels, rows, f"{fault} the parameters")
        return sources

    def _columns(self, name: str, inputs: Inputs) -> dict[str, Array]:
        if not inputs.is_vector(name):
            return {name: self._values[name]}
        if not inputs.request.operation.sample:
            return self._values
        names = inputs.component_names(name)
        if set(names) != set(self._values):
            held = clipped(", ".join(self._values))
            complaint = f"are for other components than the sample's columns: {held}"
            raise InvalidInput(f"The parameters {complaint}.", field=FIELD)
        return {each: self._values[each] for each in names}

    def keys(self, inputs: Inputs) -> list[Labels]:
        """The fits' column for each of the table's columns of labels."""
        own = self.label_names(inputs.table)
        if self._count == 1 and not own:
            return []
        names = [inputs.table.header[place] for place in inputs.groups]
        is_numbered = any(name.startswith("#") for name in (*names, *own))
        if is_numbered and len(names) == len(own):
            names = own
        held = dict(zip(map(name_key, self._names), self._labels, strict=True))
        for name in names:
            if name_key(name) not in held:
                raise InvalidInput(
                    f"The parameters have no column '{clipped(name)}' of labels. "
                    f"Theirs are: {clipped(', '.join(own)) or 'none'}.",
                    field=FIELD,
                )
        if not names and self._count != 1:
            complaint = f"have {self._count} rows. Say which labels pick one, with groups"
            raise InvalidInput(f"The parameters {complaint}.", field=FIELD)
        return [held[name_key(name)] for name in names]

    def _fit_of_each_row(self, inputs: Inputs) -> Array:
        """-1 where there is none."""
        keys, count = self.keys(inputs), self._count
        groups = Groups(keys, count)
        if (is_repeated := groups.first_rows[groups.indices] != np.arange(count)).any():
            raise InvalidInput(
                f"The parameters have several rows for "
                f"'{clipped(name_of(keys, int(is_repeated.argmax())))}'. "
                "Give groups every column of labels that the fit had.",
                field=FIELD,
            )
        return rows_with(inputs.labels, keys, inputs.rows)


def _stem(name: str, operation: Operation) -> str:
    """The output that a column holds, or holds a component of."""
    vector = re.match(rf"((?:se_)?(?:{'|'.join(parameters_of(operation))}))_", name)
    return vector[1] if vector and operation.has_components else name


def _original_name(name: str, outputs: set[str]) -> str:
    """Undoes what writing a fit does to the name of a column of labels."""
    stem = _RENAMED.sub("", name)
    return stem if stem in outputs else as_sent(name)
