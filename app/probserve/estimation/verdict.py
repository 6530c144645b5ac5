"""Whether a climb has ended on a maximum, and which unknowns the function determines there."""

from typing import NamedTuple

import numpy as np

from probserve.estimation.climbing import Summit
from probserve.estimation.differences import Gradients, along
from probserve.estimation.matrices import diagonals, dot, inverted, outer, times
from probserve.tensors import Array

_PROBE = 1e-3  # of a standard error
_NEAR = 1e-4  # a Newton step of so many standard errors leaves nothing to speak of
_USUAL_SIZE = 100  # stands in for weights that add up to 1 or less, whose errors are vast
_RIDGE = 30  # units: the least length of a direction along a ridge
_LONGEST_SLACK = 300  # units; any longer, and the error in its direction would count
_MOST_VARIANCE = 1e6  # along a direction, where 1 was expected
_LEVEL_SLOPE = 0.1  # over a standard error
_ROUNDING, _NO_RISE = 1e-13, 1e-8  # as shares of the value


class Verdict(NamedTuple):
    point: Array
    is_maximum: Array  # if only along a ridge or a plateau
    is_endless: Array  # along some direction it levels off, and never falls again
    spread: Array  # [problems, P, P]: the covariance is the sum of each row's outer product
    slack: Array  # likewise, with rows along which the function does not determine the point


def verdict(function: Gradients, summit: Summit, rows: Array, sizes: Array) -> Verdict:
    """`sizes` times the function is a log-likelihood.

    A direction counts as determined only if steps along it show the parabola that was expected.
    """
    point, count = summit.point, summit.point.shape[1]
    own_sizes, sizes = sizes, np.where(sizes <= 1, _USUAL_SIZE, sizes)
    shortfall = np.sqrt(own_sizes / sizes)[:, None, None]
    value, gradient = function(point, rows)
    # Turned so that the long directions, which are the doubtful ones, do not mix with the others.
    in_units = np.nan_to_num(summit.directions / summit.units[:, None]).clip(-1e100, 1e100)
    turn, lengths, _ = np.linalg.svd(in_units)
    errors = turn.mT @ summit.directions / np.sqrt(sizes)[:, None, None]
    size = (sizes * (np.abs(value) + 1))[:, None]
    noise = _ROUNDING * size + (summit.grain * np.sqrt(sizes))[:, None]
    probe = np.maximum(_PROBE, np.sqrt(100 * noise))

    def change(sign: int) -> tuple[Array, Array]:
        values, gradients = along(function, point, rows, sign * probe[..., None] * errors)
        turned = (gradients - gradient[:, None]) @ errors.mT * (sizes[:, None] / probe)[..., None]
        return (value[:, None] - values) * sizes[:, None], -sign * turned

    (drop, ahead), (other_drop, behind) = change(1), change(-1)
    information = (ahead + behind) / 2
    own = diagonals(information)
    is_sound = np.abs(diagonals(ahead - behind)) < np.abs(own) / 10
    is_sound &= np.abs((drop + other_drop) / probe**2 - own) < np.abs(own) / 10
    is_sound &= (np.abs(own) > 0.25) & (np.abs(own) < 4)

    information = np.where(outer(is_sound, is_sound), information, np.eye(count))
    covariance, _, is_concave = inverted((information + information.mT) / 2)
    is_concave &= diagonals(covariance).max(1) < _MOST_VARIANCE
    slopes = times(errors, gradient) * sizes[:, None]
    slope = np.where(is_sound, slopes, 0)
    step = times(covariance, slope)
    least, most = np.minimum(drop, other_drop), np.maximum(drop, other_drop)
    no_drop = probe**2 / 100
    is_level = (least > -_NO_RISE * size) & ((least < no_drop) | (lengths > _RIDGE))
    is_level &= np.abs(slopes) < _LEVEL_SLOPE  # or it has met the edge of the support
    is_maximum = is_concave & (dot(slope, step) < _NEAR**2 + noise[:, 0])
    is_maximum &= (is_sound | is_level).all(1) & np.isfinite(summit.value)
    is_endless = (~is_sound & (least < no_drop) & (most > no_drop + 10 * np.abs(least))).any(1)

    covariance[~is_maximum] = np.eye(count)
    spread = np.linalg.cholesky(covariance).mT @ (errors * is_sound[..., None])
    polished = point + np.where(is_maximum[:, None], times(errors.mT, step), 0)
    slack = errors * (~is_sound * np.fmin(_LONGEST_SLACK / lengths, 1))[..., None]
    return Verdict(polished, is_maximum, is_endless, spread / shortfall, slack / shortfall)
