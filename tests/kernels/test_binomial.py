"""The binomial with many trials. The tests that all distributions share give it one."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import probserve
from tests.support import exact
from tests.support.distributions import ENTRIES
from tests.support.tails import truth

EPS = 2.0**-52


def points(most_trials):
    """Columns of counts, p and trials: at both ends, in the bulk and far out."""
    found = []
    for trials, p in itertools.product(
        (2, 19, 230, 1030, most_trials), (1e-12, 0.02, 0.5, 1 - 2**-20)
    ):
        mean, spread = trials * p, np.sqrt(trials * p * (1 - p))
        counts = np.floor(
            [0, 1, trials - 1, trials, *(mean + spread * np.array([-30, -2, 1.5, 9]))]
        )
        found += [(x, p, trials) for x in np.unique(counts.clip(0, trials))]
    return np.array(found).T


@pytest.mark.parametrize(("dtype", "most_trials"), [("float32", 1e7), ("float64", 1e15)])
def test_densities_and_their_derivatives(kernels, dtype, most_trials):
    x, p, trials = points(most_trials).astype(dtype)
    got = probserve.pdf_grad("binomial", x, p=p, trials=trials, is_log=True)
    assert (got.dtype, [*got.gradients]) == (dtype, ["sample", "p"])
    density = ENTRIES["binomial"].log_density
    for k, chance, n, *found in np.column_stack([x, p, trials, got.density, got.gradients["p"]]):
        k, n = mp.mpf(float(k)), mp.mpf(float(n))
        wanted = exact.differentiate(lambda p, k=k, n=n: density(k, p, n), [chance])
        wanted.scales[0] += 1
        assert max(exact.errors(found, wanted, dtype)) <= exact.ALLOWED, (k, chance, n)
    x, p, trials = (each.astype(float) for each in (x, p, trials))
    sums = probserve.loglik(
        "binomial", x[:, None], p=p, trials=trials[:, None], include_hessian=True
    )
    assert_allclose(sums.hessian.ravel(), -x / p**2 - (trials - x) / (1 - p) ** 2, 1e-12)


@pytest.mark.parametrize("is_upper", [False, True])
def test_tails_and_quantiles(kernels, is_upper):
    x, p, trials = columns = (every := points(1e12))[:, every[0] < every[2]]
    logs, _, (_, by_p, _), _ = truth("binomial", columns, is_upper)
    function = probserve.sf_grad if is_upper else probserve.cdf_grad
    given = {"p": p, "trials": trials, "is_log": True}
    got = function("binomial", x, **given)
    assert (abs(got.probability - logs) <= 64 * EPS * (abs(logs) + abs(p * by_p)) + 1e-307).all()
    assert_allclose(got.gradients["p"], by_p, 1e-9 + 64 * EPS * 30e6, 1e-290)
    back = probserve.quantile("binomial", got.probability, **given, upper=is_upper).quantile
    assert_array_equal(back[logs < -1e-300], x[logs < -1e-300])


@pytest.mark.parametrize("p", [0, 0.3, 1])
def test_every_count_against_scipy(backend, p):
    x, given, peer = np.arange(-1.0, 9), {"p": p, "trials": 6}, stats.binom(6, p)
    density = probserve.pdf("binomial", x, **given)
    assert_allclose(density.density, peer.pmf(x), 1e-13)
    assert density.outside_support == 3
    assert_allclose(probserve.cdf("binomial", x, **given).probability, peer.cdf(x), 1e-13)
    sf = probserve.sf_grad("binomial", x, p=p + 0 * x, trials=6, inclusive=True)
    assert_allclose(sf.probability, peer.sf(x - 1), 1e-13)
    slopes = 6 * stats.binom(5, p).pmf(x - 1) * (sf.probability > 0)  # what is impossible adds 0
    assert_allclose(sf.gradients["p"], slopes, 1e-13)
    levels = [1e-9, 0.5, 0.999999]
    quantiles = probserve.quantile("binomial", levels, **given).quantile
    assert_array_equal(quantiles, peer.ppf(levels) if p else 0)


def test_a_tie_counts_as_equal(backend):
    trials = np.arange(1, 200, 2)
    assert_array_equal(
        probserve.quantile("binomial", 0.5, p=0.5, trials=trials).quantile, trials // 2
    )


def test_unchecked_counts_may_be_fractional_or_beyond(kernels):
    x = [0.25, 2.5, -0.5, 4.5]
    got = probserve.pdf("binomial", x, p=0.3, trials=4, is_log=True, check_support=False).density
    assert_allclose(got, [float(ENTRIES["binomial"].log_density(k, 0.3, 4)) for k in x], 1e-14)


@pytest.mark.parametrize("function", ["pdf", "pdf_grad", "cdf", "sf_grad", "loglik", "fit"])
def test_a_count_above_one_needs_trials(backend, function):
    with pytest.raises(
        probserve.InvalidInput, match=r"sample\[1, 0\] must be at most 1"
    ) as refusal:
        getattr(probserve, function)("binomial", [[0, np.nan], [2, 1]], p=0.5)
    assert refusal.value.field == "trials"


@pytest.mark.parametrize("bad", [2.5, -1, np.inf])
@pytest.mark.parametrize("length", [3, 300])
@pytest.mark.parametrize("function", ["pdf", "cdf", "quantile", "loglik", "fit", "draw"])
def test_trials_must_be_whole(backend, function, length, bad):
    trials, first = np.resize([3, np.nan], length), 1 if function == "draw" else np.ones(length)
    trials[-1] = bad
    with pytest.raises(probserve.InvalidInput, match="must be a whole number") as refusal:
        getattr(probserve, function)("binomial", first, p=0.5, trials=trials)
    assert (refusal.value.field, refusal.value.index) == ("trials", [length - 1])


def test_trials_of_lower_rank_line_up_like_a_parameter_but_not_in_a_sum(backend):
    x = np.array([[0, 1], [2, 1]])
    for function, sample in ((probserve.pdf, x), (probserve.cdf, x), (probserve.quantile, x / 3)):
        by_row, plainly = (
            function("binomial", sample, p=0.4, trials=n) for n in ([2, 9], [[2], [9]])
        )
        assert_array_equal(*(list(vars(each).values())[3] for each in (by_row, plainly)))
    for function in (probserve.loglik, probserve.fit):
        with pytest.raises(probserve.InvalidInput, match="of rank 2") as refusal:
            function("binomial", x, p=0.4, trials=[2, 9])
        assert refusal.value.field == "trials"
    drawn = probserve.draw("binomial", 2, p=1, trials=[2, 9, np.nan]).sample
    assert_array_equal(drawn, [[2, 2], [9, 9], [np.nan] * 2])


def test_a_fit_pools_the_trials(backend):
    given = {"trials": [10, 0, 30, 5, 4], "groups": [0, 0, 0, 1, 1], "weights": [1, 1, 2, 1, 1]}
    result = probserve.fit("binomial", [2, 0, 6, 5, 4], **given, include_reason=True)
    assert_allclose(result.parameters["p"], [0.2, 1])
    assert_allclose(result.standard_errors["p"], [np.sqrt(0.2 * 0.8 / 70), np.nan])
    assert (result.status.tolist(), result.reason.tolist()) == ([0, 1], [0, 0])
