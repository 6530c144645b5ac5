"""SciPy's special functions, and differences of them that would cancel if taken as written."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval

from probserve.tensors import Array

_PIECE = 1 << 14
_SERIES_FROM = 20
_BERNOULLI = np.array([1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730])  # B2, B4, ...


class _LazySpecial:
    """`scipy.special`, imported on first use: it is slow to load, and the kernels never need it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module("scipy.special"), name)


sc = _LazySpecial()


def in_pieces(function: Callable[[Array], Array], table: Array, check: Callable[[], None]) -> Array:
    """A slow elementwise function of a table that may be vast, which `check` can cancel."""
    flat, results = table.ravel(), np.empty(table.size)
    for start in range(0, table.size, _PIECE):
        check()
        results[start : start + _PIECE] = function(flat[start : start + _PIECE])
    return results.reshape(table.shape)


def is_count(x: Array) -> Any:
    return (x >= 0) & (x == np.floor(x))


def over(coefficient: Array, divisor: Array) -> Array:
    """The quotient, where 0/0 is 0 and a divisor of -0 counts as 0."""
    # Only the divisor is replaced, so that a zero coefficient keeps its derivative.
    return coefficient / np.where((coefficient == 0) & (divisor == 0), 5e-324, divisor + 0.0)


def log_choose(x: Array, k: Array) -> Array:
    """ln C(x + k - 1, x)"""
    return np.where(x == 0, 0, -sc.betaln(k, x) - np.log(np.abs(x)))


def digamma_gap(z: Array) -> Any:
    """ln z - digamma(z)"""
    series = (0.5 + polyval(z**-2, _BERNOULLI / np.arange(2, 14, 2)) / z) / z
    return np.where(z < _SERIES_FROM, np.log(z) - sc.digamma(z), series)


def trigamma_gap(z: Array) -> Array:
    """z trigamma(z) - 1"""
    series = (0.5 + polyval(z**-2, _BERNOULLI) / z) / z
    return np.asarray(np.where(z < _SERIES_FROM, z * sc.zeta(2, z + 1) + 1 / z - 1, series))


def inverse_digamma(y: Array) -> Array:
    """Newton's method, from the asymptote at whichever end is nearer."""
    z: Array = np.where(y < -2.22, -1 / (y + np.euler_gamma), np.exp(y) + 0.5)
    for _ in range(5):
        z = z - z * (sc.digamma(z) - y) / (trigamma_gap(z) + 1)
    return z


def log1p_over(z: Any, c: Any, growth: Any) -> tuple[Any, Any]:
    """ln(growth) / c and its derivative in c, where growth is 1 + c z. At c = 0 it is z."""
    u, series = c * z, 0.0
    for power in range(12, 0, -1):
        series = -(series * u + power / (power + 1))
    is_near, far = np.abs(u) < 0.03, np.where(u > -0.5, np.log1p(u), np.log(growth)) / c
    value = np.where(is_near, z / growth - u * z * series, far)
    return value, np.where(is_near, z * z * series, (z / growth - far) / c)


def expm1_over(y: Any, c: Any) -> Any:
    """(e^(c y) - 1) / c, which is the inverse of `log1p_over`."""
    return np.where((c == 0) | (np.abs(c * y) < 1e-17), y, np.expm1(c * y) / c)


def log_hazard(tail: Array, log_tail: Array, is_own: Array) -> Any:
    """The t at which exp(-e^t) is this tail, if it `is_own`, or else is the other."""
    other = np.where(log_tail < -40, log_tail, np.log(-np.log1p(-tail)))
    return np.where(is_own, np.log(-log_tail), other)
