"""A Parquet file, or a folder of them, as a table."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from probserve.errors import clipped
from probserve.tables import extras
from probserve.tables.frames import ArrowTable
from probserve.tables.labels import Labels
from probserve.tables.table import refusing_damage
from probserve.tensors import Array

_WHOLE_OR_NULL = re.compile(r"0|-?[1-9]\d{0,17}|__HIVE_DEFAULT_PARTITION__")


def partitioning_of(path: Path) -> dict[str, Any]:
    """The columns in subfolders' names. Left to itself, Arrow would read zip=02134 as 2134."""
    kinds: dict[str, str] = {}
    for folder in sorted(path.glob("**/*=*/")):
        name, _, value = folder.name.partition("=")
        is_whole = kinds.get(name) != "string" and _WHOLE_OR_NULL.fullmatch(value)
        kinds[name] = "int64" if is_whole else "string"
    return {"flavor": "hive", "schema": extras.load("pyarrow").schema(kinds.items())}


class ParquetTable(ArrowTable):
    """Reads only the columns that are used."""

    def __init__(self, path: Path, has_header: bool, mark: str | None) -> None:
        self._path, self._parquet = path, extras.load("pyarrow.parquet")
        self._read: dict[int, Any] = {}
        self._folders = extras.load("pyarrow.dataset").partitioning(**partitioning_of(path))
        with refusing_damage():
            dataset = self._parquet.ParquetDataset(path, partitioning=self._folders)
            super().__init__(dataset, has_header, mark)
            self._files = dataset.fragments  # each keeps its schema, once that is read

    def column(self, place: int, *, as_labels: bool = False) -> Any:
        if place not in self._read:
            names = [self.names[place]]
            encoded = names if as_labels else None  # as the file holds them, so with no hashing
            with refusing_damage():
                found = self._parquet.read_table(
                    self._path,
                    columns=names,
                    read_dictionary=encoded,
                    partitioning=self._folders,
                )
                self._warn_if_lacking(names[0])
            self._read[place] = found.column(0)
        return self._read[place]

    def _warn_if_lacking(self, name: str) -> None:
        if name in self._folders.schema.names:
            return
        if lacking := [file.path for file in self._files if name not in file.physical_schema.names]:
            self.warnings.append(
                f"Files with no column '{clipped(name)}', where it was read as missing: "
                f"{len(lacking)}, such as '{clipped(Path(lacking[0]).name)}'."
            )

    def _length(self) -> int:
        return len(next(iter(self._read.values())) if self._read else self.column(0))

    def _last_cells(self) -> Sequence[object]:
        return ()

    def _echo(self, place: int, rows: Array | None) -> Any:
        return super()._echo(place, rows).cast(self._frame.schema.field(place).type)

    def _labels(self, place: int) -> Labels:
        self.column(place, as_labels=True)
        return super()._labels(place)
