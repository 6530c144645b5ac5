"""Measuring a distribution's error at given points."""

import functools
from dataclasses import replace

import numpy as np

import probserve
from probserve.distributions import DISTRIBUTIONS
from tests.support import exact
from tests.support.distributions import ENTRIES, Ranges, input_names

# The decimal exponents of scales, and of counts and shapes.
EVERYDAY = {"float64": (1, 2), "float32": (1, 2)}
PROMISED = {"float64": (30, 17), "float32": (6, 8)}


def drawn_points(name, dtype, exponents, count, seed=0):
    ranges = Ranges(np.random.default_rng(seed), *exponents)
    points = [ENTRIES[name].draw(ranges) for _ in range(count)]
    return [np.array(column, dtype) for column in zip(*points, strict=True)]


@functools.cache
def truths(name, point):
    entry = ENTRIES[name]
    function = entry.log_density
    if DISTRIBUTIONS[name].has_components:
        half = len(point) // 2

        def function(*flat):
            return entry.log_density(flat[:half], flat[half:])

    truth = exact.differentiate(function, point)
    values, scales = list(truth.values), list(truth.scales)
    scales[0] += max(0, 1 - abs(values[0]))
    if entry.is_discrete:
        values[1] = scales[1] = 0
    truth = replace(truth, values=values, scales=scales)
    return {True: truth, False: exact.exponentiated(truth)}


def errors(name, columns, *, is_log, **options):
    """For each point, the error of the value and then of each partial."""
    inputs = dict(zip(input_names(name), columns, strict=True))
    result = probserve.pdf_grad(name, **inputs, is_log=is_log, **options)
    forward = probserve.pdf(name, **inputs, is_log=is_log, **options)
    got = np.column_stack([result.density, *result.gradients.values()])
    found = []
    for row, alone, point in zip(got, forward.density, np.column_stack(columns), strict=True):
        truth = truths(name, tuple(point.tolist()))[is_log]
        found.append(exact.errors(row, truth, result.dtype))
        found[-1][0] = max(found[-1][0], exact.errors([alone, *row[1:]], truth, result.dtype)[0])
    return np.array(found)


def assert_accurate(name, columns, allowed=exact.ALLOWED, **options):
    for is_log in (True, False):
        found = errors(name, columns, is_log=is_log, **options)
        row, output = np.unravel_index(found.argmax(), found.shape)
        point = [column[row].tolist() for column in columns]
        assert found.max() <= allowed, f"output {output} at {point}, {is_log=}"
