"""Stacks of arrays with a first axis of fits, such as symmetric matrices [fits, P, P]."""

from typing import Any, TypeVar, cast

import numpy as np

from probserve.tensors import Array

T = TypeVar("T")

_LARGEST_SWEPT = 8
_LIFT = 4 * np.finfo(float).eps  # of the diagonal, so that rounding leaves no pivot at 0


def taken(stack: T, rows: Array) -> T:
    """Some fits' share of an array, or of a named tuple of them. One of length 1 serves all."""
    whole: Any = stack
    if isinstance(stack, tuple):
        whole = whole._make(taken(each, rows) for each in stack)
    elif stack is not None and len(whole) != 1:
        whole = whole.take(rows, 0)
    return cast(T, whole)


def inverted(matrices: Array) -> tuple[Array, Array]:
    """The inverses of positive definite matrices, and the logarithms of their determinants."""
    count, size = matrices.shape[:2]
    if size <= _LARGEST_SWEPT and count > 8 * size:
        return _swept(matrices)
    matrices = matrices * (1 + _LIFT * np.eye(size))
    sign, log_determinants = np.linalg.slogdet(matrices)
    matrices[sign == 0] = np.nan  # one singular matrix would make NumPy refuse them all
    return np.linalg.inv(matrices), log_determinants


def _swept(matrices: Array) -> tuple[Array, Array]:
    """Gauss-Jordan on all the matrices at once. A call of LAPACK costs more than a small one."""
    entries = np.moveaxis(matrices, 0, -1).copy()
    np.einsum("iib->ib", entries)[...] *= 1 + _LIFT
    log_determinants = np.zeros(len(matrices))
    for k in range(len(entries)):
        pivot, column = entries[k, k].copy(), entries[:, k].copy()
        log_determinants += np.log(np.abs(pivot))
        entries[:, k], entries[k, k] = 0, 1
        row = entries[k] / pivot
        entries -= column[:, None] * row
        entries[k] = row
    return np.moveaxis(entries, -1, 0), log_determinants


def times(matrices: Array, vectors: Array) -> Array:
    return np.asarray(np.einsum("...ij,...j->...i", matrices, vectors))


def dot(first: Array, second: Array) -> Array:
    """Of each row with the same row."""
    return np.asarray(np.einsum("...i,...i->...", first, second))
