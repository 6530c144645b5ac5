"""A CSV file as a table."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from probserve.errors import Unreadable, clipped
from probserve.formats import arrow
from probserve.formats.csv import conversion, margins, text
from probserve.formats.csv.cells import Cells
from probserve.formats.csv.dialect import dialect_with_no_header, find_dialect
from probserve.formats.csv.marks import Marks, evidence_in
from probserve.formats.csv.numbers import COMMA, MARK_NAMES, POINT, is_number
from probserve.tables.labels import Labels
from probserve.tables.sources.table import IF_NO_HEADER, Answer, Reading, Table, Use
from probserve.tensors import Array

_LEADING_ZERO = r"^\s*[+-]?0\d"


class CsvTable(Table):
    def __init__(self, data: bytes, reading: Reading) -> None:
        """Reads as far as the header, which is the row that has the most of the names."""
        self._text, encoding = text.decoded(data, reading.charset)
        lines = text.first_lines(self._text)
        if reading.names is None:
            dialect = dialect_with_no_header(lines, has_decimal_commas=reading.mark == COMMA)
        elif dialect := find_dialect(lines, reading.names):
            dialect = margins.with_units(dialect)
        if dialect is None:
            raise Unreadable("The table is empty. It needs a row of column names, then the data.")
        self._dialect, self._notes = dialect, margins.notes_below(self._text, dialect)
        super().__init__(None, reading, dialect.names)
        if reading.names is not None:
            self.header_name = f"Row {dialect.header_number}"
        self.warnings += self._format_warnings(encoding)
        self.cells_a_row = dialect.usual_length
        self.first_rows = [row for row in dialect.first_rows if any(row)]
        self._marks = Marks(dialect, reading.mark)
        self._numbers: dict[int, tuple[Array, str]] = {}  # and the input that each was read for
        self._split: Cells | None = None
        self._labels: dict[int, Labels] = {}

    def _format_warnings(self, encoding: str) -> Iterator[str]:
        if encoding == text.WESTERN and "1252" not in (self.reading.charset or ""):
            yield (
                "The file is not Unicode, and was read as Windows-1252. "
                "If it is in another charset, name that."
            )
        if self._dialect.has_bare_row_names:
            yield (
                "The header is one cell short, so the first column was taken as row names, as R "
                "writes them. If it is the last that has no name, give it one."
            )
        elif self.header[0].strip() and not self.header[-1].strip():
            yield (
                "The last column has no name. If the first holds row names, as R writes them, "
                "move the header one cell to the right."
            )
        for row in self._dialect.units:
            cells = clipped(", ".join(filter(None, row)))
            yield f"A row under the header was skipped as a row of units: '{cells}'."
        if notes := [line.strip() for line in self._notes if line.strip()]:
            first = clipped(notes[0])
            yield f"Lines skipped as notes below the table: {len(notes)}, from '{first}'."

    @property
    def _cells(self) -> Cells:
        """Not a `cached_property`, whose one lock would make all requests take turns."""
        if self._split is None:
            stop, reading = len(self._text) - sum(map(len, self._notes)), self.reading
            self._split = Cells(self._text, stop, self._dialect, reading.progress, reading.threads)
        return self._split

    def __len__(self) -> int:
        return len(self.column(0))

    def column(self, place: int) -> arrow.Column:
        return self._cells.columns[place]

    def read(
        self, fields: Mapping[int, str], labels: Sequence[int]
    ) -> tuple[dict[int, Array], list[Labels]]:
        self._marks.look_at({place: self.column(place) for place in fields}, labels)
        if any(is_number(self.header[place]) for place in (*fields, *labels)):
            self.warnings.append(
                f"{self.header_name} was taken as the header, though it names a column with a "
                f"number. {IF_NO_HEADER}"
            )
        return super().read(fields, labels)

    def numbers(self, place: int, field: str) -> Array:
        if place not in self._numbers:
            self.reading.progress(1)
            self._numbers[place] = super().numbers(place, field), field
        return self._numbers[place][0]

    def _mark_of(self, column: arrow.Column, place: int, field: str) -> str:
        self._marks.look_at({place: column}, ())
        if mark := self._marks.of_input(place):
            return mark
        mark, index = next(iter(evidence_in(column).doubts.items()))
        complaint = (
            f"is ambiguous: its {MARK_NAMES[mark]} could be a decimal mark, or set off thousands. "
            "Set decimal to point or comma"
        )
        raise self.bad_cell(index, place, field, complaint)

    def labels(self, place: int) -> Labels:
        if place not in self._labels:
            self._labels[place] = Labels(*arrow.distinct(self.column(place)), are_cells=True)
        return self._labels[place]

    def variable(self, place: int, use: Use, field: str) -> arrow.Column:
        column = self.column(place)
        # One mistyped cell must not make levels of all the numbers.
        if use is Use.LEVELS or not conversion.has_a_number(column):
            levels = self._levels(place)
            if use is not Use.NUMBERS or levels.type == pa.bool_():
                return levels
        if (row := conversion.first_match(column, _LEADING_ZERO)) is not None:
            complaint = (
                "has a leading zero, as a code has. For a factor, put the column in C(). "
                "For numbers, remove the zeros"
            )
            raise self.bad_cell(row, place, field, complaint)
        return pa.chunked_array([self.numbers(place, field)])

    def _levels(self, place: int) -> arrow.Column:
        labels, name = self.labels(place).merged(), clipped(self.header[place])
        cells = [(cell or "").strip() for cell in labels.texts]
        missing, doubtful = ([], []) if self.reading.keeps_na else conversion.missing_words(cells)
        if missing:
            count = np.array([cell in missing for cell in cells])[labels.indices].sum()
            self.warnings.append(
                f"Rows left out because '{name}' is {missing[0]}: {count}. "
                f"If {missing[0]} is a level, set keep_na=true (--keep-na)."
            )
        if doubtful:
            self.warnings.append(
                f"In column '{name}', {doubtful[0]} was read as a level. "
                "If it means that the value is missing, leave those cells empty."
            )
        kept = [None if not cell or cell in missing else cell for cell in cells]
        mark = self._marks.of_other(place, self.column(place))
        return conversion.typed_levels(kept, mark).take(labels.indices)

    def check_for_totals(self) -> None:
        numbers = {place: values for place, (values, _) in self._numbers.items()}
        if found := margins.labelled_total(self._cells.columns, numbers):
            complaint = "is the total or mean of the rows above it. Delete that row"
            raise self.bad_cell(*found, self._numbers[found[1]][1], complaint)
        if margins.ends_in_sums(self._cells.columns, numbers):
            self.warnings.append(
                "The last row is the sum of the rows above it, and was read as data. "
                "If it is a total, delete it."
            )

    def row_name(self, index: int) -> str:
        return str(self._cells.row_number(index))

    def _echo(self, place: int, answer: Answer, for_csv: bool) -> arrow.Column:
        if answer.labels is not None:
            labels = self.labels(place).merged()
            return labels.values.take(labels.indices[answer.rows])
        column = self.column(place) if place in self.label_places else self._passed(place, for_csv)
        return column if answer.rows is None else arrow.take(column, answer.rows)

    def _passed(self, place: int, for_csv: bool) -> arrow.Column:
        column = self.column(place)
        if place in self._numbers and not for_csv:
            return pa.chunked_array([self._numbers[place][0]])
        if place in self._numbers:
            return conversion.with_decimal_points(column, self._marks.of_input(place) or POINT)
        mark = self._marks.of_other(place, column)
        if not for_csv:
            return conversion.typed(column, mark)
        return conversion.with_decimal_points(column, mark) if mark == COMMA else column
