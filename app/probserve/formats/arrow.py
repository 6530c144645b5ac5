"""Arrow columns as numbers, as labels and as CSV. Whoever holds such a column has pyarrow."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from probserve.formats.csv import writing
from probserve.tensors import Array

_ROWS_AT_ONCE = 1 << 14


def is_text(kind: Any) -> bool:
    held = kind.value_type if _is_encoded(kind) else kind
    return str(held) in ("string", "large_string", "string_view")


def is_numeric(kind: Any) -> bool:
    from pyarrow import types

    held = kind.value_type if _is_encoded(kind) else kind
    kinds = (types.is_floating, types.is_integer, types.is_decimal, types.is_boolean, types.is_null)
    return any(is_kind(held) for is_kind in kinds)


def numbers_of(column: Any) -> Array:
    """Of a numeric column, in float64, with NaN for null."""
    from pyarrow import float64, string, types

    if _is_encoded(column.type):
        column = column.cast(column.type.value_type)
    if types.is_decimal(column.type):  # the direct cast is not rounded to the nearest
        column = column.cast(string()).cast(float64())
    return np.asarray(column.cast(float64(), safe=False).to_numpy())


def labels_of(column: Any) -> tuple[list[object], Array]:
    """The distinct values, and each row's index in them. NaN is null, and null is a label."""
    from pyarrow import BaseExtensionType, chunked_array, compute, types

    if not len(column):  # Arrow fails to encode an empty column of dates
        return [], np.empty(0, np.int64)
    extension = column.type if isinstance(column.type, BaseExtensionType) else None
    if extension is not None:
        column = chunked_array(chunk.storage for chunk in column.chunks)
    if types.is_floating(column.type):
        column = compute.if_else(compute.is_nan(column), None, compute.add(column, 0))  # no -0
    encoded = column if _is_encoded(column.type) else column.dictionary_encode()
    encoded = encoded.unify_dictionaries().combine_chunks()
    distinct, indices = encoded.dictionary, encoded.indices
    values = (distinct if extension is None else extension.wrap_array(distinct)).to_pylist()
    if indices.null_count:
        indices = indices.cast("int64").fill_null(len(values))
        values.append(None)
    return values, indices.to_numpy()


def take(column: Any, rows: Array) -> Any:
    is_view = str(column.type) == "string_view"  # which Arrow cannot pick from
    column = column[: rows.max(initial=0) + 1]  # for take joins the chunks
    return (column.cast("large_string") if is_view else column).take(rows)


def csv_of(tables: Iterable[Any]) -> Iterator[bytes]:
    """The tables have the same columns."""
    for number, table in enumerate(tables):
        if not number:
            yield writing.header(table.schema.names, [])
        for batch in table.to_batches(_ROWS_AT_ONCE):
            yield writing.lines(list(map(_cells, batch.columns)))


def _is_encoded(kind: Any) -> bool:
    return hasattr(kind, "index_type")


def _cells(column: Any) -> Sequence[str]:
    from pyarrow import types

    is_whole = types.is_integer(column.type) and not column.null_count
    if not (is_whole or types.is_floating(column.type)):
        return writing.text_cells(
            ["" if cell is None else str(cell) for cell in column.to_pylist()]
        )
    return writing.number_cells(column.to_numpy(zero_copy_only=False))
