"""Named columns, whatever holds them."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from probserve.errors import InvalidInput, Unreadable, clipped, nearest
from probserve.fields import OBSERVED
from probserve.formats import arrow
from probserve.formats.csv.cells import Progress
from probserve.formats.csv.dialect import name_key
from probserve.formats.csv.margins import LAST_ROWS
from probserve.formats.csv.marks import evidence_in
from probserve.formats.csv.numbers import COMMA, POINT, NotANumber, is_number, read_numbers
from probserve.formats.csv.writing import with_empty_cells
from probserve.tables.allowance import Allowance
from probserve.tables.labels import Labels
from probserve.tensors import Array
from probserve.threads import in_threads

IF_NO_HEADER = "If the file has no header, set header=false (--no-header)."
_LONGEST_LIST_OF_NAMES = 200
_MOST_NAMES_COMPARED = 256  # with a name that is not found
_TRUTHS = (("true", "1"), ("false", "0"))
_THREADED_FROM = 1 << 16  # rows


@dataclass(frozen=True)
class Reading:
    """How to read a table."""

    names: frozenset[str] | None = frozenset()  # which mark a file's header; None if it has none
    mark: str | None = None  # the decimal one
    charset: str | None = None
    keeps_na: bool = False  # as a level of a CSV file's factor
    threads: int = 1
    progress: Progress = lambda _: None
    allowance: Allowance = Allowance()  # noqa: RUF009  # it has no state
    is_partition: bool = False
    has_cells: bool = False  # whether its text came from a CSV file


class Use(Enum):
    """What a formula makes of a column."""

    NUMBERS = auto()
    LEVELS = auto()
    EITHER = auto()


class Derived(NamedTuple):
    """A column that the table does not hold."""

    name: str
    values: Array
    whence: str = ""  # follows its name in a message


class Answer(NamedTuple):
    """Columns of results, which follow some of the table's own."""

    columns: Mapping[str, Array]
    labels: Sequence[int] | None = None  # the places of those that come back; by default, all
    rows: Array | None = None  # those that come back, in order; by default, each once
    reserved: Sequence[str] = ()  # names that would be taken for results, though there are none

    def names_after(self, echoed: Sequence[Any]) -> list[Any]:
        """Those of all the columns. An echoed one is renamed if it has a result's name."""
        clashing, numbers = {*self.columns, *self.reserved}, count(1)
        taken = {*echoed, *clashing}

        def renamed(name: str) -> str:
            return next(new for number in numbers if (new := f"{name}_{number}") not in taken)

        return [*(renamed(name) if name in clashing else name for name in echoed), *self.columns]


