"""True values from mpmath, gradients by differences, and the error that each is allowed."""

from dataclasses import dataclass

import mpmath as mp
import numpy as np

ALLOWED = 64  # in units of eps times the scale


@dataclass(frozen=True)
class Truth:
    """A function's value and then each partial, with |f| + sum |v df/dv| for each."""

    values: list
    scales: list


def differentiate(function, point):
    """`function` takes the numbers in `point`, and has a slope just above each."""
    exponents = sum(abs(np.log10(abs(v))) for v in map(float, point) if v)
    # mpmath caches its constants for each precision, so keep to a few.
    with mp.workdps(100 * int(2 + 2 * exponents / 100)):
        origin = [mp.mpf(float(v)) for v in point]
        steps = [(abs(v) or mp.mpf(10) ** -int(exponents)) * mp.mpf(10) ** -28 for v in origin]
        axes = range(len(origin))

        def at(*moves):
            return function(*(origin[i] + moves.count(i) * steps[i] for i in axes))

        value, moved = at(), [at(i) for i in axes]
        slopes = [(moved[i] - value) / steps[i] for i in axes]
        bends = {
            (i, j): (at(i, j) - moved[i] - moved[j] + value) / (steps[i] * steps[j])
            for i in axes
            for j in axes[: i + 1]
        }
        scales = [abs(value) + sum(abs(origin[i] * slopes[i]) for i in axes)]
        for i in axes:
            bent = (abs(origin[j] * bends[max(i, j), min(i, j)]) for j in axes)
            scales.append(abs(slopes[i]) + sum(bent))
        return Truth([value, *slopes], scales)


def exponentiated(truth):
    """From a log density's truth to the density's."""
    with mp.workdps(400):
        density = mp.exp(truth.values[0]) if truth.values[0] > -1e5 else mp.mpf(0)
        slopes = zip(truth.values[1:], truth.scales[1:], strict=True)
        scales = [density * (scale + abs(slope) * truth.scales[0]) for slope, scale in slopes]
        values = [density * slope for slope in truth.values[1:]]
        return Truth([density, *values], [density * truth.scales[0], *scales])


def errors(got, truth, dtype):
    """Of each output, in units of eps times its scale. Overflow is right if the truth overflows."""
    info = np.finfo(dtype)
    found = []
    for value, true, scale in zip(map(float, got), truth.values, truth.scales, strict=True):
        unit = float(info.eps) * scale + float(info.tiny)
        if np.isinf(value):
            error = max(0, float(info.max) - np.sign(value) * true)
        else:
            error = np.inf if np.isnan(value) else abs(value - true)
        found.append(float(error / unit))
    return found
