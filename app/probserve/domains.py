"""Which of a call's arrays have a domain, and naming the first element that is outside one."""

import itertools
import math
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from probserve.fields import OBSERVED, SAMPLE_UPPER, Domain, Input, Role
from probserve.tensors import Array, Dtype, Shape, refuse_first

_kept_extremes: dict[int, tuple[float, float]] = {}  # by the id of an array that is alive


class Bounds(NamedTuple):
    """What each element of one array must meet, unless it is NaN."""

    entry: Input
    domain: Domain
    shape: Shape  # as the caller gave it, for an error's index
    position: int
    floor: int  # the position of an array that it must exceed, or -1
    lacking: str = ""  # the input whose default sets the domain, and which an error then names

    def moved_along(self) -> "Bounds":
        """For a call that has one more array in front."""
        return self._replace(position=self.position + 1, floor=self.floor + (self.floor >= 0))


def bounds_of(
    entries: Iterable[Input], shapes: Mapping[str, Shape], dtype: Dtype, is_log: bool = False
) -> Iterator[Bounds]:
    """The bounds of those entries that are in `shapes`, whose order gives the positions."""
    positions = {name: position for position, name in enumerate(shapes)}
    for entry in entries:
        domain = entry.domain if dtype.kind == "f" else entry.integer_domain
        domain = (is_log and entry.log_domain) or domain
        if domain and entry.name in shapes:
            floor = positions.get(entry.exceeds or "", -1)
            yield Bounds(entry, domain, shapes[entry.name], positions[entry.name], floor)


def default_bounds(
    entries: Collection[Input], shapes: Mapping[str, Shape], given: Collection[str]
) -> Iterator[Bounds]:
    """A count above the one trial of the default shows that `trials` was forgotten."""
    samples = [e for e in entries if e.role is Role.SAMPLE and not e.domain and e.name in shapes]
    for entry, sample in itertools.product(entries, samples):
        if entry.default is not None and entry.name not in given:
            text = f"at most {entry.default}, unless {entry.name} is given"
            domain = Domain(text, high=entry.default, includes_low=True, includes_high=True)
            position = [*shapes].index(sample.name)
            yield Bounds(sample, domain, shapes[sample.name], position, -1, entry.name)


def refuse_out_of_bounds(
    bounds: Iterable[Bounds], arrays: Sequence[Array], kept: Sequence[Array] = ()
) -> None:
    """Raises for the first bad element, if there is one. The arrays are lined up, on the host."""
    for entry, domain, shape, position, floor, lacking in bounds:
        array = arrays[position]
        is_rounded = array.dtype in (np.float16, np.float32)
        note = f", once rounded to {array.dtype}" if is_rounded else ""
        if not _are_extremes_inside(array, domain, kept):
            is_bad = np.reshape(domain.excludes(array), shape)
            refuse_first(is_bad, entry.name, f"must be {domain.text}{note}", blamed=lacking)
        if floor >= 0 and array.size and arrays[floor].size:
            is_bad = np.reshape(array <= _highest_beside(array, arrays[floor]), shape)
            refuse_first(is_bad, entry.name, f"must be greater than {entry.exceeds}{note}")


def refuse_unclear_ends(arrays: Mapping[str, Array], shapes: Mapping[str, Shape]) -> None:
    """Of censored values. The arrays are lined up, and `shapes` are theirs as they were given."""

    def refuse(name: str, is_bad: Array, complaint: str) -> None:
        stretched = tuple(axis for axis, size in enumerate(arrays[name].shape) if size == 1)
        refuse_first(np.reshape(is_bad.any(stretched), shapes[name]), name, complaint)

    if (observed := arrays.get(OBSERVED.name)) is not None and np.isnan(observed).any():
        is_bad = np.isnan(observed) & ~np.isnan(arrays["sample"])
        refuse(OBSERVED.name, is_bad, "must be 1 or 0, and not missing, where there is a sample")
    if (upper := arrays.get(SAMPLE_UPPER.name)) is not None:
        is_bad = (upper < arrays["sample"]) & np.isfinite(upper) & np.isfinite(arrays["sample"])
        refuse(SAMPLE_UPPER.name, is_bad, "must be at least the sample")


def extremes(array: Array, kept: Sequence[Array]) -> tuple[float, float]:
    """NaN if any element is. A kept array is read only once: a card could be done far sooner."""
    whole = next((each for each in kept if _is_reshaped(array, each)), None)
    if whole is None:
        return float(array.min()), float(array.max())
    if id(whole) not in _kept_extremes:
        _kept_extremes[id(whole)] = extremes(whole, ())
        weakref.finalize(whole, _kept_extremes.pop, id(whole), None)
    return _kept_extremes[id(whole)]


def _is_reshaped(view: Array, array: Array) -> bool:
    return (view.size, view.dtype, view.ctypes.data) == (array.size, array.dtype, array.ctypes.data)


def _are_extremes_inside(array: Array, domain: Domain, kept: Sequence[Array]) -> bool:
    """A quick test with no temporary array."""
    if not array.size or domain.is_whole or (domain.excludes_zero and not array.all()):
        return False
    least, most = extremes(array, kept)
    return not (math.isnan(least) or domain.excludes(least) or domain.excludes(most))


def _highest_beside(upper: Array, lower: Array) -> Array:
    """`lower`, reduced to fit `upper`. Stretching both to a common shape could be vast."""
    stretched = tuple(axis for axis, size in enumerate(upper.shape) if size < lower.shape[axis])
    return np.fmax.reduce(lower, axis=stretched, keepdims=True) if stretched else lower
