"""A Parquet file, or a folder of them, as a table. Dask's workers read it through here too."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from probserve.errors import InvalidInput, clipped
from probserve.formats import arrow
from probserve.tables.labels import Labels
from probserve.tables.sources.folders import files_in, is_parquet, refuse_transaction_logs
from probserve.tables.sources.table import Answer, Reading, Table, index_names, refusing_damage

_SUFFIXES = (".parquet", ".parq", ".pq")  # a file so named is never skipped, though it be cut short
_NULL = "__HIVE_DEFAULT_PARTITION__"
_WHOLE = re.compile(r"0|-?[1-9]\d{0,17}")  # zip=02134 is text


@dataclass(frozen=True)
class Piece:
    """Row groups of one file."""

    path: Path
    name: str  # for messages
    held: frozenset[str]  # the file's own columns
    keys: dict[str, str | None]  # from the names of its folders, such as year=2024
    ranges: dict[str, range]  # an index that pandas saved as its ends alone
    groups: dict[int, int]  # the rows in each

    @property
    def rows(self) -> int:
        return sum(self.groups.values())

    def read(self, schema: pa.Schema) -> pa.Table:
        """Text for a dictionary stays in the file's own, which spares hashing each row's."""
        own = {field.name: field.type for field in schema if field.name in self.held}
        encoded = [n for n in own if arrow.is_dictionary(own[n]) and arrow.is_text(own[n])]
        with refusing_damage(file=self.name):
            file = pq.ParquetFile(self.path, read_dictionary=encoded)
            found = file.read_row_groups([*self.groups], [*own])
        columns = []
        for field in schema:
            if field.name in own:
                column = found.column(field.name)
            elif (ends := self.ranges.get(field.name)) is not None:
                column = pa.chunked_array([np.arange(ends.start, ends.stop, ends.step)])
            else:
                key = pa.scalar(self.keys.get(field.name))
                column = pa.chunked_array([pa.repeat(key, self.rows)])
            columns.append(self._cast(column, field))
        return pa.table(columns, schema=schema)

    def _cast(self, column: arrow.Column, field: pa.Field) -> arrow.Column:
        kind = field.type
        if column.type == kind:
            return column
        try:
            if not arrow.is_dictionary(kind):
                return arrow.plain(column).cast(kind)
            if not arrow.is_dictionary(column.type):
                column = arrow.plain(column).cast(kind.value_type).dictionary_encode()
            return column.cast(kind)
        except pa.ArrowException:
            raise InvalidInput(
                f"{self.name} has values in column '{clipped(field.name)}' that do not fit {kind}, "
                "which the folder's other files need. Give the column one type."
            ) from None


class ParquetTable(Table):
    """Has the union of its files' columns, and reads only those that are used."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self._files: list[Piece] = []
        self._types: dict[str, Any] = {}
        self._columns: dict[int, arrow.Column] = {}
        self._index: set[str] = set()
        others = []
        files = list(files_in(path))
        refuse_transaction_logs({path / up for f in files for up in f.relative_to(path).parents})
        for file in files:
            if file.suffix.lower() in _SUFFIXES or is_parquet(file):
                self._add(file, file.relative_to(path))
            else:
                others.append(file.name)
        for key in dict.fromkeys(key for piece in self._files for key in piece.keys):
            values = (piece.keys.get(key) for piece in self._files)
            is_whole = all(value is None or _WHOLE.fullmatch(value) for value in values)
            # A file's own column wins over its folder's name, for it has kept its type.
            self._types.setdefault(key, pa.int64() if is_whole else pa.string())
        super().__init__(None, reading, self._types, self._index)
        if others:
            self.warnings.append(
                f"Files skipped because they are not Parquet: {len(others)}, "
                f"such as '{clipped(others[0])}'."
            )

    def _add(self, path: Path, within: Path) -> None:
        name = f"The file '{clipped(within.as_posix()[-48:])}'" if within.name else "The file"
        with refusing_damage(file=name), pq.ParquetFile(path) as file:
            schema, metadata = arrow.with_pandas_types(file.schema_arrow), file.metadata
        real = path.resolve()  # for a worker, whose folder is another
        if len(set(schema.names)) < len(schema):
            raise InvalidInput(f"{name} has two columns of one name. Rename one of them.")
        ranges = _ranges_in(schema, metadata.num_rows)
        self._index.update(index_names(schema), ranges)
        for field in [*schema, *(pa.field(each, pa.int64()) for each in ranges)]:
            known = self._types.get(field.name, field.type)
            try:
                self._types[field.name] = _common_type(known, field.type)
            except pa.ArrowException:
                raise InvalidInput(
                    f"{name} holds {field.type} in column '{clipped(field.name)}', where the "
                    f"files before it hold {known}. Give the column one type."
                ) from None
        pairs = (map(unquote, part.split("=", 1)) for part in within.parts[:-1] if "=" in part)
        keys = {key: None if value == _NULL else value for key, value in pairs}
        groups = {at: metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)}
        self._files.append(Piece(real, name, frozenset(schema.names), keys, ranges, groups))

    def __len__(self) -> int:
        return sum(piece.rows for piece in self._files)

    def schema(self, places: Sequence[int]) -> pa.Schema:
        return pa.schema((self.names[at], self._types[self.names[at]]) for at in places)

    def pieces(self, most_rows: int) -> Iterator[Piece]:
        """A row group is never cut."""
        for piece in self._files:
            groups, done = [*piece.groups.items()], 0
            step = max(1, most_rows // max([1, *piece.groups.values()]))
            for start in range(0, max(len(groups), 1), step):
                some = replace(piece, groups=dict(groups[start : start + step]))
                ranges = {name: each[done:][: some.rows] for name, each in piece.ranges.items()}
                yield replace(some, ranges=ranges)
                done += some.rows

    def gaps_in(self, places: Sequence[int]) -> Iterator[str]:
        for name in (self.names[place] for place in places):
            others = (each for each in self._files if name not in each.held and each.rows)
            if lacking := [each for each in others if name not in each.keys | each.ranges]:
                yield (
                    f"Files with no column '{clipped(name)}', where it was read as missing: "
                    f"{len(lacking)}, such as '{clipped(lacking[0].path.name)}'."
                )

    def load(self, places: Sequence[int]) -> None:
        self.warnings += self.gaps_in(places)
        self._read(places)

    def _read(self, places: Sequence[int]) -> None:
        if not (places := [place for place in places if place not in self._columns]):
            return
        labels = {self.names[place] for place in self.label_places}
        fields = [
            each.with_type(pa.dictionary(pa.int32(), each.type))
            if each.name in labels and each.type in (pa.string(), pa.large_string())
            else each
            for each in self.schema(places)
        ]
        parts = [piece.read(pa.schema(fields)) for piece in self._files]
        self._columns |= zip(places, pa.concat_tables(parts).columns, strict=True)

    def column(self, place: int) -> arrow.Column:
        """In the table's own type."""
        self._read([place])
        column, kind = self._columns[place], self._types[self.names[place]]
        return column if column.type == kind else arrow.plain(column)

    def labels(self, place: int) -> Labels:
        self._read([place])
        if arrow.is_dictionary(self._columns[place].type):
            return Labels(*arrow.distinct(self._columns[place]))
        return super().labels(place)

    def last_cells(self) -> Sequence[object]:
        return ()

    def as_arrow(self, answer: Answer, *, for_csv: bool = False) -> pa.Table:
        self._read(self._echoed(answer))
        return super().as_arrow(answer, for_csv=for_csv)

    def _echo(self, place: int, answer: Answer, for_csv: bool) -> arrow.Column:
        if answer.rows is None:
            return arrow.with_one_dictionary(self.column(place))
        column = arrow.take(self._columns[place], answer.rows)
        is_categorical = arrow.is_dictionary(self._types[self.names[place]])
        return column if is_categorical else arrow.plain(column)


def _common_type(*kinds: Any) -> Any:
    """One that holds the values of each. A file's categories keep their order."""
    held = [kind for kind in kinds if not pa.types.is_null(kind)] or kinds
    schemas = [pa.schema([("", arrow.plain_type(kind))]) for kind in held]
    common = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    if pa.types.is_floating(common) and any(pa.types.is_decimal(s[0].type) for s in schemas):
        raise pa.ArrowTypeError  # it would round them
    if all(map(arrow.is_dictionary, held)):
        return pa.dictionary(pa.int32(), common, all(kind.ordered for kind in held))
    return common


def _ranges_in(schema: pa.Schema, rows: int) -> dict[str, range]:
    saved = (schema.pandas_metadata or {}).get("index_columns", ())
    named = (each for each in saved if isinstance(each, dict) and each.get("name") is not None)
    ranges = {str(each["name"]): range(each["start"], each["stop"], each["step"]) for each in named}
    return {
        name: own for name, own in ranges.items() if len(own) == rows and name not in schema.names
    }
