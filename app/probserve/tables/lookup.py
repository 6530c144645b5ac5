"""Each row's parameters, looked up by its labels in a table of fits."""

import datetime
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from probserve.engine.operation import Operation
from probserve.errors import InvalidInput, clipped
from probserve.families import OPERATIONS, find_operation
from probserve.fields import Role
from probserve.formats.csv.dialect import name_key
from probserve.formats.csv.writing import number_cells
from probserve.tables.inputs import Derived, Inputs, Source
from probserve.tables.labels import Labels, combined, name_of, tidied
from probserve.tables.request import TableRequest
from probserve.tables.table import Table
from probserve.tensors import INT64, Array

FIELD = "parameters"
# Columns that may have been added to the fits.
_SCORES = {op.value_name for op in OPERATIONS.values() if op.family.table_rows == "observations"}
_RENAMED = re.compile(r"_\d+$")  # a column of labels that had the name of a result


def names_in_a_fit(request: TableRequest) -> set[str]:
    return {"loglik", "status", *request.operation.named(Role.PARAMETER)}


class Fits:
    """Holds no table, so that it is small to send to a worker."""

    def __init__(self, request: TableRequest, table: Table) -> None:
        operation, header = request.operation, [name.strip() for name in table.header]
        fit = find_operation("fit", operation.subject)
        parameters = operation.named(Role.PARAMETER)
        outputs = {output.name for output in fit.outputs} | {*parameters}
        stems = [_stem(name, operation) for name in header]
        wanted = [name for name in parameters if not request.inputs.get(name)]
        self.supplies = [name for name in wanted if name in stems]
        lacking = [name for name in wanted if name in operation.required and name not in stems]
        if lacking or not self.supplies:
            raise InvalidInput(
                f"The parameters have no column for {', '.join(lacking or wanted) or 'any input'}. "
                f"Give a fit of {operation.subject}.",
                field=FIELD,
            )
        first = min(place for place, stem in enumerate(stems) if stem in parameters)
        # A fit renames a label that has a result's name, but it need not have had a `reason`.
        before, after = outputs - {"reason"}, outputs | _SCORES
        places = [place for place in range(first) if stems[place] not in before]
        places += [place for place in range(first, len(stems)) if stems[place] not in after]
        self._names = [_as_it_was(header[place], outputs) for place in places]
        leading = zip(places, self._names, strict=True)
        self._leading = [name for place, name in leading if name and place < first]
        fields = {place: FIELD for place, stem in enumerate(stems) if stem in self.supplies}
        table.may_have_totals = False  # a group may be called "mean"
        columns = table.read(fields, places, None)
        self._count, self._labels = columns.rows, columns.labels
        self._values = {header[place]: each for place, each in columns.numbers.items()}

    def label_names(self, table: Table) -> list[str]:
        """Those before the parameters, and any other that the table has too, as an index may be."""
        shared = (name for name in self._names if name and table.find(name, FIELD) is not None)
        return list(dict.fromkeys([*self._leading, *shared]))

    def places(self, inputs: Inputs) -> Sequence[int]:
        self._keys(inputs)  # to refuse before the table is read
        return ()

    def derive(self, inputs: Inputs) -> Mapping[str, Source]:
        fits = self._fit_of_each_row(inputs)
        sources = {
            name: [
                Derived(f"{column} from the parameters", np.append(values, np.nan).take(fits))
                for column, values in self._columns(name, inputs).items()
            ]
            for name in self.supplies
        }
        is_absent = fits < 0
        has_no_estimate = np.append(np.isnan([*self._values.values()]).any(0), False).take(fits)
        for rows, fault in ((is_absent, "are not in"), (has_no_estimate, "have no estimate in")):
            if count := np.count_nonzero(rows):
                example = clipped(name_of(inputs.labels, int(rows.argmax())))
                inputs.warnings.append(
                    f"Rows whose labels {fault} the parameters, and give NaN: {count}"
                    + (f", such as '{example}'." if inputs.labels else ".")
                )
        return sources

    def _columns(self, name: str, inputs: Inputs) -> dict[str, Array]:
        if not inputs.is_vector(name):
            return {name: self._values[name]}
        names = inputs.component_names(name)
        if set(names) != set(self._values):
            held = clipped(", ".join(self._values))
            complaint = f"are for other components than the sample's columns: {held}"
            raise InvalidInput(f"The parameters {complaint}.", field=FIELD)
        return {each: self._values[each] for each in names}

    def _keys(self, inputs: Inputs) -> list[Labels]:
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
        keys, count = self._keys(inputs), self._count
        if not keys:
            return np.zeros(inputs.rows, INT64)
        both = [  # the fits' codes and then the rows', with one more code for what is not known
            (np.r_[key.indices, _matches(new.values, key.values)[new.indices]], len(key.values) + 1)
            for key, new in zip(keys, inputs.labels, strict=True)
        ]
        codes, size = combined(both, count + inputs.rows)
        fits = np.full(size, -1)
        fits[codes[:count]] = np.arange(count)
        if (is_repeated := fits[codes[:count]] != np.arange(count)).any():
            raise InvalidInput(
                f"The parameters have several rows for "
                f"'{clipped(name_of(keys, int(is_repeated.argmax())))}'. "
                "Give groups every column of labels that the fit had.",
                field=FIELD,
            )
        return np.asarray(fits.take(codes[count:]))


def _stem(name: str, operation: Operation) -> str:
    """The output that a column holds, or holds a component of."""
    vector = re.match(rf"((?:se_)?(?:{'|'.join(operation.named(Role.PARAMETER))}))_", name)
    return vector[1] if vector and operation.has_components else name


def _as_it_was(name: str, outputs: set[str]) -> str:
    """Undoes what writing a fit does to the name of a column of labels."""
    stem = _RENAMED.sub("", name)
    return stem if stem in outputs else name.removeprefix("'")


def _matches(labels: Sequence[object], known: Sequence[object]) -> Array:
    """Each label's index in `known`, or else its length. Text matches what is written like it."""
    exact = {label: index for index, label in enumerate(known)}
    texts = {tidied(label): index for label, index in exact.items() if isinstance(label, str)}
    spelled = {text: index for label, index in exact.items() for text in _spellings(label)}

    def index_of(label: object) -> int:
        if label in exact:
            return exact[label]
        among = spelled if isinstance(label, str) else texts
        return next((among[text] for text in _spellings(label) if text in among), len(known))

    return np.fromiter(map(index_of, labels), INT64, len(labels))


def _spellings(label: object) -> Iterator[str]:
    """As we, pandas, Polars and R write it in CSV."""
    if label is None:
        yield from ("", "NA", "NaN")
    elif isinstance(label, str):
        yield tidied(label)
        yield tidied(re.sub(r"^'(?=\s*[^\w\s]|[\t\r])", "", label))  # as no formula is written
    else:
        yield str(label)
    if isinstance(label, bool):
        yield from (str(label).lower(), str(label).upper())
    elif isinstance(label, int):
        yield f"{label}.0"
    elif isinstance(label, float):
        yield f"{label:.0f}" if label.is_integer() else number_cells(np.array([label]))[0]
    elif isinstance(label, datetime.datetime):
        yield from (label.isoformat(), label.isoformat(timespec="microseconds"))
        yield str(label).removesuffix(" 00:00:00")
