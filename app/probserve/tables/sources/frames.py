"""pandas and Polars frames as tables."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from probserve.engine.foreign_arrays import is_instance
from probserve.errors import InvalidInput
from probserve.formats import arrow
from probserve.formats.csv.margins import LAST_ROWS
from probserve.tables import extras
from probserve.tables.sources.table import Answer, Reading, Table, arrow_array, arrow_table

_ANY_128_BITS = pa.decimal256(39, 0)


def table_of(frame: Any, reading: Reading = Reading()) -> Table:  # noqa: B008
    if is_instance(frame, "pandas", "DataFrame"):
        return PandasTable(frame, reading)
    if is_instance(frame, "polars", "DataFrame", "LazyFrame"):
        return PolarsTable(frame, reading)
    if hasattr(frame, "__arrow_c_stream__") and not is_instance(frame, "pandas", "Series"):
        return arrow_table(pa.table(frame), reading)
    raise InvalidInput(
        f"A table is a path, or a pandas, Polars, Arrow or Dask frame, not {type(frame).__name__}."
    )


class PandasTable(Table):
    """A named level of the index is a column too, as it is to `groupby`."""

    def __init__(self, frame: Any, reading: Reading) -> None:
        columns = list(frame.columns)
        levels = [name for name in frame.index.names if name is not None and name not in columns]
        super().__init__(frame, reading, columns + levels, levels)

    def column(self, place: int) -> arrow.Column:
        series = self._series(place)
        column = _converted(series)
        is_arrows = hasattr(series.dtype, "pyarrow_dtype")
        if isinstance(arrow.plain_type(column.type), pa.ExtensionType) and not is_arrows:
            # Periods and intervals are known by their text.
            column = pa.array(series.astype("category").cat.rename_categories(str))
        return arrow.chunked(column)

    def last_cells(self) -> Sequence[object]:
        index, first = self._frame.index[-LAST_ROWS:], self._series(0).iloc[-LAST_ROWS:]
        return [*index, *first.to_numpy()]

    def as_frame(self, answer: Answer) -> Any:
        pandas, rows = extras.load("pandas"), answer.rows
        if rows is None:
            echoed = self._frame
        elif answer.labels is None:
            echoed = self._frame.iloc[rows]
        else:
            labels = (self._series(at).iloc[rows].reset_index(drop=True) for at in answer.labels)
            echoed = pandas.concat([pandas.DataFrame(index=range(len(rows))), *labels], axis=1)
        added = pandas.DataFrame(answer.columns, index=echoed.index)
        added = added.astype({name: str for name, c in answer.columns.items() if c.dtype == object})
        names = answer.names_after(list(echoed.columns))
        return pandas.concat([echoed, added], axis=1).set_axis(names, axis=1)

    def _series(self, place: int) -> Any:
        if place < self._frame.shape[1]:
            return self._frame.iloc[:, place]
        return self._frame.index.get_level_values(self.names[place]).to_series()


def _converted(series: Any) -> Any:
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):
        if series.dtype != object:  # sparse, byte-swapped, or categories of several kinds
            return _converted(series.astype(object))
        return pa.array(series.astype("string"))


class PolarsTable(Table):
    def __init__(self, frame: Any, reading: Reading) -> None:
        self._is_lazy = is_instance(frame, "polars", "LazyFrame")
        frame = frame.collect() if self._is_lazy else frame
        super().__init__(frame, reading, frame.columns)

    def column(self, place: int) -> arrow.Column:
        series = self._frame.to_series(place)
        kind = str(series.dtype.base_type())
        # Arrow has no integers of 128 bits, and the order of Polars' categories means nothing.
        is_wide = kind.endswith("Int128")
        values = (series.cast(str) if is_wide or kind == "Categorical" else series).to_arrow()
        return pa.chunked_array([values.cast(_ANY_128_BITS) if is_wide else values])

    def last_cells(self) -> Sequence[object]:
        return list(self._frame.to_series(0).tail(LAST_ROWS))

    def as_frame(self, answer: Answer) -> Any:
        polars, places = extras.load("polars"), self._echoed(answer)
        columns = [self._frame.to_series(place) for place in places]
        if answer.rows is not None:
            columns = [series.gather(answer.rows) for series in columns]
        columns += [polars.Series(arrow_array(each)) for each in answer.columns.values()]
        names = answer.names_after([self.names[place] for place in places])
        frame = polars.DataFrame(dict(zip(names, columns, strict=True)))
        return frame.lazy() if self._is_lazy else frame
