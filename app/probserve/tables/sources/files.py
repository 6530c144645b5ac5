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
from probserve.tables.sources.csv import CsvTable
from probserve.tables.sources.folders import SIGNATURE, is_parquet
from probserve.tables.sources.parquet import ParquetTable
from probserve.tables.sources.table import Reading, Table, refusing_damage


def at_home(path: str | os.PathLike[str]) -> Path:
    """A shell leaves the ~ of --output=~/x, or of a quoted path, as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111  # Path's own fails on ~$book.csv


def open_table(source: Path | bytes, reading: Reading) -> Table:
    if isinstance(source, Path) and is_parquet(source):
        return ParquetTable(source, reading)
    data = source.read_bytes() if isinstance(source, Path) else source
    data = _opened(data, _COMPRESSED) or data
    if (frame := _opened(data, _COLUMNAR)) is not None:
        return Table(frame.cast(with_pandas_types(frame.schema)), reading)
    return CsvTable(data, reading)


def _opened(data: bytes, openers: dict[bytes, Callable[[bytes], Any]]) -> Any:
    for signature, opener in openers.items():
        if data.startswith(signature):
            with refusing_damage(EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile):
                return opener(data)
    return None


def _unzip(data: bytes) -> bytes:
    """An archive of several files, such as a workbook, is left to be refused."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        return archive.read(names[0]) if len(names) == 1 else data


def _unzstd(data: bytes) -> bytes:
    return bytes(pa.CompressedInputStream(pa.BufferReader(data), "zstd").read())


_COMPRESSED: dict[bytes, Callable[[bytes], Any]] = {
    b"\x1f\x8b": gzip.decompress,
    **{b"BZh%d1AY" % level: bz2.decompress for level in range(1, 10)},
    b"\xfd7zXZ": lzma.decompress,
    b"\x28\xb5\x2f\xfd": _unzstd,
    b"PK\x03\x04": _unzip,
}
_COLUMNAR: dict[bytes, Callable[[bytes], Any]] = {
    SIGNATURE: lambda data: pq.ParquetFile(pa.BufferReader(data)).read(),
    b"ARROW1": lambda data: pa.ipc.open_file(data).read_all(),
    b"\xff\xff\xff\xff": lambda data: pa.ipc.open_stream(data).read_all(),
}
