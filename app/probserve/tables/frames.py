"""Arrow, pandas and Polars tables. Each column that is read goes through Arrow."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from probserve.engine.foreign_arrays import is_instance
from probserve.errors import InvalidInput, clipped
from probserve.formats import arrow
from probserve.formats.csv.columns import LAST_ROWS
from probserve.formats.csv.numbers import COMMA, NotANumber, NumberColumn
from probserve.formats.csv.writing import distinct_names
from probserve.tables import extras
from probserve.tables.labels import Labels
from probserve.tables.table import Answer, CheckCount, Columns, Table
from probserve.tensors import Array


def table_of(frame: Any, *, has_header: bool = True, mark: str | None = None) -> "ArrowTable":
    if is_instance(frame, "pandas", "DataFrame"):
        return PandasTable(frame, has_header, mark)
    if is_instance(frame, "polars", "DataFrame", "LazyFrame"):
        return PolarsTable(frame, has_header, mark)
    if hasattr(frame, "__arrow_c_stream__") and not is_instance(frame, "pandas", "Series"):
        return ArrowTable(extras.load("pyarrow").table(frame), has_header, mark)
    raise InvalidInput(
        f"A table is a path, or a pandas, Polars, Arrow or Dask frame, not {type(frame).__name__}."
    )


def arrow_array(results: Array) -> Any:
    pa = extras.load("pyarrow")
    return pa.array(results, pa.string() if results.dtype == object else None)


class ArrowTable(Table):
    def __init__(self, frame: Any, has_header: bool, mark: str | None) -> None:
        self._pa, self._frame, self._mark = extras.load("pyarrow"), frame, mark
        self.names, self.is_partition = self._names(), False
        numbered = [f"#{number + 1}" for number in range(len(self.names))]
        super().__init__([*map(str, self.names)] if has_header else numbered)

    def read(
        self, fields: Mapping[int, str], labels: Sequence[int], check_count: CheckCount | None
    ) -> Columns:
        found = [self._labels(place) for place in labels]
        numbers = {place: self.numbers(place, field) for place, field in fields.items()}
        return Columns(self._length(), numbers, found, self._last_cells())

    def column(self, place: int) -> Any:
        return self._frame.column(place)

    def numbers(self, place: int, field: str) -> Array:
        column = self.column(place)
        if arrow.is_numeric(column.type):
            return arrow.numbers_of(column)
        if not arrow.is_text(column.type):
            raise self._wrong_type(place, field, "numbers")
        parsed = NumberColumn(self._mark)
        try:
            parsed.extend([cell or "" for cell in column.to_pylist()])
        except NotANumber as bad:
            raise self.bad_cell(bad.index, place, field, bad.complaint) from None
        if not parsed.mark and COMMA in parsed.guesses:
            complaint = "is text whose comma may set off thousands. Convert the column to numbers"
            raise self.bad_cell(parsed.guesses[COMMA], place, field, complaint)
        if self.is_partition and parsed.mark == COMMA != self._mark:  # another may show no mark
            name = clipped(self.header[place])
            raise InvalidInput(f"Column '{name}' is text. Set decimal to comma.", field=field)
        return parsed.values

    def row_name(self, index: int) -> str:
        return f"{index} (from 0)"

    def as_csv(self, answer: Answer) -> Iterator[bytes]:
        return arrow.csv_of([self.as_arrow(answer)])

    def as_arrow(self, answer: Answer) -> Any:
        places = self.echoed(answer)
        echoed = [self._echo(place, answer.rows) for place in places]
        names = distinct_names([str(self.names[place]) for place in places], [*answer.columns])
        return self._pa.table([*echoed, *map(arrow_array, answer.columns.values())], names)

    def _names(self) -> list[Any]:
        return list(self._frame.schema.names)

    def _length(self) -> int:
        return len(self._frame)

    def _last_cells(self) -> Sequence[object]:
        first = self._frame.column(0)
        return first[-LAST_ROWS:].to_pylist() if arrow.is_text(first.type) else ()

    def _echo(self, place: int, rows: Array | None) -> Any:
        return self.column(place) if rows is None else arrow.take(self.column(place), rows)

    def _labels(self, place: int) -> Labels:
        try:
            return Labels(place, *arrow.labels_of(self.column(place)))
        except self._pa.ArrowNotImplementedError:
            raise self._wrong_type(place, "groups", "labels") from None

    def _wrong_type(self, place: int, field: str, wanted: str) -> InvalidInput:
        name, kind = clipped(self.header[place]), clipped(str(self.column(place).type))
        return InvalidInput(
            f"Column '{name}' holds {kind}, but {field} needs {wanted}.", field=field
        )


class PandasTable(ArrowTable):
    """A named level of the index is a column too, as it is to `groupby`."""

    def column(self, place: int) -> Any:
        series = self._series(place)
        try:
            column = self._pa.array(series, from_pandas=True)
        except (self._pa.ArrowException, TypeError, OverflowError):  # objects of several kinds
            column = self._pa.array(series.astype(object).astype("string"))
        held = getattr(column.type, "value_type", column.type)
        if isinstance(held, self._pa.ExtensionType):  # periods and intervals, known by their text
            column = self._pa.array(series.astype("category").cat.rename_categories(str))
        return self._pa.chunked_array(column if hasattr(column, "chunks") else [column])

    def as_frame(self, answer: Answer) -> Any:
        pandas = extras.load("pandas")
        if answer.rows is None:
            echoed = self._frame
        else:
            labels = [self._series(place).iloc[answer.rows] for place in self.echoed(answer)]
            echoed = pandas.DataFrame(index=range(len(answer.rows)))
            echoed = pandas.concat([echoed, *(s.reset_index(drop=True) for s in labels)], axis=1)
        added = pandas.DataFrame(answer.columns, index=echoed.index)
        added = added.astype({name: str for name, c in answer.columns.items() if c.dtype == object})
        names = distinct_names(list(echoed.columns), [*answer.columns])
        return pandas.concat([echoed, added], axis=1).set_axis(names, axis=1)

    def _names(self) -> list[Any]:
        columns, levels = list(self._frame.columns), self._frame.index.names
        return columns + [name for name in levels if name is not None and name not in columns]

    def _series(self, place: int) -> Any:
        if place < self._frame.shape[1]:
            return self._frame.iloc[:, place]
        return self._frame.index.get_level_values(self.names[place]).to_series()

    def _last_cells(self) -> Sequence[object]:
        last = self._frame.iloc[-LAST_ROWS:]
        return [*last.index, *last.iloc[:, :1].to_numpy().ravel()]


class PolarsTable(ArrowTable):
    def __init__(self, frame: Any, has_header: bool, mark: str | None) -> None:
        self._is_lazy = is_instance(frame, "polars", "LazyFrame")
        super().__init__(frame.collect() if self._is_lazy else frame, has_header, mark)

    def column(self, place: int) -> Any:
        series = self._frame.to_series(place)
        if series.dtype == extras.load("polars").Categorical:  # whose order means nothing
            series = series.cast(str)
        return self._pa.chunked_array([series.to_arrow()])

    def as_frame(self, answer: Answer) -> Any:
        polars, places = extras.load("polars"), self.echoed(answer)
        columns = [self._frame.to_series(place) for place in places]
        if answer.rows is not None:
            columns = [series.gather(answer.rows) for series in columns]
        columns += [polars.Series(arrow_array(each)) for each in answer.columns.values()]
        names = distinct_names([self.names[place] for place in places], [*answer.columns])
        frame = polars.DataFrame(dict(zip(names, columns, strict=True)))
        return frame.lazy() if self._is_lazy else frame

    def _names(self) -> list[Any]:
        return list(self._frame.columns)

    def _last_cells(self) -> Sequence[object]:
        return list(self._frame.to_series(0).tail(LAST_ROWS))
