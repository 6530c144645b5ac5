"""Inputs are paired by position, so pandas labels that would pair them otherwise are refused."""

import sys
from collections.abc import Mapping
from itertools import combinations
from typing import Any, Literal

import numpy as np

from probserve.engine.foreign_arrays import PandasLabels
from probserve.engine.operation import Operation
from probserve.errors import InvalidInput
from probserve.fields import Role
from probserve.tensors import NUMPY_MAX_RANK

# What an input's axis runs along: an axis of the result, by its position, or something named.
_Along = int | Literal["observations", "components", "groups", "coefficients", "predictions"]

_FIXED_AXES: dict[Role, tuple[_Along, ...]] = {
    Role.INDEX: ("observations",),
    Role.DESIGN: ("observations", "coefficients"),
    Role.DATA: ("observations", "coefficients"),
    Role.NEW_DESIGN: ("predictions", "coefficients"),
    Role.PER_COEFFICIENT: ("coefficients",),
}
_ATTRIBUTES = ("index", "columns")


def refuse_misaligned(
    operation: Operation, labels: Mapping[str, PandasLabels], has_groups: bool
) -> None:
    """`labels` has an entry for each input that has any."""
    _refuse_parameters_by_column(operation, labels)
    paired: dict[_Along, list[tuple[str, int]]] = {}
    for name in filter(labels.__contains__, operation.tensors):
        own, is_list = len(labels[name].members[0]), labels[name].is_list
        axes = _axes_of(operation, name, is_list + own, has_groups)[is_list:]
        for position, axis in enumerate(axes[:own]):
            paired.setdefault(axis, []).append((name, position))
    for along_one_axis in paired.values():
        for first, second in combinations(along_one_axis, 2):
            _refuse_reordered(labels, *first, *second)


def _axes_of(operation: Operation, name: str, rank: int, has_groups: bool) -> tuple[_Along, ...]:
    """From roles alone, since the shapes behind a ref or a framework's tensor are not at hand."""
    role = operation.tensors[name].role
    if role in _FIXED_AXES:
        return _FIXED_AXES[role]
    is_vector = operation.has_components and name in operation.input_names
    components: list[_Along] = ["components"] if is_vector else []
    rank -= len(components)
    is_sum = operation.is_sum
    is_per_set = role is Role.PARAMETER or (is_sum and role is Role.COTANGENT)
    last: list[_Along] = []
    if rank and has_groups and is_per_set:
        last = ["groups"]
    elif rank and (has_groups or is_sum) and not is_per_set:
        last = ["observations"]
    # The family pads a shape with 1s, which shows where it puts the other axes.
    padded = operation.family.padded((0,) * (rank - len(last)), NUMPY_MAX_RANK)
    return (*(axis for axis, size in enumerate(padded) if size == 0), *last, *components)


def _refuse_reordered(
    labels: Mapping[str, PandasLabels], first: str, first_axis: int, second: str, second_axis: int
) -> None:
    ours, theirs = labels[first].members, labels[second].members
    for i in range(max(len(ours), len(theirs))):  # a single member serves all of the other's
        j, k = i % len(ours), i % len(theirs)
        one, other = ours[j][first_axis], theirs[k][second_axis]
        codes = None if one.equals(other) else _codes_if_alike(one, other)
        if codes is not None and not np.array_equal(*codes):
            wanted = f"{first}{f'[{j}]' * labels[first].is_list}.{_ATTRIBUTES[first_axis]}"
            culprit, axis = second + f"[{k}]" * labels[second].is_list, _ATTRIBUTES[second_axis]
            raise InvalidInput(
                f"{culprit}.{axis} holds the labels of {wanted} in another order, but inputs are "
                f"paired by position. Align them with {culprit}.reindex({axis}={wanted}), or with "
                "sort_index on both if labels repeat. To pair them as they stand, pass "
                f"{culprit}.to_numpy().",
                field=second,
            )


def _refuse_parameters_by_column(operation: Operation, labels: Mapping[str, PandasLabels]) -> None:
    """pandas lines a Series up with a frame's columns, where we would take its rows."""
    sample = operation.sample
    frame = labels.get(sample)
    if operation.has_components or not frame or frame.is_list or len(frame.members[0]) != 2:
        return
    rows, columns = frame.members[0]
    for name in filter(labels.__contains__, operation.named(Role.PARAMETER)):
        index, *others = labels[name].members[0]
        if others or labels[name].is_list or len(index) < 2:
            continue
        if _hold_the_same(index, columns) and not _hold_the_same(index, rows):
            raise InvalidInput(
                f"{name} has a value for each column of {sample}, but parameters line up "
                f"with its rows. Transpose the frame: pass {sample}.T.",
                field=name,
            )


def _hold_the_same(one: Any, other: Any) -> bool:
    return one.equals(other) or _codes_if_alike(one, other) is not None


def _codes_if_alike(one: Any, other: Any) -> Any:
    """A row of numbers for each index's labels, or None unless both hold each label as often."""
    pandas = sys.modules["pandas"]
    if len(one) != len(other) or not len(one):
        return None
    if one.nlevels != other.nlevels:
        one, other = one.to_flat_index(), other.to_flat_index()
    codes = np.zeros(2 * len(one), np.int64)
    for level in range(one.nlevels):
        ours, theirs = one.get_level_values(level), other.get_level_values(level)
        try:
            if ours.dtype != theirs.dtype:
                # Objects are slow to make, and one label mostly shows that the indexes differ.
                if not (ours[:1].hasnans or ours[0] in theirs):
                    return None
                ours, theirs = ours.astype(object), theirs.astype(object)
            own, distinct = ours.append(theirs).factorize()  # -1 for any kind of null
        except TypeError:  # a label cannot be hashed
            return None
        codes = pandas.factorize(codes * (len(distinct) + 1) + own)[0] if level else own + 1
    rows = codes.reshape(2, -1)
    return rows if np.array_equal(np.bincount(rows[0]), np.bincount(rows[1])) else None
