"""Tails, their gradients and quantiles, against mpmath."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probserve
from tests.support.distributions import everyday, input_names
from tests.support.tails import COUNTS, NAMES, points, truth

EPS, TINY = 2.0**-52, 2.0**-1022
each_distribution = pytest.mark.parametrize("name", NAMES)


def assert_within(got, want, allowed, columns):
    is_bad = ~(np.abs(got - want) <= allowed)
    assert not is_bad.any(), (columns.T[is_bad][0].tolist(), got[is_bad][0], want[is_bad][0])


@each_distribution
@pytest.mark.parametrize("function", ["cdf", "sf"])
@pytest.mark.parametrize("is_log", [False, True])
def test_values_and_gradients(kernels, name, function, is_log):
    columns = points(name)
    inputs = dict(zip(input_names(name), columns, strict=True))
    logs, plain, partials, moved = truth(name, columns, function == "sf")
    _, _, of_other, moved_other = truth(name, columns, function != "sf")
    want, scale = (logs, np.abs(logs) + moved) if is_log else (plain, plain * (1 + moved))
    alone = getattr(probserve, function)(name, **inputs, is_log=is_log).probability
    assert_within(alone, want, 64 * (EPS * scale + TINY), columns)

    result = getattr(probserve, f"{function}_grad")(name, **inputs, is_log=is_log)
    assert_array_equal(result.probability, alone)
    # Rounding the inputs moves a gradient as much as it does the smaller tail, which may underflow.
    relative = 1e-9 + 64 * EPS * np.maximum(moved, moved_other)
    for got, partial, other in zip(result.gradients.values(), partials, of_other, strict=True):
        exact = partial if is_log else partial * plain
        floor = TINY * (1 + np.abs(partial) + np.abs(other))
        assert_within(got, exact, relative * np.abs(exact) + floor, columns)


@pytest.mark.parametrize("name", [name for name in NAMES if name not in COUNTS])
@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("is_log", [False, True])
def test_continuous_quantiles(kernels, name, upper, is_log):
    columns = points(name)
    logs, plain, *_ = truth(name, columns, upper)
    columns = columns[:, -logs > 1e-290 if is_log else (plain > 1e-290) & (plain < 1 - 1e-9)]
    logs, plain, partials, moved = truth(name, columns, upper)
    parameters = dict(zip(input_names(name)[1:], columns[1:], strict=True))
    given = logs if is_log else plain
    got = probserve.quantile(name, given, **parameters, upper=upper, is_log=is_log).quantile
    with np.errstate(divide="ignore"):
        scale = (moved + (np.abs(logs) if is_log else 1)) / np.abs(partials[0])
    assert_within(got, columns[0], 64 * (EPS * scale + TINY), columns)


@pytest.mark.parametrize("name", COUNTS)
@pytest.mark.parametrize("upper", [False, True])
def test_count_quantiles_come_back_over_the_whole_range(kernels, name, upper):
    x, *columns = points(name)
    parameters = dict(zip(input_names(name)[1:], columns, strict=True))
    tail = probserve.sf if upper else probserve.cdf
    at, before = (tail(name, n, **parameters, is_log=True).probability for n in (x, x - 1))
    got = probserve.quantile(name, at, **parameters, upper=upper, is_log=True).quantile
    is_distinct = (np.abs(at - before) > 1e-12 * np.abs(at)) & (at < 0)
    assert is_distinct.sum() > 30
    assert_array_equal(got[is_distinct], x[is_distinct])


@each_distribution
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("shapes", [[(5, 131), (5,), ()], [(37, 3), (37,), (37, 3)]], ids=str)
def test_narrow_dtypes_round_float64s_result_once(kernels, name, dtype, shapes):
    inputs = everyday(name, shapes, np.random.default_rng(0))
    narrow = {key: value.astype(dtype) for key, value in inputs.items()}
    got, want = (probserve.sf_grad(name, **narrow, dtype=d) for d in (dtype, "float64"))
    assert_array_equal(got.probability, want.probability.astype(dtype), strict=True)
    for key, gradient in got.gradients.items():
        assert_allclose(
            gradient, want.gradients[key].astype(dtype), np.finfo(dtype).eps, strict=True
        )
    del narrow["sample"]
    if name not in COUNTS:
        got, want = (
            probserve.quantile(name, got.probability, **narrow, dtype=d) for d in (dtype, "float64")
        )
        assert_array_equal(got.quantile, want.quantile.astype(dtype), strict=True)


@each_distribution
@pytest.mark.parametrize("function", [probserve.cdf_grad, probserve.sf_grad])
@pytest.mark.parametrize("is_log", [False, True])
def test_every_backend_has_textbook_accuracy(backend, name, function, is_log):
    columns = points(name)[:, :20]  # the everyday ones
    logs, plain, partials, _ = truth(name, columns, function is probserve.sf_grad)
    result = function(name, **dict(zip(input_names(name), columns, strict=True)), is_log=is_log)
    is_faint = logs < -600
    want = logs if is_log else plain
    assert_within(
        result.probability, want, np.where(is_faint, 1e-5, 1e-10) * abs(want) + TINY, columns
    )
    for got, exact in zip(
        result.gradients.values(), partials * (1 if is_log else plain), strict=True
    ):
        assert_within(got, exact, np.where(is_faint, 1e-2, 1e-6) * np.abs(exact) + 1e-280, columns)
