"""Arrow columns, however they are encoded, as numbers, as distinct values and as text."""

import contextlib
import importlib
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from probserve.tensors import Array

Column: TypeAlias = Any  # a chunked array
Values: TypeAlias = Any  # an array in one piece

_ROWS_A_CHUNK = 1 << 16
_TIME_SPELLINGS = {r"\.0+($|[Z+-])": r"\1", "Z$": "+0000", r"(:.*[+-]\d\d)(\d\d)$": r"\1:\2"}

is_dictionary = pa.types.is_dictionary


def plain_type(kind: Any) -> Any:
    """The type of a column's values, in the form that Arrow's functions take."""
    held = kind.value_type if is_dictionary(kind) else kind
    if pa.types.is_list(held) or pa.types.is_large_list(held):
        inner = held.value_type
        return pa.large_list(plain_type(inner)) if "_view" in str(inner) else held
    if pa.types.is_struct(held) and "_view" in str(held):
        return pa.struct([field.with_type(plain_type(field.type)) for field in held])
    return {"string_view": pa.large_string(), "binary_view": pa.large_binary()}.get(str(held), held)


def is_text(kind: Any) -> bool:
    return plain_type(kind) in (pa.string(), pa.large_string())


def is_numeric(kind: Any) -> bool:
    types = pa.types
    tests = types.is_floating, types.is_integer, types.is_decimal, types.is_boolean, types.is_null
    return any(test(plain_type(kind)) for test in tests)


def with_pandas_types(schema: pa.Schema) -> pa.Schema:
    """Until pandas has told Arrow of its periods, a file's month 2020-01 is the number 600."""
    names = ((field.metadata or {}).get(b"ARROW:extension:name", b"") for field in schema)
    if any(name.startswith(b"pandas.") for name in names):
        with contextlib.suppress(ImportError):
            pa.array(importlib.import_module("pandas").PeriodIndex([], freq="D"))
            return pa.ipc.read_schema(schema.serialize())
    return schema


def chunked(values: Values | Column) -> Column:
    """Arrow makes either of a pandas series."""
    return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])


def plain(column: Column) -> Column:
    """With no dictionary and no views."""
    kind = plain_type(column.type)
    if is_dictionary(column.type):
        parts = [chunk.dictionary.cast(kind).take(chunk.indices) for chunk in column.chunks]
        return pa.chunked_array(parts, kind)
    return column if kind == column.type else column.cast(kind)


def without_views(column: Column) -> Column:
    """Few of Arrow's functions, and of pandas', take them."""
    has_views = "_view" in str(column.type) and not is_dictionary(column.type)
    return plain(column) if has_views else column


def numbers_of(column: Column) -> Array:
    """Of a numeric column, in float64, with NaN for null."""
    column = plain(column)
    if pa.types.is_decimal(column.type):  # the direct cast is not rounded to the nearest
        column = column.cast(pa.string())
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy())


def distinct(column: Column) -> tuple[Values, Array]:
    """Each value once, and each row's index in them. NaN is null, and null is a value.

    They are in the order of the column's dictionary if it has one, and else as they first come.
    """
    kind = column.type
    if is_dictionary(kind):
        return _distinct_entries(column)
    if isinstance(kind, pa.BaseExtensionType):
        storage = pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
        values, indices = distinct(storage)
        return kind.wrap_array(values), indices
    column = plain(column)
    if not len(column) or pa.types.is_null(kind):
        return pa.nulls(min(len(column), 1), column.type), np.zeros(len(column), np.int32)
    if pa.types.is_floating(kind):
        column = column.cast(pa.float32()) if kind == pa.float16() else column
        column = pc.if_else(pc.is_nan(column), None, pc.add(column, pa.scalar(0, column.type)))
    chunks = column.dictionary_encode(null_encoding="encode").chunks
    return chunks[-1].dictionary, pa.chunked_array([each.indices for each in chunks]).to_numpy()


def _distinct_entries(column: Column) -> tuple[Values, Array]:
    """Each chunk has its own dictionary, which may repeat a value or hold a null."""
    kind = plain_type(column.type)
    runs = [(key, [*run]) for key, run in groupby(column.chunks, lambda chunk: chunk.dictionary)]
    entries, null = [each.cast(kind) for each, _ in runs], pa.nulls(min(column.null_count, 1), kind)
    values, numbers = distinct(pa.chunked_array([*entries, null], kind))
    indices, done = np.empty(len(column), np.int32), 0
    for dictionary, chunks in runs:
        for own in (chunk.indices for chunk in chunks):
            filled = own.cast(pa.int64()).fill_null(len(numbers) - 1) if own.null_count else own
            # Arrow has checked the range, and checking it again would buffer the result.
            numbers.take(filled.to_numpy(), out=indices[done : done + len(own)], mode="clip")
            done += len(own)
        numbers = numbers[len(dictionary) :]
    return values, indices


def with_one_dictionary(column: Column) -> Column:
    """A dictionary column in the one form that every writer and frame takes."""
    if not is_dictionary(column.type):
        return column
    values, indices = distinct(column)
    is_null = values.is_null().to_numpy(zero_copy_only=False)
    numbers = pa.array(np.cumsum(~is_null, dtype=np.int32) - 1, mask=is_null).take(indices)
    parts = numbers, values.drop_null()
    return pa.chunked_array([pa.DictionaryArray.from_arrays(*parts, ordered=column.type.ordered)])


def take(column: Column, rows: Array) -> Column:
    """`rows` must not fall. Arrow's own would first join the chunks, which may overflow."""
    column = without_views(column)
    starts = np.cumsum([0, *map(len, column.chunks)])
    parts = zip(column.chunks, starts, np.split(rows, rows.searchsorted(starts[1:])), strict=False)
    taken = [
        chunk.take(own[done : done + _ROWS_A_CHUNK] - start)
        for chunk, start, own in parts
        for done in range(0, len(own), _ROWS_A_CHUNK)
    ]
    return with_one_dictionary(pa.chunked_array(taken, column.type))


def texts_of(values: Values) -> Values:
    """As Python spells them. Null stays null."""
    values = plain(pa.chunked_array([values])).combine_chunks()
    kind, types = values.type, pa.types
    if is_text(kind) or types.is_integer(kind) or types.is_date(kind):
        return values.cast(pa.string())
    if getattr(kind, "extension_name", "").startswith("pandas."):
        return pa.array(
            values.to_pandas().map(str, "ignore").astype(object), "string", from_pandas=True
        )
    if types.is_timestamp(kind) or types.is_time(kind):  # Python has no nanoseconds
        texts = values.cast(pa.string())
        for pattern, spelling in _TIME_SPELLINGS.items():
            texts = pc.replace_substring_regex(texts, pattern, spelling)
        return texts
    return pa.array([None if each is None else str(each) for each in values.to_pylist()], "string")


def bytes_of(texts: Values) -> bytes:
    """The cells of a text array, end to end."""
    _, offsets, letters = texts.buffers()
    if not (len(texts) and letters):
        return b""
    kind = np.int32 if texts.type == pa.string() else np.int64
    ends = np.frombuffer(offsets, kind, texts.offset + len(texts) + 1)
    return bytes(letters[ends[texts.offset] : ends[-1]])


def to_mask(condition: Column) -> Array:
    """A column of Booleans, in which null is false."""
    known = condition.fill_null(False) if condition.null_count else condition
    return np.asarray(known.to_numpy(zero_copy_only=False))
