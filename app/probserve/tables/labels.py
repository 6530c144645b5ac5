"""Columns of labels, the groups that they make, and every rule for when two labels are equal."""

import contextlib
import datetime
import re
import unicodedata
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from probserve.errors import clipped
from probserve.formats import arrow
from probserve.formats.csv.writing import as_sent
from probserve.tensors import INT64, Array

_ROWS_AT_ONCE = 1 << 16
_MISSING = ("", "NA", "NaN", "nan", "NaT")
_NUMBER = re.compile(r"-?(?:(?:0|[1-9]\d*)(?:\.\d*)?(?:[eE][+-]?\d{1,4})?|[iI]nf(?:inity)?)")
_FRACTION = re.compile(r"-?\d+\.\d*")
_BOOLEANS = {"true": "1", "false": "0"}
_NANOSECONDS = re.compile(r"\.\d{6}(\d*?)0*(?!\d)")


@dataclass(frozen=True)
class Labels:
    values: arrow.Values  # each once; null where the label is missing
    indices: Array  # of each row's value
    are_cells: bool = False  # of a CSV file, where the spaces around one mean nothing

    @cached_property
    def texts(self) -> list[str | None]:
        return list(arrow.texts_of(self.values).to_pylist())

    @property
    def used(self) -> Array:
        """The indices of the values that some row has. A dictionary may hold others."""
        return np.flatnonzero(np.bincount(self.indices))

    def of(self, rows: Array) -> list[str]:
        return [self.texts[index] or "" for index in self.indices[rows].tolist()]

    def merged(self) -> "Labels":
        """Cells that look the same become one, spelt tidily if any is, and else as the first."""
        return self._merged or self

    @cached_property
    def _merged(self) -> "Labels | None":
        if not self.are_cells:
            return None
        tidy = [text or None for text in _tidied(text or "" for text in self.texts)]
        if tidy == self.texts:
            return None
        values, numbers = arrow.distinct(pa.chunked_array([tidy], pa.string()))
        sent, firsts = set(self.texts), np.unique(numbers, return_index=True)[1].tolist()
        pairs = zip(values.to_pylist(), firsts, strict=True)
        shown = [text if text in sent else self.texts[first] for text, first in pairs]
        return Labels(pa.array(shown, pa.string()), numbers.take(self.indices), self.are_cells)


class Groups:
    """The combinations of labels, numbered in order of first appearance."""

    def __init__(self, columns: Sequence[Labels], rows: int) -> None:
        self.columns = columns
        # Each row's group, and each group's first row. With no labels there is one group.
        self.indices, self.first_rows = np.broadcast_to(np.int64(0), rows), np.zeros(1, INT64)
        if columns:
            codes = ((each.indices, len(each.values)) for each in columns)
            self.indices, self.first_rows = _numbered(*_combined(codes, rows))

    def __len__(self) -> int:
        return len(self.first_rows)

    def name(self, group: int) -> str:
        return name_of(self.columns, int(self.first_rows[group]))

    def described(self, groups: Sequence[int]) -> str:
        """What a warning about some groups' fits calls them."""
        first = f"Group '{clipped(self.name(groups[0]))}'" if self.columns else "The fit"
        return first + (f" and {len(groups) - 1} more" if groups[1:] else "")

    def fingerprints(self) -> Array:
        """The same in every partition. Labels that look alike share one, so that they meet."""
        labels = zip(*(each.of(self.first_rows) for each in self.columns), strict=True)
        keys = map("\0".join, map(_loose_keys, labels))
        return np.array([zlib.crc32(key.encode()) for key in keys], INT64)


def _combined(columns: Iterable[tuple[Array, int]], rows: int) -> tuple[Array, int]:
    """From columns of codes below their counts, one such that is equal where they all are."""
    (codes, count), *others = columns
    for more, base in others:
        codes, count = codes.astype(INT64, copy=False) * base + more, count * base
        if count > 2 * rows:  # too sparse for a table with a place for each
            distinct, codes = np.unique(codes, return_inverse=True)
            count = len(distinct)
    return codes, count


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
    return numbers.take(codes), first_rows


def name_of(columns: Sequence[Labels], row: int) -> str:
    return ", ".join(each.of(np.array([row]))[0] for each in columns)


