"""Count quantiles at and beside exact ties, against rational arithmetic."""

import functools
import itertools
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import probserve
from tests.support.distributions import input_names
from tests.support.tails import COUNTS, exact_logs, points

ROW = 256  # long enough for a table
SUCCESSES = [1, 2, 3, 4, 5, 8, 13, 21, 32]
CHANCES = [Fraction(n, 16) for n in (1, 2, 4, 6, 8, 10, 12, 14, 15)]
each_side = pytest.mark.parametrize("upper", [False, True])
each_scale = pytest.mark.parametrize("is_log", [False, True])


@functools.cache
def exact_tails(k, p, upper):
    """Of the negative binomial's first 60 counts."""
    ratios = ((1 - p) * (k + x) / (x + 1) for x in range(59))
    cdf = itertools.accumulate(itertools.accumulate(ratios, Fraction.__mul__, initial=p**k))
    return [1 - each if upper else each for each in cdf]


@functools.cache
def rounded_tails(k, p, upper, is_log):
    with mp.workdps(120):
        tails = (mp.mpf(each.numerator) / each.denominator for each in exact_tails(k, p, upper))
        return np.array([mp.log(each) if is_log else each for each in tails], float)


def forms(k, p, dtype):
    """Each way to name that distribution with parameters that the dtype holds."""
    mu, alpha = k * (1 - p) / p, Fraction(1, k)
    for name, parameters in (
        ("negative_binomial", {"k": k, "p": p}),
        ("generalized_negative_binomial", {"mu": mu, "alpha": alpha}),
        ("generalized_negative_binomial", {"mu": mu / 4, "alpha": alpha, "exposure": 4}),
    ):
        if all(float(np.array(float(each), dtype)) == each for each in parameters.values()):
            yield name, {key: float(each) for key, each in parameters.items()}


def assert_quantiles(name, levels, parameters, want, **options):
    """A long row is looked up in a table, and a column is searched for."""
    row = probserve.quantile(name, np.resize(levels, ROW), **parameters, **options)
    assert_array_equal(row.quantile, np.resize(want, ROW), f"{name} {parameters}")
    each_its_own = {key: np.full(len(levels), v, levels.dtype) for key, v in parameters.items()}
    column = probserve.quantile(name, levels, **each_its_own, **options)
    assert_array_equal(column.quantile, want, f"{name} {parameters}")


def counts_apart(levels, is_log):
    """Those whose tails differ from their neighbours' by more than rounding."""
    gaps = np.abs(np.diff(levels.astype(float), prepend=np.inf, append=np.nan))
    is_apart = np.minimum(gaps[:-1], gaps[1:]) > 4 * np.abs(np.spacing(levels))
    return np.flatnonzero(is_apart & (levels != 0) & (is_log | (levels < 1)))


@pytest.mark.grid
@each_side
@each_scale
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_exact_tail_of_a_count_gives_that_count(backend, upper, is_log, dtype):
    tried = 0
    for k, p in itertools.product(SUCCESSES, CHANCES):
        levels = rounded_tails(k, p, upper, is_log).astype(dtype)
        if len(x := counts_apart(levels, is_log)):
            for name, parameters in forms(k, p, dtype):
                assert_quantiles(name, levels[x], parameters, x, upper=upper, is_log=is_log)
                tried += len(x)
    assert tried > 1000


@pytest.mark.grid
@each_side
@each_scale
def test_a_probability_beyond_the_rounding_error_gives_the_next_count(backend, upper, is_log):
    for k, p in itertools.product(SUCCESSES, CHANCES):
        levels = rounded_tails(k, p, upper, is_log)
        if not len(x := counts_apart(levels, is_log)):
            continue
        smaller = np.array([min(each, 1 - each) for each in exact_tails(k, p, upper)], float)[x]
        shift = 2e-14 * (1 - np.log(smaller)) * smaller / (np.exp(levels[x]) if is_log else 1)
        shift += 2 * np.abs(np.spacing(levels[x]))
        beyond = levels[x] + (-shift if upper else shift)
        for name, parameters in forms(k, p, "float64"):
            assert_quantiles(name, beyond, parameters, x + 1, upper=upper, is_log=is_log)


@each_side
@each_scale
def test_the_median_of_a_fair_coins_failures_is_one_less_than_its_successes(backend, upper, is_log):
    k = np.array([*range(1, 300), *(10**n + 1 for n in range(3, 13))], float)
    given = {"probability": np.log(0.5) if is_log else 0.5, "upper": upper, "is_log": is_log}
    assert_array_equal(probserve.quantile("negative_binomial", k=k, p=0.5, **given).quantile, k - 1)
    by_mean = probserve.quantile("generalized_negative_binomial", mu=k, alpha=1 / k, **given)
    assert_array_equal(by_mean.quantile, k - 1)


@pytest.mark.parametrize("name", COUNTS)
@each_side
def test_exact_tails_give_their_counts_over_the_whole_range(kernels, name, upper):
    columns = points(name)

    x, parameters = columns[0], dict(zip(input_names(name)[1:], columns[1:], strict=True))
    exact = np.array(
        [exact_logs(name, tuple(each))[upper][0] for each in columns.T.tolist()], float
    )
    tail = probserve.sf if upper else probserve.cdf
    before = tail(name, x - 1, **parameters, is_log=True).probability
    is_apart = (np.abs(exact - before) > 1e-12 * np.abs(exact)) & (exact < -1e-300)
    got = probserve.quantile(name, exact, **parameters, upper=upper, is_log=True).quantile
    assert is_apart.sum() > 30
    assert_array_equal(got[is_apart], x[is_apart])


@pytest.mark.grid
@each_side
@each_scale
@pytest.mark.parametrize(("k", "p"), [(3, Fraction(1, 2)), (32, Fraction(3, 4))], ids=str)
def test_quantiles_step_once_through_the_floats_beside_a_tie(backend, upper, is_log, k, p):
    for x, tie in enumerate(rounded_tails(k, p, upper, is_log)[:15]):
        levels = tie + np.abs(np.spacing(tie)) * np.arange(-8, 1600) * (-1 if upper else 1)
        row, column = (
            probserve.quantile(
                "negative_binomial", levels, k=each, p=float(p), upper=upper, is_log=is_log
            ).quantile
            for each in (k, np.full(len(levels), k))
        )
        assert_array_equal(row, column)
        assert (row[0], row[8], row[-1]) == (x, x, x + 1)
        assert (np.diff(row) >= 0).all()


def test_the_allowance_for_a_tie_never_swallows_a_count(kernels):
    x = 1e15 + np.arange(-50.0, 50)
    served = probserve.cdf("poisson", x, lam=1e15).probability
    assert_quantiles("poisson", served, {"lam": 1e15}, x)
