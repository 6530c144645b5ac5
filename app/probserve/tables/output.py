"""Writing files: whole or not at all, in the format that the name says, and never over an input."""

import bz2
import contextlib
import errno
import gzip
import lzma
import os
import secrets
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from probserve.errors import InvalidInput
from probserve.formats import arrow
from probserve.formats.csv.writing import csv_of
from probserve.tables.sources.folders import files_in

STANDARD_STREAM = Path("-")
_COLUMNAR = {".parquet": pq.ParquetWriter, ".arrow": pa.ipc.new_file}
_PACKERS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", 6, file),
    ".bz2": partial(bz2.open, mode="wb"),
    ".xz": partial(lzma.open, mode="wb"),
}
_NOT_WRITTEN = """
    xlsx xls xlsm xlsb ods numbers json jsonl ndjson xml html htm yaml yml toml md tex doc docx pdf
    png svg jpg jpeg feather ipc arrows parq pq orc avro h5 hdf hdf5 h5ad nc zarr npy npz pkl pickle
    mat rds rda rdata dta sav sas7bdat xpt dbf db sqlite sqlite3 duckdb zip zst zstd lz4 lzma br 7z
    rar snappy tar tgz gzip bzip2
"""


class Format:
    """Refuses a name that promises what is not written."""

    def __init__(self, path: Path) -> None:
        self._pack = _PACKERS.get(path.suffix.lower())
        suffix = Path(path.stem if self._pack else path).suffix.lower()
        self._writer, self._delimiter = _COLUMNAR.get(suffix), "\t" if suffix == ".tsv" else ","
        self.is_text = self._writer is None
        if suffix[1:] in _NOT_WRITTEN.split() or (self._pack and suffix in _COLUMNAR | _PACKERS):
            raise InvalidInput(
                f"{path.name} names a format that is not written. End it in .parquet, .arrow, "
                ".csv or .tsv; the last two may be followed by .gz, .bz2 or .xz."
            )

    def write(self, tables: Iterable[pa.Table], file: BinaryIO) -> None:
        """The tables have the same columns, and become one."""
        if self._writer is None:
            with self._pack(file) if self._pack else contextlib.nullcontext(file) as packed:
                packed.writelines(csv_of(tables, self._delimiter))
            return
        tidy = map(_with_plain_dictionaries, tables)
        first = next(tidy)
        with self._writer(file, first.schema) as writer:
            for table in chain([first], tidy):
                writer.write_table(table.cast(first.schema))


def _with_plain_dictionaries(table: pa.Table) -> pa.Table:
    return pa.table([*map(arrow.with_one_dictionary, table.columns)], table.schema.names)


def refuse_overwriting(output: Path, source: Path, what: str) -> None:
    """Files are compared by what they are, so no link or spelling of a path hides one."""
    if output == STANDARD_STREAM:
        return
    target = _target(output)
    if source.is_dir() and target.is_relative_to(source.resolve()):
        raise InvalidInput(f"{output} would become part of the {what}. Write to another folder.")
    sources = [sys.stdin] if source == STANDARD_STREAM else files_in(source)
    if target.is_file() and any(_is_same(target, each) for each in sources):
        raise InvalidInput(f"{output} is the {what} itself. Write to another file.")


def _target(path: Path) -> Path:
    """The file that is replaced, so that a link stays one. `resolve` would raise on a loop."""
    return Path(os.path.realpath(path))


def _is_same(path: Path, other: Any) -> bool:
    """`other` is a path or a stream."""
    with contextlib.suppress(OSError, ValueError):
        status = other.stat() if isinstance(other, Path) else os.fstat(other.fileno())
        return os.path.samestat(path.stat(), status)
    return False


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block ends well, and else is removed."""
    target = _target(path)
    # Hidden, so that nothing takes it for data if the process is killed.
    draft = target.parent / f".{target.name[:32]}.{secrets.token_hex(4)}.part"
    try:
        if path == STANDARD_STREAM or _is_same(path, sys.stdout):
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif path.exists() and not path.is_file():  # a pipe or a device holds nothing to lose
            with path.open("wb") as file:
                yield file
        else:
            yield from _write_and_rename(draft, target)
    except OSError as error:
        error.filename = path if error.filename in (None, str(draft)) else error.filename
        raise


def _write_and_rename(draft: Path, target: Path) -> Iterator[BinaryIO]:
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
