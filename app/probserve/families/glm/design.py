"""A design in coordinates where its columns are orthonormal, so that no scale matters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from probserve.distributions.common.observations import once
from probserve.estimation.matrices import diagonals, times
from probserve.tensors import Array

_BLOCK_PRODUCTS = 5 << 16  # such a block stays in the cache, and BLAS does it on one thread
_SHORTEST_BLOCK = 256
_WELL_CONDITIONED = 1e-6  # the least eigenvalue that one pass resolves to enough digits
_FLOOR = 1e-12
_DEPENDENT = 1e-10  # after the floor, so a singular value of 1e-11
_ROUNDING = 1e-14  # of a singular value
_LEAKAGE = 10  # how much of a null direction's singular value may show in the other columns
_SAFE_SQUARES = (1e-200, 1e200)


class NullSpace(NamedTuple):
    """The directions in which the coefficients can move unseen. Each array has an axis of fits."""

    directions: Array  # [P, K], of the coefficients times `scales`. The largest entry is 1, or 0.
    scales: Array  # [P]
    # Rounding mixes the other coordinates into them, and most those that are least determined.
    others: Array  # [P, P]: their basis, in which the best determined one's largest entry is 1
    noise: Array  # [1, 1]

    def moves_coefficients(self) -> Array:
        return self._is_real(self.directions, self.others, 1)

    def moves(self, rows: Array) -> Array:
        """For each row of [M, P], whether they change its product with the coefficients."""
        rows = rows / self.scales[:, None]
        sizes = np.abs(rows).sum(2, keepdims=True)
        return self._is_real(rows @ self.directions, rows @ self.others, sizes)

    def _is_real(self, changes: Array, others: Array, size: Array | int) -> Array:
        condition = np.abs(others).max(2, keepdims=True, initial=0)
        return np.asarray((np.abs(changes) > self.noise * (size + condition)).any(2))

    def redundant_columns(self) -> Array:
        """As many as there are directions, such that the others are independent."""
        left, fits = self.directions.copy(), np.arange(len(self.directions))
        is_redundant, is_real = np.zeros(left.shape[:2], bool), np.asarray(left.any(1))
        for k in range(left.shape[2]):  # Gaussian elimination
            pivots = np.abs(left[..., k]).argmax(1)
            is_redundant[fits, pivots] |= is_real[:, k]
            row = (
                left[fits, pivots, k:] / np.where(is_real[:, k], left[fits, pivots, k], 1)[:, None]
            )
            left[..., k:] -= left[..., k, None] * row[:, None]
        return is_redundant


@dataclass(frozen=True)
class Design:
    """Each array has a first axis of fits, or of 1 if they share it."""

    check_limits: Callable[[], None]
    columns: Array  # [P, observations]
    ridge: Array  # [P]: each coordinate's own. A null one has a ridge that keeps it at 0.
    is_null: Array  # [P]: it changes neither the predictors nor the penalty, and its column is 0
    basis: Array  # [P, P]: from coordinates, to coefficients times `scales`
    scales: Array  # [P]
    residual: Array  # [1]: the largest singular value that counts as 0

    @classmethod
    def of(
        cls,
        matrix: Array,
        is_used: Array,
        ridge: Array,
        check_limits: Callable[[], None],
        *,
        has_one_unit: bool = False,
    ) -> "Design":
        """From [observations, P], whose unused rows count as 0, and a ridge [P]."""
        if len(is_used) > len(matrix) or not is_used.all():
            matrix = np.where(is_used[..., None], matrix, 0)
        gram, units = matrix.mT @ matrix, np.ones((1, matrix.shape[2]))
        squares = diagonals(gram) + ridge
        if not ((squares > _SAFE_SQUARES[0]) & (squares < _SAFE_SQUARES[1])).all():
            units = np.ldexp(1.0, np.frexp(np.maximum(largest_entries(matrix), ridge**0.5))[1] - 1)
            matrix = matrix / units[:, None]
            gram = matrix.mT @ matrix
        norms = np.sqrt(diagonals(gram) + ridge / units / units)
        if has_one_unit:  # so a column that is far shorter than the others is null
            norms = (norms * units).max(1, keepdims=True, initial=0) / units
        norms[norms == 0] = 1
        roots = np.sqrt(ridge) / units / norms

        def columns_in(basis: Array) -> Array:
            check_limits()
            return np.asarray((basis / norms[..., None]).mT @ matrix.mT)

        identity = np.eye(matrix.shape[2])
        gram = gram / norms[:, None] / norms[..., None] + identity * roots[:, None] ** 2
        check_limits()
        values, basis = _whitening(gram, _FLOOR)
        if (values < _WELL_CONDITIONED).any():  # squaring lost digits, so measure what is left
            rough = np.concatenate([columns_in(basis), basis.mT * roots[:, None]], -1)
            values, correction = _whitening(rough @ rough.mT, _DEPENDENT)
            basis = basis @ correction
        is_null = values < _DEPENDENT
        residual = np.sqrt(_FLOOR * (values * is_null).max(1, keepdims=True, initial=0))
        penalty = is_null * 1.0
        if ridge.any():  # turn the axes until the penalty is diagonal; no other root is above 1
            stacked = np.concatenate([basis * roots[..., None], 2 * identity * is_null[:, None]], 1)
            check_limits()
            _, singular, turn = np.linalg.svd(stacked, full_matrices=False)
            basis, penalty, is_null = basis @ turn.mT, singular**2, singular > 1.5
        columns = columns_in(basis * ~is_null[:, None])
        return cls(check_limits, columns, penalty, is_null, basis, norms * units, residual)

    def reweighted(self, weights: Array) -> tuple["Design", Array]:
        """A design for each row of weights, orthonormal under them, and its basis in this one."""
        weighted = (self.columns * np.sqrt(weights)[:, None]).mT
        inner = Design.of(
            weighted, np.ones((1, 1), bool), self.ridge, self.check_limits, has_one_unit=True
        )
        change = inner.basis / inner.scales[..., None]
        design = Design(
            self.check_limits,
            (change * ~inner.is_null[:, None]).mT @ self.columns,
            inner.ridge,
            inner.is_null,
            self.basis * ~self.is_null[:, None] @ change,
            np.broadcast_to(self.scales, inner.scales.shape),
            inner.residual,
        )
        return design, change

    @once
    def largest(self) -> Array:
        """For each coordinate, the most that a change of 1 moves a predictor."""
        return largest_entries(self.columns.mT)

    def null_space(self) -> NullSpace:
        tops, is_null = np.abs(self.basis).max(1, keepdims=True, initial=0), self.is_null[:, None]
        least = np.where(is_null | (tops == 0), np.inf, tops).min(2, keepdims=True, initial=np.inf)
        directions = np.where(is_null & (tops > 0), self.basis / tops, 0)[..., self.is_null.any(0)]
        noise = _ROUNDING + _LEAKAGE * self.residual[..., None]
        return NullSpace(directions, self.scales, self.basis * ~is_null / least, noise)

    def rows(self, chosen: Array) -> "Design":
        if len(self.columns) == 1:
            return self
        arrays = self.columns, self.ridge, self.is_null, self.basis, self.scales, self.residual
        return Design(self.check_limits, *(each.take(chosen, 0) for each in arrays))

    def coefficients(self, coordinates: Array) -> Array:
        return np.asarray(times(self.basis, coordinates) / self.scales)

    def predict(self, coordinates: Array) -> Array:
        if len(self.columns) == 1:
            return np.asarray(coordinates @ self.columns[0])
        return np.asarray((coordinates[:, None] @ self.columns)[:, 0])

    def project(self, table: Array) -> Array:
        """For each column, the sum of its products with a row of the table."""
        if len(self.columns) == 1:
            return np.asarray(table @ self.columns[0].T)
        return np.asarray((self.columns @ table[..., None])[..., 0])

    @np.errstate()  # which restores the size of NumPy's buffer
    def gram(self, weights: Array) -> Array:
        """The weighted sums of the products of each two columns."""
        (count, length), size = weights.shape, self.columns.shape[1]
        shares_products = len(self.columns) == 1 and count > size
        products_a_row = size * size * (1 if shares_products else count)
        step = max(_BLOCK_PRODUCTS // max(products_a_row, 1), _SHORTEST_BLOCK)
        np.setbufsize(_SHORTEST_BLOCK)  # or each block is copied through it
        # With the fits last in memory, NumPy's loops over many small matrices are long ones.
        total = np.zeros((count, size, size), order="F" if shares_products else "C")
        has_roots = weights.min(initial=0) >= 0
        for start in range(0, length, step):
            self.check_limits()
            part, chosen = self.columns[..., start : start + step], weights[:, start : start + step]
            if shares_products:
                products = (part[0] * part[0, :, None]).reshape(size * size, chosen.shape[1])
                total += (products @ chosen.T).reshape(total.T.shape).T
            elif has_roots:  # BLAS does half the work for a matrix times its own transpose
                part = part * np.sqrt(chosen)[:, None]
                total += part @ part.mT
            else:
                total += (part * chosen[:, None]) @ part.mT
        return total

    def information(self, weights: Array) -> Array:
        total = self.gram(weights)
        if self.ridge.any():
            diagonals(total)[...] += self.ridge
        return total


def largest_entries(matrix: Array) -> Array:
    """In each column, by size."""
    return np.asarray(np.maximum(matrix.max(1), -matrix.min(1)))


def _whitening(gram: Array, floor: float) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(gram)
    return values, vectors / np.sqrt(np.maximum(values, floor))[:, None]
