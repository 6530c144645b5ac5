"""Named columns, whatever holds them."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from probserve.errors import InvalidInput, Unreadable, clipped, nearest
from probserve.formats.csv.dialect import name_key
from probserve.formats.csv.numbers import is_number
from probserve.tables.labels import Labels
from probserve.tensors import Array

IF_NO_HEADER = "If the file has no header, set header=false (--no-header)."
_LONGEST_LIST_OF_NAMES = 200
_MOST_NAMES_COMPARED = 256  # with a name that is not found

CheckCount = Callable[[int], None]  # may refuse so many labels


@dataclass(frozen=True)
class Columns:
    rows: int
    numbers: Mapping[int, Array]  # by place in the header
    labels: Sequence[Labels]
    last_cells: Sequence[object] = ()


@dataclass(frozen=True)
class Answer:
    """Columns of results. They follow all of the table's columns, or else the labels of `rows`."""

    columns: Mapping[str, Array]
    labels: Sequence[Labels] = ()
    rows: Array | None = None


class Table(ABC):
    def __init__(self, header: Sequence[str], header_name: str = "The table") -> None:
        self.header, self.header_name = header, header_name
        self.warnings: list[str] = []
        self.label_places: Sequence[int] = ()  # which come back as they are, even if numbers
        self.may_have_totals = True
        self._keys = list(map(name_key, header))

    @abstractmethod
    def read(
        self, fields: Mapping[int, str], labels: Sequence[int], check_count: CheckCount | None
    ) -> Columns:
        """`fields` has the columns of numbers, and for each the input to blame for a bad cell."""

    @abstractmethod
    def column(self, place: int) -> Any:
        """As an Arrow chunked array."""

    @abstractmethod
    def numbers(self, place: int, field: str) -> Array: ...

    @abstractmethod
    def row_name(self, index: int) -> str:
        """What follows "row", from an index that counts the rows of data from 0."""

    @abstractmethod
    def as_csv(self, answer: Answer) -> Iterator[bytes]: ...

    @abstractmethod
    def as_arrow(self, answer: Answer) -> Any: ...

    def as_frame(self, answer: Answer) -> Any:
        """Of the kind that the table came in."""
        return self.as_arrow(answer)

    def find(self, name: str, field: str) -> int | None:
        key = name_key(name)
        alike = [column for column, each in enumerate(self._keys) if each == key]
        exact = [column for column in alike if self.header[column].strip() == name.strip()]
        found = exact or alike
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
        similar = nearest(name, map(clipped, self._keys[:_MOST_NAMES_COMPARED]))
        hint = f"Did you mean '{similar}'?" if similar else f"Say which one holds {field}."
        if any(map(is_number, self.header[:_MOST_NAMES_COMPARED])):
            hint += f" {IF_NO_HEADER}"
        raise InvalidInput(
            f"There is no column '{clipped(name)}' for {field}. "
            f"{self.header_name} has: {names}. {hint}",
            field=field,
        )

    def bad_cell(self, index: int, column: int, field: str, complaint: str) -> InvalidInput:
        row, name = self.row_name(index), clipped(self.header[column].strip())
        return InvalidInput(f"Row {row}, column '{name}' {complaint}.", field=field, index=[index])

    def echoed(self, answer: Answer) -> Sequence[int]:
        """The columns that come back with the answer."""
        if answer.rows is None:
            return range(len(self.header))
        return [each.place for each in answer.labels]


@contextlib.contextmanager
def refusing_damage(*errors: type[Exception]) -> Iterator[None]:
    """Around a library that reads a file."""
    caught: tuple[type[Exception], ...] = (OSError, ValueError, *errors)
    try:
        yield
    except caught as error:
        raise Unreadable(f"The file is damaged or cut short: {str(error)[:300]}") from None
