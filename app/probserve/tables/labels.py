"""Columns of labels, and the groups that they make."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse

import numpy as np

from probserve.errors import clipped
from probserve.tensors import INT64, Array

_ROWS_AT_ONCE = 1 << 16
_COUNTER = re.compile(r"__(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)")


@dataclass(frozen=True)
class Labels:
    place: int  # in the header
    values: Sequence[object]  # each once; None where the label is missing
    indices: Array  # of each row's value

    def of(self, rows: Array) -> list[object]:
        return [self.values[index] for index in self.indices[rows].tolist()]


class TextLabels:
    """Numbers the labels in order of first appearance. Labels that look the same are equal."""

    def __init__(self, check_count: Callable[[int], None]) -> None:
        self._check_count = check_count
        self.labels: list[str] = []
        self._numbers: dict[str, int] = {}  # of each spelling that was sent
        self._only_untidy: dict[str, int] = {}
        self._bytes = bytearray()

    @property
    def indices(self) -> Array:
        return np.frombuffer(self._bytes, INT64)

    def extend(self, cells: Sequence[str]) -> None:
        try:
            self._append(cells)
        except KeyError:  # most batches bring no new label, and need no search for one
            for cell in filterfalse(self._numbers.__contains__, cells):
                self._numbers[cell] = self._number_of(cell)
            self._check_count(len(self._numbers))
            self._append(cells)

    def _append(self, cells: Sequence[str]) -> None:
        self._bytes += np.fromiter(map(self._numbers.__getitem__, cells), INT64, len(cells)).data

    def _number_of(self, spelling: str) -> int:
        """A label is shown in its tidy spelling if that was sent, else in its first."""
        tidy = tidied(spelling)
        number = self._numbers.get(tidy, self._only_untidy.get(tidy))
        if number is None:
            number = len(self.labels)
            self.labels.append(spelling)
            if spelling != tidy:
                self._only_untidy[tidy] = number
        elif spelling == tidy:
            self.labels[self._only_untidy.pop(tidy)] = tidy
        return number


class Groups:
    """The combinations of labels, numbered in order of first appearance."""

    def __init__(self, columns: Sequence[Labels], rows: int) -> None:
        self.columns, self._rows = columns, rows
        self.first_rows = np.zeros(1, INT64)
        if columns:
            self.indices, self.first_rows = _numbered(*combined(map(_codes, columns), rows))

    def __len__(self) -> int:
        return len(self.first_rows)

    @cached_property
    def indices(self) -> Array:
        """Each row's group. With no labels there is one, which has every row."""
        return np.zeros(self._rows, INT64)

    def name(self, group: int) -> str:
        return name_of(self.columns, int(self.first_rows[group]))


def combined(columns: Iterable[tuple[Array, int]], rows: int) -> tuple[Array, int]:
    """From columns of codes below their counts, one such that is equal where they all are."""
    (codes, count), *others = columns
    for more, base in others:
        codes, count = codes.astype(INT64, copy=False) * base + more, count * base
        if count > 2 * rows:  # too sparse for a table with a place for each
            distinct, codes = np.unique(codes, return_inverse=True)
            count = len(distinct)
    return codes, count


def name_of(columns: Sequence[Labels], row: int) -> str:
    return ", ".join(text_of(each.values[each.indices[row]]) for each in columns)


def text_of(label: object) -> str:
    return "" if label is None else str(label)


def tidied(label: str) -> str:
    return unicodedata.normalize("NFC", label.strip())


def likeness(label: object) -> str:
    """Equal for labels that a reader would take for the same."""
    is_whole = isinstance(label, float) and label.is_integer()
    return tidied(f"{label:.0f}" if is_whole else text_of(label)).casefold()


def lookalikes(labels: Iterable[object], name: str) -> Iterator[str]:
    """A warning of labels that are kept apart, but may be one."""
    seen: dict[str, str] = {}
    for label in labels:
        if isinstance(label, str) and (first := seen.setdefault(likeness(label), label)) != label:
            yield (
                f"In column '{clipped(name)}', '{clipped(first)}' and '{clipped(label)}' differ "
                "only in case or spacing, and are kept apart."
            )
            return


def counters(cells: Iterable[object]) -> Iterator[str]:
    """A warning of the rows that HTSeq adds below its genes."""
    if found := [cell for cell in cells if isinstance(cell, str) and _COUNTER.fullmatch(cell)]:
        yield (
            f"{', '.join(dict.fromkeys(found))}: HTSeq's counters of unassigned reads were "
            "read as data. Delete the rows that start with __ to leave them out."
        )


def _codes(labels: Labels) -> tuple[Array, int]:
    return labels.indices, len(labels.values)


def _numbered(codes: Array, count: int) -> tuple[Array, Array]:
    firsts = np.full(count, len(codes))
    step = max(count, _ROWS_AT_ONCE)
    for start in range(0, len(codes), step):
        some = codes[start : start + step]
        np.minimum.at(firsts, some, np.arange(start, start + len(some)))
        if firsts.max() < len(codes):  # every label has come
            break
    first_rows = np.sort(firsts[firsts < len(codes)])
    numbers = np.empty(count, INT64)
    numbers[codes[first_rows]] = np.arange(len(first_rows))
    return numbers[codes], first_rows
