"""A CSV file as a table."""

import contextlib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from probserve.errors import InvalidInput, Unreadable, clipped
from probserve.formats.csv import table, text, writing
from probserve.formats.csv.columns import LabelReaders, Numbers, read_columns, refuse_a_summary
from probserve.formats.csv.dialect import dialect_with_no_header, find_dialect
from probserve.formats.csv.numbers import COMMA, POINT, is_number, is_text
from probserve.tables import extras
from probserve.tables.frames import arrow_array
from probserve.tables.labels import Labels, TextLabels
from probserve.tables.table import IF_NO_HEADER, Answer, CheckCount, Columns, Table
from probserve.tensors import Array

_ROWS_AT_ONCE = 1 << 12
_INTEGER = re.compile(r"-?\d+")
_CODE = re.compile(r"0\d|[+-]?\d{16}")  # as a number it would lose digits


class CsvTable(Table):
    def __init__(
        self,
        data: bytes,
        names: Collection[str] | None,
        *,
        charset: str | None = None,
        mark: str | None = None,
        progress: table.Progress = lambda _: None,
    ) -> None:
        """The header is the row that has the most of `names`. If they are None, there is none."""
        content, encoding = text.decoded(data, charset)
        lines = table.first_lines(content)
        if names is None:
            dialect = dialect_with_no_header(lines, has_decimal_commas=mark == COMMA)
        else:
            dialect = find_dialect(lines, names)
        if dialect is None:
            raise Unreadable("The table is empty. It needs a row of column names, then the data.")
        self._csv, self._mark = table.Table(content, dialect, progress), mark
        self._numbers = Numbers(0, {}, {}, ())
        header_name = "The table" if names is None else f"Row {dialect.header_number}"
        super().__init__(self._csv.header, header_name)
        if encoding == text.WESTERN and "1252" not in (charset or ""):
            self.warnings.append(
                "The file is not Unicode, and was read as Windows-1252. "
                "If it is in another charset, name that."
            )
        if dialect.has_bare_row_names:
            self.warnings.append(
                "The header is one cell short, so the first column was taken as row names, as R "
                "writes them. If it is the last that has no name, give it one."
            )
        elif self.header[0].strip() and not self.header[-1].strip():
            self.warnings.append(
                "The last column has no name. If the first holds row names, as R writes them, "
                "move the header one cell to the right."
            )
        if notes := [line.strip() for line in self._csv.notes if line.strip()]:
            self.warnings.append(
                f"Lines skipped as notes below the table: {len(notes)}, from '{clipped(notes[0])}'."
            )

    def read(
        self, fields: Mapping[int, str], labels: Sequence[int], check_count: CheckCount | None
    ) -> Columns:
        columns = {place: TextLabels(check_count or (lambda _: None)) for place in labels}
        readers = {place: each.extend for place, each in columns.items()}
        self._numbers = numbers = self._observations(fields, readers)
        if any(is_number(self.header[place]) for place in (*fields, *labels)):
            self.warnings.append(
                f"{self.header_name} was taken as the header, though it names a column with a "
                f"number. {IF_NO_HEADER}"
            )
        found = [Labels(place, each.labels, each.indices) for place, each in columns.items()]
        return Columns(numbers.rows, numbers.values, found, numbers.last_cells)

    def column(self, place: int) -> Any:
        """Numbers if it has some and no text, unless they are codes: 007, or 1.1 beside 1.10."""
        pa, cells = extras.load("pyarrow"), self._text(place)
        spellings = {cell.strip() for cell in cells.unique().to_pylist()}
        figures = list(filter(is_number, spellings))
        if not figures or any(map(is_text, spellings)) or any(map(_CODE.match, figures)):
            return cells
        with contextlib.suppress(InvalidInput):  # an unclear decimal mark
            values = read_columns(self._csv, {place: ""}, {}, self._mark).values[place]
            numbers = pa.chunked_array([pa.array(values, from_pandas=True)])
            if len(numbers.unique().drop_null()) == len(figures):
                return numbers.cast("int64") if all(map(_INTEGER.fullmatch, figures)) else numbers
        return cells

    def numbers(self, place: int, field: str) -> Array:
        return self._observations({place: field}, {}).values[place]

    def row_name(self, index: int) -> str:
        return str(self._csv.row_number(index))

    def as_csv(self, answer: Answer) -> Iterator[bytes]:
        names = [self.header[place] for place in self.echoed(answer)]
        yield writing.header(names, [*answer.columns])
        done = 0
        for count, echoed in self._echoed_cells(answer):
            added = (_cells(each[done : done + count]) for each in answer.columns.values())
            yield writing.lines([*echoed, *added])
            done += count

    def as_arrow(self, answer: Answer) -> Any:
        pa = extras.load("pyarrow")
        if answer.rows is None:
            echoed = list(map(self._typed, self.echoed(answer)))
        else:
            echoed = [pa.array(each.of(answer.rows), pa.string()) for each in answer.labels]
        names = [self.header[place] for place in self.echoed(answer)]
        added = [arrow_array(each) for each in answer.columns.values()]
        return pa.table([*echoed, *added], writing.distinct_names(names, [*answer.columns]))

    def _observations(self, fields: Mapping[int, str], labels: LabelReaders) -> Numbers:
        numbers = read_columns(self._csv, fields, labels, self._mark)
        if self.may_have_totals:
            refuse_a_summary(self._csv, fields, numbers)
        return numbers

    def _text(self, place: int) -> Any:
        pa = extras.load("pyarrow")
        chunks = [pa.array(batch.column(place), pa.string()) for batch in self._csv.batches()]
        return pa.chunked_array(chunks, pa.string())

    def _typed(self, place: int) -> Any:
        if place in self.label_places:
            return self._text(place)
        return self._numbers.values[place] if place in self._numbers.values else self.column(place)

    def _echoed_cells(self, answer: Answer) -> Iterator[tuple[int, list[Sequence[str]]]]:
        if answer.rows is None:
            for batch in self._csv.batches():
                yield len(batch), [self._echo(batch.column(i), i) for i in range(batch.width)]
            return
        for start in range(0, len(answer.rows), _ROWS_AT_ONCE):
            rows = answer.rows[start : start + _ROWS_AT_ONCE]
            yield len(rows), [writing.text_cells([*map(str, c.of(rows))]) for c in answer.labels]

    def _echo(self, cells: Sequence[str], place: int) -> Sequence[str]:
        mark, was_read = self._numbers.marks.get(place, POINT), place in self._numbers.values
        if place not in self.label_places and (was_read or mark == COMMA):
            return writing.respelled_cells(cells, mark, are_numbers=was_read)
        return writing.text_cells(cells)


def _cells(results: Array) -> Sequence[str]:
    is_words = results.dtype == object
    return writing.text_cells(results.tolist()) if is_words else writing.number_cells(results)
