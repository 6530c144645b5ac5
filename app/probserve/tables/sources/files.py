"""Tables in files, which are known by their first bytes."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from probserve.formats.arrow import with_pandas_types
from probserve.formats.signatures import FileKind, kind_of
from probserve.tables.sources.csv import CsvTable
from probserve.tables.sources.folders import is_parquet
from probserve.tables.sources.parquet import ParquetTable
from probserve.tables.sources.table import Reading, Table, arrow_table, refusing_damage


def expand_home(path: str | os.PathLike[str]) -> Path:
    """A shell leaves the ~ of --output=~/x, or of a quoted path, as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111  # Path's own fails on ~$book.csv


def open_table(source: Path | bytes, reading: Reading) -> Table:
    if isinstance(source, Path) and is_parquet(source):
        return ParquetTable(source, reading)
    data = source.read_bytes() if isinstance(source, Path) else source
    data = _opened(data, _COMPRESSED) or data
    if (frame := _opened(data, _COLUMNAR)) is not None:
        return arrow_table(frame.cast(with_pandas_types(frame.schema)), reading)
    return CsvTable(data, reading)


def _opened(data: bytes, openers: dict[FileKind, Callable[[bytes], Any]]) -> Any:
    if (kind := kind_of(data)) not in openers:
        return None
    with refusing_damage(EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile):
        return openers[kind](data)


def _unzip(data: bytes) -> bytes:
    """An archive of several files, such as a workbook, is left to be refused."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        return archive.read(names[0]) if len(names) == 1 else data


_COMPRESSED: dict[FileKind, Callable[[bytes], Any]] = {
    FileKind.GZIP: gzip.decompress,
    FileKind.BZIP2: bz2.decompress,
    FileKind.XZ: lzma.decompress,
    FileKind.ZSTD: lambda data: pa.input_stream(memoryview(data), "zstd").read(),
    FileKind.ZIP: _unzip,
}
_COLUMNAR: dict[FileKind, Callable[[bytes], Any]] = {
    FileKind.PARQUET: lambda data: pq.ParquetFile(pa.BufferReader(data)).read(),
    FileKind.ARROW: lambda data: pa.ipc.open_file(data).read_all(),
    FileKind.ARROW_STREAM: lambda data: pa.ipc.open_stream(data).read_all(),
}