def unmatched(columns: Sequence[Labels], is_lost: Array, fault: str) -> Iterator[str]:
    if count := np.count_nonzero(is_lost):
        example = f", such as '{clipped(name_of(columns, int(is_lost.argmax())))}'"
        yield f"Rows whose labels {fault}, and give NaN: {count}{example if columns else ''}."


def lookalikes(labels: Labels, name: str) -> Iterator[str]:
    """A warning of labels that are kept apart, but may be one."""
    texts = [t for t in labels.texts if t is not None] if arrow.is_text(labels.values.type) else []
    seen: dict[str, str] = {}
    for text, key in zip(texts, _loose_keys(texts), strict=True):
        if (first := seen.setdefault(key, text)) != text:
            yield (
                f"In column '{clipped(name)}', '{clipped(first)}' and '{clipped(text)}' differ "
                "only in case, spacing or trailing zeros, and are kept apart."
            )
            return


def matches(labels: Labels, known: Labels) -> Array:
    """For each of the values, its index in those of `known`, or else their number.

    The same spelling wins. Failing that, both sides are read as the type that either has.
    """
    absent = len(known.values)
    spelled = {text: index for index, text in enumerate(known.texts)}
    found = np.array([spelled.get(text, absent) for text in labels.texts], INT64)
    if len(rest := np.flatnonzero(found == absent)):
        key = _key_for(labels, known)
        meant = {key(text or ""): index for text, index in reversed(spelled.items())}
        found[rest] = [meant.get(key(labels.texts[each] or ""), absent) for each in rest.tolist()]
    return found


def rows_with(labels: Sequence[Labels], known: Sequence[Labels], size: int) -> Array:
    """For each of `size` rows of labels, the row of `known` that has them all, or else -1."""
    if not known:  # one row, with no labels, serves all
        return np.zeros(size, INT64)
    count = len(known[0].indices)
    both = [  # the known codes and then the rows', with one more code for what is not known
        (np.r_[key.indices, matches(new, key)[new.indices]], len(key.values) + 1)
        for key, new in zip(known, labels, strict=True)
    ]
    codes, distinct = _combined(both, count + size)
    rows = np.full(distinct, -1)
    rows[codes[:count]] = np.arange(count)
    return np.asarray(rows.take(codes[count:]))


def _key_for(*sides: Labels) -> Callable[[str], Hashable]:
    """Makes equal the ways in which we, pandas, Polars and R write one label."""
    kinds, types = [each.values.type for each in sides], pa.types
    if all(map(arrow.is_text, kinds)):
        is_loose = any(each.are_cells for each in sides)
        return lambda text: next(_tidied([as_sent(text)])) if is_loose else as_sent(text)
    read: Callable[[str], Hashable] = str
    if any(types.is_timestamp(kind) or types.is_date(kind) for kind in kinds):
        read = _instant
    elif any(map(types.is_time, kinds)):
        read = lambda text: _instant(f"2000-01-01 {text}")  # noqa: E731
    elif any(map(arrow.is_numeric, kinds)):
        read = _number_reader(kinds)

    def key(text: str) -> Hashable:
        text = as_sent(text).strip()
        with contextlib.suppress(ValueError):
            return None if text in _MISSING else read(text)
        return text

    return key


def _number_reader(kinds: Sequence[Any]) -> Callable[[str], Hashable]:
    """A float is known to its own precision, and any other number exactly."""
    floats = [kind for kind in kinds if pa.types.is_floating(kind)]
    is_exact = not floats or any(map(pa.types.is_integer, kinds))
    number: Any = Decimal if is_exact else np.float32 if pa.float32() in floats else float

    @np.errstate(over="ignore")
    def read(text: str) -> Hashable:
        text = _BOOLEANS.get(text.lower(), text)
        return number(text) if _NUMBER.fullmatch(text) else text  # 007 is a code

    return read


def _instant(text: str) -> Hashable:
    """With its offset from UTC, so that the hour that comes twice is two hours."""
    nanoseconds = _NANOSECONDS.search(text)
    return datetime.datetime.fromisoformat(text), nanoseconds[1] if nanoseconds else ""


def _tidied(texts: Iterable[str]) -> Iterator[str]:
    return map(partial(unicodedata.normalize, "NFC"), map(str.strip, texts))


def _loose_keys(texts: Iterable[str]) -> Iterator[str]:
    for text in map(str.casefold, _tidied(texts)):
        yield text.rstrip("0").removesuffix(".") if _FRACTION.fullmatch(text) else text
