"""Stacks of arrays with a first axis of problems, such as symmetric matrices [problems, P, P]."""

from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from probserve.tensors import Array

T = TypeVar("T")

_LARGEST_SWEPT = 8
_LIFT = 4 * np.finfo(float).eps  # of the diagonal, so that rounding leaves no pivot at 0


def taken(stack: T, rows: Array) -> T:
    """Some problems' share of an array, or of a named tuple of them. One of length 1 serves all."""
    whole: Any = stack
    if isinstance(stack, tuple):
        whole = whole._make(taken(each, rows) for each in stack)
    elif stack is not None and len(whole) != 1:
        whole = whole.take(rows, 0)
    return cast(T, whole)


class Inverse(NamedTuple):
    matrices: Array
    log_determinants: Array  # of the matrices that were inverted
    is_definite: Array


def inverted(matrices: Array) -> Inverse:
    """A matrix that is not positive definite is first made so, by its eigenvalues' sizes."""
    count, size = matrices.shape[:2]
    invert = _swept if size <= _LARGEST_SWEPT and count > 8 * size else _by_lapack
    inverses, log_determinants = invert(matrices)
    is_definite = np.isfinite(log_determinants)
    if len(rows := np.flatnonzero(~is_definite)):
        inverses[rows] = np.nan
        roots = np.sqrt(np.abs(diagonals(matrices[rows])))  # so that units do not matter
        roots[roots == 0] = 1
        scaled = matrices[rows] / outer(roots, roots)
        is_finite = np.isfinite(scaled).all((1, 2))
        rows, roots = rows[is_finite], roots[is_finite]
        values, vectors = np.linalg.eigh(scaled[is_finite])
        values = np.maximum(np.abs(values), _LIFT)
        inverses[rows] = vectors / values[:, None] @ vectors.mT / outer(roots, roots)
        log_determinants[rows] = (np.log(values) + 2 * np.log(roots)).sum(1)
    return Inverse(inverses, log_determinants, is_definite)


def _by_lapack(matrices: Array) -> tuple[Array, Array]:
    lifted = matrices * (1 + _LIFT * np.eye(matrices.shape[1]))
    try:
        roots = diagonals(np.linalg.cholesky(lifted))
        return np.linalg.inv(lifted), 2 * np.log(roots).sum(1)
    except np.linalg.LinAlgError:  # NumPy refuses them all for one
        if len(matrices) == 1:
            return lifted, np.full(1, np.nan)
    first, second = map(_by_lapack, np.array_split(matrices, 2))
    return np.concatenate([first[0], second[0]]), np.concatenate([first[1], second[1]])


def _swept(matrices: Array) -> tuple[Array, Array]:
    """Gauss-Jordan on all the matrices at once. A call of LAPACK costs more than a small one."""
    entries = matrices.T.copy()
    np.einsum("iib->ib", entries)[...] *= 1 + _LIFT
    log_determinants = np.zeros(len(matrices))
    for k in range(len(entries)):
        pivot, column = entries[k, k].copy(), entries[:, k].copy()
        log_determinants += np.log(pivot)
        entries[:, k], entries[k, k] = 0, 1
        row = entries[k] / pivot
        entries -= column[:, None] * row
        entries[k] = row
    return entries.T, log_determinants


def times(matrices: Array, vectors: Array) -> Array:
    return np.asarray(np.einsum("...ij,...j->...i", matrices, vectors))


def dot(first: Array, second: Array) -> Array:
    """Of each row with the same row."""
    return np.asarray(np.einsum("...i,...i->...", first, second))


def outer(first: Array, second: Array) -> Array:
    return np.asarray(first[..., None] * second[:, None])


def diagonals(matrices: Array) -> Array:
    """A view that can be written to."""
    return np.asarray(np.einsum("bii->bi", matrices))
