"""Differences of special functions that would cancel if taken as written."""

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.special import digamma, zeta

from probserve.tensors import Array

_SERIES_FROM = 20
_BERNOULLI = np.array([1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730])  # B2, B4, ...


def digamma_gap(z: Array) -> Array:
    """ln z - digamma(z)"""
    series = (0.5 + polyval(z**-2, _BERNOULLI / np.arange(2, 14, 2)) / z) / z
    return np.where(z < _SERIES_FROM, np.log(z) - digamma(z), series)


def trigamma_gap(z: Array) -> Array:
    """z trigamma(z) - 1"""
    series = (0.5 + polyval(z**-2, _BERNOULLI) / z) / z
    return np.where(z < _SERIES_FROM, z * zeta(2, z + 1) + 1 / z - 1, series)


def inverse_digamma(y: Array) -> Array:
    """Newton's method, from the asymptote at whichever end is nearer."""
    z = np.where(y < -2.22, -1 / (y + np.euler_gamma), np.exp(y) + 0.5)
    for _ in range(5):
        z = z - z * (digamma(z) - y) / (trigamma_gap(z) + 1)
    return z


def log_shortfall(x: Array, centre: Array) -> Array:
    """r - 1 - ln r, with r = x / centre"""
    u = (x - centre) / centre
    direct = u - np.where(u > -0.5, np.log1p(u), np.log(x) - np.log(centre))
    is_near = np.abs(u) < 1e-3
    direct[is_near] = polyval(u[is_near], (0, 0, 1 / 2, -1 / 3, 1 / 4, -1 / 5, 1 / 6))
    return np.asarray(direct)
