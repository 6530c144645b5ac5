"""Each column's decimal mark: the one that it shows, or else the one that the others do."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from probserve.formats.arrow import Column, Values, bytes_of, to_mask
from probserve.formats.csv.conversion import first_match
from probserve.formats.csv.dialect import Dialect
from probserve.formats.csv.numbers import COMMA, POINT, is_number, is_text, respelled
from probserve.tensors import Array

_LETTERS = {POINT: "[.\N{FULLWIDTH FULL STOP}]", COMMA: "[,\N{FULLWIDTH COMMA}]"}
_AMBIGUOUS = r"^-?[1-9]\d{0,2}[.,]\d{3}$"  # 1.234 or 1,234: a fraction, or over a thousand
# These look like groups of thousands.
_TELEPHONE, _ADDRESS = r"\d \d", r"^\d{1,3}(\.[12]\d\d){3}$"


def _evident_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cell that is a number under only one."""
    for cell in cells:
        if len(marks := [mark for mark in _LETTERS if respelled(cell, mark)]) == 1:
            return marks[0]
    return None


class Evidence(NamedTuple):
    """What a column shows of its decimal mark."""

    mark: str | None
    doubts: dict[str, int]  # if it shows none: the first row like 1,234, for each mark


def evidence_in(column: Column) -> Evidence:
    doubts: dict[str, int] = {}
    start = 0
    for chunk in column.chunks:
        letters = bytes_of(chunk)
        if b"." in letters or b"," in letters or not letters.isascii():
            cells = chunk.filter(_having(chunk, POINT, COMMA))
            clear = cells.filter(~to_mask(pc.match_substring_regex(cells, _AMBIGUOUS)))
            if mark := _evident_mark(cell.as_py() for cell in clear.unique()):
                return Evidence(mark, {})
            for mark in (each for each in _LETTERS if each not in doubts):
                rows = np.flatnonzero(_having(chunk, mark)).tolist()
                row = next((row for row in rows if is_number(chunk[row].as_py())), None)
                doubts |= {} if row is None else {mark: start + row}
        start += len(chunk)
    return Evidence(None, doubts)


def _having(cells: Values, *marks: str) -> Array:
    return to_mask(pc.match_substring_regex(cells, "|".join(_LETTERS[mark] for mark in marks)))


class Marks:
    """A mark is None where it is not known."""

    def __init__(self, dialect: Dialect, given: str | None) -> None:
        self._dialect, self._given = dialect, given
        self._inputs: dict[int, Evidence] = {}
        self._labels: set[int] = set()

    def look_at(self, inputs: Mapping[int, Column], labels: Collection[int]) -> None:
        """All of an input's cells count as evidence, and none of a column of labels."""
        self._labels.update(labels)
        for place, column in inputs.items():
            if place not in self._inputs:
                self._inputs[place] = evidence_in(column)
                vars(self).pop("_shown", None)

    def of_input(self, place: int) -> str | None:
        return self._given or self._settled(self._inputs[place])

    def of_other(self, place: int, column: Column) -> str | None:
        """Of a column that may not be numbers at all."""
        if place not in self._at_the_top:
            return None
        evidence = evidence_in(column)
        if first_match(column, _ADDRESS if evidence.mark else _TELEPHONE) is not None:
            return None
        mark = self._given or self._settled(evidence)
        is_alone = not any(each.mark == COMMA for each in self._inputs.values())
        may_be_a_list = mark == self._dialect.delimiter and is_alone and not self._given  # "1,2"
        return None if may_be_a_list else mark

    def _settled(self, evidence: Evidence) -> str | None:
        if evidence.mark or not evidence.doubts:
            return evidence.mark or POINT
        usual = COMMA if self._dialect.delimiter == ";" and self._dialect.width > 1 else POINT
        votes = self._shown | ({usual} if set(evidence.doubts) == {usual} else set())
        return votes.pop() if len(votes) == 1 else None

    @cached_property
    def _shown(self) -> set[str]:
        tops = {at: mark for at, mark in self._at_the_top.items() if at not in self._labels}
        marks = tops | {place: each.mark for place, each in self._inputs.items()}
        return set(filter(None, marks.values()))

    @cached_property
    def _at_the_top(self) -> dict[int, str | None]:
        """The mark of each column whose first cells are all numbers."""
        names = self._dialect.names
        rows = [row for row in self._dialect.first_rows if len(row) >= len(names) and row != names]
        tops = {place: {row[place] for row in rows} for place in range(len(names))}
        return {
            place: _evident_mark(sorted(cells))
            for place, cells in tops.items()
            if not any(map(is_text, cells))
        }
