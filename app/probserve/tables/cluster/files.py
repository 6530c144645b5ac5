"""A file's table as a Dask frame, read as it would be for work in this process."""

from typing import Any

import pyarrow as pa

from probserve.formats import arrow
from probserve.tables import extras
from probserve.tables.inputs.values import Inputs
from probserve.tables.request import FORMULA, is_by_group
from probserve.tables.sources.parquet import ParquetTable, Piece
from probserve.tables.sources.table import Answer

_ROWS_A_PARTITION = 1 << 20


def frame_of(inputs: Inputs, for_csv: bool) -> Any:
    """The workers read Parquet themselves. Any other file is read here, and sent to them."""
    dataframe, table = extras.load("dask.dataframe"), inputs.table
    if not isinstance(table, ParquetTable):
        return dataframe.from_pandas(_pandas(_whole(inputs, for_csv)), chunksize=_ROWS_A_PARTITION)
    table.warnings += table.gaps_in(inputs.places)
    schema, pieces = table.schema(inputs.places_needed()), [*table.pieces(_ROWS_A_PARTITION)]
    return dataframe.from_map(_read, pieces, args=[schema], meta=_pandas(schema.empty_table()))


def _read(piece: Piece, schema: pa.Schema) -> Any:
    return _pandas(piece.read(schema))


def _whole(inputs: Inputs, for_csv: bool) -> pa.Table:
    """A CSV file's labels, numbers and factors are told apart here, where all its cells are."""
    table = inputs.table
    inputs.read()
    by_group = is_by_group(inputs.request.operation)
    whole = table.as_arrow(Answer({}), for_csv=for_csv and not by_group)
    columns = whole.columns
    if by_group:
        for place, labels in zip(inputs.groups, inputs.labels, strict=True):
            columns[place] = pa.chunked_array([labels.values.take(labels.indices)])
    for variable, column in inputs.model.columns(table).items() if inputs.model else ():
        columns[table.require(variable.name, FORMULA)] = column
    return pa.table(columns, whole.schema.names)


def _pandas(table: pa.Table) -> Any:
    columns = [arrow.with_one_dictionary(arrow.without_views(each)) for each in table.columns]
    mapper = extras.load("pandas").ArrowDtype
    return pa.table(columns, table.schema.names).to_pandas(types_mapper=mapper)
