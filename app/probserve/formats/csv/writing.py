"""Writing CSV in UTF-8 with decimal points, in which no cell is a formula."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from probserve.formats.arrow import Values, bytes_of, texts_of
from probserve.tensors import Array

_SIGNS = "=+@\uff1d\uff0b\uff0d\uff20-"  # some spreadsheets take the full-width ones too
_FORMULA = rf"^([\t\r]|[\pZ\s\x0b\x1c-\x1f\x85]*[{_SIGNS}])"
_SIGNED_NUMBER = r"(?i)^[+-]((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?) *$"
_DEFUSED = re.compile(rf"^'(?=[\t\r]|\s*[{_SIGNS}])")
_CELLS_AT_ONCE = 1 << 16
_FEWEST_ROWS_AT_ONCE = 1 << 10


def csv_of(tables: Iterable[pa.Table], delimiter: str = ",") -> Iterator[bytes]:
    """The tables have the same columns."""
    for number, table in enumerate(tables):
        if not number:
            names = _text_cells(pa.array(table.schema.names, pa.string()), delimiter)
            yield (delimiter.join(names.to_pylist()) + "\n").encode()
        for batch in table.to_batches(rows_at_once(table.num_columns)):
            cells = [_cells(column, delimiter) for column in batch.columns]
            rows = pc.binary_join_element_wise(*cells, delimiter, null_handling="replace")
            yield bytes_of(pc.binary_join_element_wise(rows, "", "\n"))


def rows_at_once(columns: int) -> int:
    return max(_CELLS_AT_ONCE // columns, _FEWEST_ROWS_AT_ONCE)


def as_sent(cell: str) -> str:
    """Without the apostrophe that kept it from being a formula."""
    return _DEFUSED.sub("", cell)


def with_empty_cells(numbers: Array) -> Values:
    """The cells of a masked array. A column of numbers would have NaN for what is masked."""
    cells = _number_cells(np.ma.getdata(numbers)) if len(numbers) else pa.array([], pa.string())
    return pc.if_else(np.ma.getmaskarray(numbers), None, cells)


def _cells(values: Values, delimiter: str) -> Values:
    if len(values) and pa.types.is_floating(values.type):
        return _number_cells(values.to_numpy(zero_copy_only=False))
    return _text_cells(texts_of(values), delimiter)


def _number_cells(numbers: Array) -> Values:
    """The shortest text that reads back as the same double."""
    import orjson  # not at the top, because `probserve doctor` must run without it

    wide = np.ascontiguousarray(numbers, np.float64)
    listed = orjson.dumps(wide, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].decode()
    cells = pc.split_pattern(pa.array([listed]), ",").flatten()
    for word, test in (("NaN", np.isnan), ("Infinity", np.isposinf), ("-Infinity", np.isneginf)):
        if (is_word := test(wide)).any():
            cells = pc.if_else(is_word, word, cells)
    return cells


def _text_cells(cells: Values, delimiter: str) -> Values:
    """Quotes also keep a space at the start, and tell an empty text from a missing one."""
    letters, matching = bytes_of(cells), pc.match_substring_regex
    if _has_any(letters, b"\t\r=+@\xef-") and pc.any(is_led := matching(cells, _FORMULA)).as_py():
        is_formula = pc.and_not(is_led, matching(cells, _SIGNED_NUMBER))
        cells = pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)
    if _has_any(letters, b'\t\r\n ",') or pc.any(pc.equal(cells, "")).as_py():
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
        cells = pc.if_else(matching(cells, f'[{delimiter},"\n\r]|^ |^$'), quoted, cells)
    return cells


def _has_any(letters: bytes, wanted: bytes) -> bool:
    """Far quicker than matching each cell."""
    return any(each in letters for each in wanted)