class Table:
    """An Arrow table. The other kinds give their columns as Arrow's."""

    def __init__(
        self, frame: Any, reading: Reading, names: Iterable[Any], index: Iterable[Any] = ()
    ) -> None:
        """`index` names the columns that hold row names."""
        self._frame, self.reading, self._index = frame, reading, {*map(str, index)}
        self.names = list(names)  # a frame's need not be text
        numbered = [f"#{number + 1}" for number in range(len(self.names))]
        self.header = numbered if reading.names is None else [*map(str, self.names)]
        self.header_name = "The table"
        self.warnings: list[str] = []
        self.label_places: Sequence[int] = ()  # which come back as they are, even if numbers
        self._places = defaultdict(list)
        for place, name in enumerate(self.header):
            self._places[name_key(name)].append(place)

    def __len__(self) -> int:
        return len(self._frame)

    @property
    def _threads(self) -> int:
        return self.reading.threads if len(self) >= _THREADED_FROM else 1

    def alike(self, name: str) -> list[int]:
        """The columns that have this name, whatever its case and spaces."""
        return self._places.get(name_key(name), [])

    def find(self, name: str, field: str) -> int | None:
        alike = self.alike(name)
        found = [place for place in alike if self.header[place].strip() == name.strip()] or alike
        if len(found) > 1:
            raise InvalidInput(
                f"{self.header_name} names both column {found[0] + 1} and column "
                f"{found[1] + 1} '{clipped(name)}'. Rename one of them.",
                field=field,
            )
        return found[0] if found else None

    def require(self, name: str, field: str) -> int:
        column = self.find(name, field)
        if column is not None:
            return column
        names = ", ".join(map(clipped, self.header[:_LONGEST_LIST_OF_NAMES]))
        if len(names) > _LONGEST_LIST_OF_NAMES:
            names = names[:_LONGEST_LIST_OF_NAMES] + "..."
        similar = nearest(name, map(clipped, [*self._places][:_MOST_NAMES_COMPARED]))
        hint = f"Did you mean '{similar}'?" if similar else f"Say which one holds {field}."
        if any(map(is_number, self.header[:_MOST_NAMES_COMPARED])):
            hint += f" {IF_NO_HEADER}"
        raise InvalidInput(
            f"There is no column '{clipped(name)}' for {field}. "
            f"{self.header_name} has: {names}. {hint}",
            field=field,
        )

    def data_places(self) -> list[int]:
        """The columns that are not row names."""
        own = ((at, n.strip()) for at, n in enumerate(self.header) if n not in self._index)
        return [place for place, name in own if name and not name.startswith("__index_level")]

    def load(self, places: Sequence[int]) -> None:
        """Says which columns will be used, for a file that can be read in part."""

    def column(self, place: int) -> arrow.Column:
        return self._frame.column(place)

    def read(
        self, fields: Mapping[int, str], labels: Sequence[int]
    ) -> tuple[dict[int, Array], list[Labels]]:
        """`fields` has the columns of numbers, and for each the input to blame for a bad cell."""
        steps: list[Callable[[], Any]] = [partial(self.numbers, *each) for each in fields.items()]
        steps += [partial(self.labels, place) for place in labels]
        found = list(in_threads(lambda step: step(), steps, self._threads))
        return dict(zip(fields, found, strict=False)), found[len(fields) :]

    def numbers(self, place: int, field: str) -> Array:
        column = self.column(place)
        if arrow.is_numeric(column.type):
            return arrow.numbers_of(column)
        if not arrow.is_text(column.type):
            raise self._wrong_type(place, field, "numbers")
        column = arrow.plain(column)
        for word, digit in _TRUTHS if field == OBSERVED.name else ():
            column = pc.replace_substring_regex(column, rf"(?i)^\s*{word}\s*$", digit)
        mark = self.reading.mark or self._mark_of(column, place, field)
        try:
            return read_numbers(column, mark, self._threads)
        except NotANumber as bad:
            raise self.bad_cell(bad.index, place, field, bad.complaint) from None

    def _mark_of(self, column: arrow.Column, place: int, field: str) -> str:
        mark, doubts = evidence_in(column)
        if COMMA in doubts:
            complaint = "is text whose comma may set off thousands. Convert the column to numbers"
            raise self.bad_cell(doubts[COMMA], place, field, complaint)
        if self.reading.is_partition and mark == COMMA:  # another may show no mark
            name = clipped(self.header[place])
            raise InvalidInput(f"Column '{name}' is text. Set decimal to comma.", field=field)
        return mark or POINT

    def labels(self, place: int) -> Labels:
        try:
            return Labels(*arrow.distinct(self.column(place)), self.reading.has_cells)
        except pa.ArrowNotImplementedError:
            raise self._wrong_type(place, "groups", "labels") from None

    def variable(self, place: int, use: Use, field: str) -> arrow.Column:
        """A formula's column, in which null is missing. Text is a factor, whatever it holds."""
        column = self.column(place)
        is_nested = pa.types.is_nested(column.type)
        if is_nested or (use is Use.NUMBERS and not arrow.is_numeric(column.type)):
            raise self._wrong_type(place, field, "numbers there. Convert the column")
        return column

    def last_cells(self) -> Sequence[object]:
        """Those that name its last rows."""
        first = self.column(0)
        return first[-LAST_ROWS:].to_pylist() if arrow.is_text(first.type) else ()

    def check_for_totals(self) -> None:
        """Once the observations are read."""

    def row_name(self, index: int) -> str:
        """What follows "row", from an index that counts the rows of data from 0."""
        return f"{index} (from 0)"

    def bad_cell(self, index: int, column: int, field: str, complaint: str) -> InvalidInput:
        row, name = self.row_name(index), clipped(self.header[column].strip())
        return InvalidInput(f"Row {row}, column '{name}' {complaint}.", field=field, index=[index])

    def _wrong_type(self, place: int, field: str, wanted: str) -> InvalidInput:
        name, kind = clipped(self.header[place]), self.column(place).type
        held = "text" if arrow.is_text(kind) else clipped(kind)
        return InvalidInput(
            f"Column '{name}' holds {held}, but {field} needs {wanted}.", field=field
        )

    def as_frame(self, answer: Answer) -> Any:
        """Of the kind that the table came in."""
        return self.as_arrow(answer)

    def as_arrow(self, answer: Answer, *, for_csv: bool = False) -> pa.Table:
        places = self._echoed(answer)
        echoed = [self._echo(place, answer, for_csv) for place in places]
        names = answer.names_after([str(self.names[place]) for place in places])
        results = (
            with_empty_cells(each) if for_csv and np.ma.isMaskedArray(each) else arrow_array(each)
            for each in answer.columns.values()
        )
        return pa.table([*echoed, *results], names)

    def _echoed(self, answer: Answer) -> Sequence[int]:
        return range(len(self.header)) if answer.labels is None else answer.labels

    def _echo(self, place: int, answer: Answer, for_csv: bool) -> arrow.Column:
        column = self.column(place)
        return column if answer.rows is None else arrow.take(column, answer.rows)


def arrow_table(frame: pa.Table, reading: Reading) -> Table:
    return Table(frame, reading, frame.schema.names, index_names(frame.schema))


def index_names(schema: pa.Schema) -> list[str]:
    """The columns that pandas made of a frame's index."""
    names = (schema.pandas_metadata or {}).get("index_columns", ())
    return [name for name in names if isinstance(name, str)]


def arrow_array(results: Array) -> arrow.Values:
    return pa.array(results, pa.string() if results.dtype == object else None)


@contextlib.contextmanager
def refusing_damage(*errors: type[Exception], file: str = "The file") -> Iterator[None]:
    """Around a library that reads a file."""
    caught: tuple[type[Exception], ...] = (OSError, ValueError, *errors)
    try:
        yield
    except pa.ArrowNotImplementedError as error:
        raise Unreadable(
            f"{file} has a column of a type that cannot be read, such as Int128: {error}. "
            "Save that column as a decimal or as text."
        ) from None
    except caught as error:
        raise Unreadable(f"{file} is damaged or cut short: {str(error)[:300]}") from None
