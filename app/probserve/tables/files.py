"""Tables in files, known by their first bytes when read and by their names when written."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

from probserve.formats.csv.table import Progress
from probserve.tables import extras
from probserve.tables.csv_table import CsvTable
from probserve.tables.frames import ArrowTable
from probserve.tables.parquet import ParquetTable
from probserve.tables.table import Table, refusing_damage

_PARQUET = b"PAR1"


def is_parquet(path: Path) -> bool:
    """A folder may hold one table in many files. A pipe is left unread."""
    if not path.is_file():
        return any(any(path.glob(pattern)) for pattern in ("*.parquet", "*=*/"))
    with path.open("rb") as file:
        return file.read(len(_PARQUET)) == _PARQUET


def open_table(
    source: Path | bytes,
    names: Collection[str] | None,
    *,
    charset: str | None = None,
    mark: str | None = None,
    progress: Progress = lambda _: None,
) -> Table:
    """`names` are those that a CSV file's header is known by, or None if there is no header."""
    if isinstance(source, Path) and is_parquet(source):
        return ParquetTable(source, names is not None, mark)
    data = source.read_bytes() if isinstance(source, Path) else source
    data = _opened(data, _COMPRESSED) or data
    if (frame := _opened(data, _COLUMNAR)) is not None:
        return ArrowTable(frame, names is not None, mark)
    return CsvTable(data, names, charset=charset, mark=mark, progress=progress)


def is_columnar(output: Path) -> bool:
    return output.suffix.lower() in (".parquet", ".arrow")


def write_columnar(tables: Iterable[Any], schema: Any, output: Path) -> None:
    pa, parquet = extras.load("pyarrow"), extras.load("pyarrow.parquet")
    writer_of = parquet.ParquetWriter if output.suffix.lower() == ".parquet" else pa.ipc.new_file
    with output.open("wb") as file, writer_of(file, schema) as writer:
        for table in tables:
            writer.write_table(table.cast(schema).unify_dictionaries())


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
    pa = extras.load("pyarrow")
    return bytes(pa.CompressedInputStream(pa.BufferReader(data), "zstd").read())


_COMPRESSED: dict[bytes, Callable[[bytes], Any]] = {
    b"\x1f\x8b": gzip.decompress,
    **{b"BZh%d1AY" % level: bz2.decompress for level in range(1, 10)},
    b"\xfd7zXZ": lzma.decompress,
    b"\x28\xb5\x2f\xfd": _unzstd,
    b"PK\x03\x04": _unzip,
}
_COLUMNAR: dict[bytes, Callable[[bytes], Any]] = {
    _PARQUET: lambda data: extras.load("pyarrow.parquet").read_table(io.BytesIO(data)),
    b"ARROW1": lambda data: extras.load("pyarrow.ipc").open_file(data).read_all(),
    b"\xff\xff\xff\xff": lambda data: extras.load("pyarrow.ipc").open_stream(data).read_all(),
}
