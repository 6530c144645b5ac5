"""A table's rows and names. Each pass reads the text again, so that no cell is kept."""

from collections.abc import Callable, Collection, Iterator
from itertools import chain, islice

from probserve.errors import InvalidInput, Unreadable, clipped, nearest
from probserve.formats.csv.dialect import find_dialect, name_key
from probserve.formats.csv.rows import RowBlock, RowReader
from probserve.formats.csv.text import LONGEST_ROW, Text, lines_of

# Told the share of a pass that is done. It may raise, to stop the work.
Progress = Callable[[float], None]

_FIRST_LINES = 256
_LONGEST_LIST_OF_NAMES = 200
_MOST_NAMES_COMPARED = 256  # with a name that is not found


class Table:
    def __init__(self, text: Text, names: Collection[str], progress: Progress) -> None:
        """The header is the row that has the most of `names`."""
        dialect = find_dialect(_first_lines(text), names)
        if dialect is None:
            raise Unreadable("The table is empty. It needs a row of column names, then the data.")
        self.dialect = dialect
        self.header = dialect.names
        self._text, self._progress = text, progress
        self._keys = list(map(name_key, self.header))

    def find(self, name: str, field: str) -> int | None:
        key = name_key(name)
        alike = [column for column, each in enumerate(self._keys) if each == key]
        exact = [column for column in alike if self.header[column].strip() == name.strip()]
        found = exact or alike
        if len(found) > 1:
            raise InvalidInput(
                f"Row {self.dialect.header_number} names both column {found[0] + 1} and column "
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
        raise InvalidInput(
            f"There is no column '{clipped(name)}' for {field}. "
            f"Row {self.dialect.header_number} has: {names}. {hint}",
            field=field,
        )

    def batches(self) -> Iterator[RowBlock]:
        return RowReader(self.dialect).batches(self._blocks())

    def row_number(self, index: int) -> int:
        """As a spreadsheet shows it, from an index that counts the rows of data from 0."""
        numbers = chain.from_iterable(batch.row_numbers for batch in self.batches())
        return next(islice(numbers, index, None))

    def bad_cell(self, index: int, column: int, field: str, complaint: str) -> InvalidInput:
        """`index` counts the rows of data from 0, as the error's own does."""
        row, name = self.row_number(index), clipped(self.header[column].strip())
        return InvalidInput(f"Row {row}, column '{name}' {complaint}.", field=field, index=[index])

    def _blocks(self) -> Iterator[str]:
        for block, end in self._text.blocks():
            self._progress(end / self._text.size)
            yield block


def _first_lines(text: Text) -> list[str]:
    lines: list[str] = []
    for block, end in text.blocks():
        lines += lines_of(block)
        if len(lines) >= _FIRST_LINES or (lines and end >= LONGEST_ROW):
            break
    return lines[:_FIRST_LINES]
