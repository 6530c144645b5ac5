"""Fits of censored and truncated data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import probserve
from probserve.distributions import DISTRIBUTIONS
from tests.support.many_starts import climbed
from tests.support.partly_seen import KINDS, TRUE, partly_seen

INF, NAN = np.inf, np.nan
PARETO, EXTREME = "generalized_pareto", "generalized_extreme_value"


def simplex_maxima(name, inputs):
    """Nelder and Mead's, from the truth. -inf where the simplex ran off."""
    entries, truth = DISTRIBUTIONS[name].parameters, np.array([*TRUE[name].values()], float)

    def loglik(ratios, rows):
        point = ratios * truth
        is_bad = np.any([e.domain.excludes(c) for e, c in zip(entries, point.T, strict=True)], 0)
        is_bad |= (point[:, 0] >= point[:, -1]) if name == "uniform" else point[:, -1] < -1
        given = dict(zip(TRUE[name], np.where(is_bad, NAN, point.T), strict=True))
        given |= {key: each[rows] if np.ndim(each) else each for key, each in inputs.items()}
        return np.nan_to_num(probserve.loglik(name, **given).loglik, nan=-INF, neginf=-INF)

    with np.errstate(invalid="ignore"):
        ratios, values, _ = climbed(loglik, np.ones((len(inputs["sample"]), len(truth))), 0.1)
    return np.where(np.abs(ratios).max(1) < 30, values, -INF)


@pytest.mark.grid
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", TRUE)
def test_another_optimiser_finds_no_higher_maximum(name, kind):
    inputs = partly_seen(name, kind, (6, 300))
    found, highest = (
        probserve.fit(name, **inputs, include_covariance=True),
        simplex_maxima(name, inputs),
    )
    assert np.isfinite(highest).sum() >= 3
    assert (np.isinf(highest) | (found.loglik >= highest - 1e-7)).all()
    inside = found.status == 0
    inputs = {key: each[inside] if np.ndim(each) else each for key, each in inputs.items()}
    estimates = {key: each[inside] for key, each in found.parameters.items()}
    at = probserve.loglik(name, **inputs, **estimates, include_hessian=True)
    assert_allclose(found.covariance[inside], np.linalg.inv(-at.hessian), rtol=1e-4)


@pytest.mark.grid
@pytest.mark.parametrize("kind", ["right", "binned", "deductible"])
@pytest.mark.parametrize("name", TRUE)
def test_holding_a_parameter_at_its_estimate_changes_no_other(name, kind):
    inputs = partly_seen(name, kind, 500)
    free = probserve.fit(name, **inputs)
    for held, value in free.parameters.items():
        found = probserve.fit(name, **inputs, **{held: value})
        assert found.status < 2
        assert_allclose([*found.parameters.values()], [*free.parameters.values()], rtol=1e-5)


def test_right_censoring_agrees_with_scipy(backend):
    inputs = partly_seen("weibull", "right", (1, 200))
    data = stats.CensoredData.right_censored(inputs["sample"][0], ~inputs["observed"][0])
    shape, _, scale = stats.weibull_min.fit(data, floc=0)
    found = probserve.fit("weibull", **inputs).parameters
    assert_allclose([found["shape"][0], found["scale"][0]], [shape, scale], rtol=1e-4)


def test_closed_forms(service):
    hours = service.fit(
        "exponential", [2, 3, 5, 10], observed=[1, 1, 0, 0], truncated_below=[0, 1, 1, 0]
    )
    assert_allclose([hours.parameters["lam"], hours.standard_errors["lam"]], [2 / 18, 2**0.5 / 18])
    lam = service.fit("poisson", [1, 1, 2, 4], truncated_below=0).parameters["lam"]
    assert_allclose(lam / -np.expm1(-lam), 2, rtol=1e-12)
    ends = service.fit("uniform", [1, 2, 3, 3], observed=[1, 1, 0, 0])
    assert_allclose([*ends.parameters.values(), ends.status], [1, 5, 1])
    assert np.isnan(ends.standard_errors["low"])


def test_an_end_may_stop_on_a_bins_edge_or_inside_a_bin():
    bins = {"sample": [0, 1, 2], "sample_upper": [1, 2, 3]}
    full = probserve.fit("uniform", **bins, weights=[11, 10, 11])
    assert [*full.parameters.values(), full.status] == [0, 3, 1]
    partial = probserve.fit("uniform", **bins, weights=[5, 10, 2])
    assert_allclose([*partial.parameters.values(), partial.status], [0.5, 2.2, 0])


@pytest.mark.parametrize(
    ("name", "limit", "parameters"),
    [
        ("student_t", "normal", lambda mu, sigma: [INF, mu, sigma]),
        (PARETO, "uniform", lambda low, high: [low, high - low, -1]),
    ],
)
def test_a_boundary_is_the_fit_of_its_own_distribution(name, limit, parameters):
    x = np.sqrt(np.linspace(0.1, 1, 30))
    inputs = {"sample": x, "observed": np.arange(30) % 7 != 3, "include_covariance": True}
    found, expected = probserve.fit(name, **inputs), probserve.fit(limit, **inputs)
    assert found.status == 1
    assert_allclose([*found.parameters.values()], parameters(*expected.parameters.values()))
    assert_allclose(found.covariance[1:, 1:], expected.covariance)


def test_the_extreme_value_boundary_is_a_reflected_exponential():
    x, seen = -stats.gamma(0.6).ppf(np.linspace(0.05, 0.95, 20)), np.arange(20) != 4
    found = probserve.fit(EXTREME, x, observed=seen)
    depths = x.max() - x
    slope = lambda s: (depths[seen] / s - 1).sum() - depths[4] / s / np.expm1(depths[4] / s)  # noqa: E731
    sigma = optimize.brentq(slope, 0.1, 9)
    assert_allclose([*found.parameters.values(), found.status], [x.max() - sigma, sigma, -1, 1])


@pytest.mark.parametrize("name", TRUE)
def test_all_censored_on_one_side_has_no_estimate(name):
    x = [1, 2, 3] if DISTRIBUTIONS[name].is_discrete else [0.2, 0.3, 0.5]
    trials = {"trials": 9} if name == "binomial" else {}
    ends = {"sample": [x, [NAN] * 3], "sample_upper": [[INF] * 3, x]}
    found = probserve.fit(name, **ends, **trials, include_reason=True)
    assert (found.status.tolist(), found.reason.tolist()) == ([2, 2], [10, 10])
    assert np.isnan([*found.parameters.values(), found.loglik]).all()


@pytest.mark.parametrize(
    ("name", "sample", "inputs", "status", "reason"),
    [
        ("weibull", [1, 2, 3], {"observed": [0, 0, 1]}, 2, 10),
        ("weibull", [1, 2], {"observed": 0, "shape": 2}, 2, 10),
        ("normal", [0, 1], {"sample_upper": [1, 2]}, 2, 10),
        ("normal", [NAN, NAN, 3, 4], {"sample_upper": [1, 2, NAN, NAN]}, 2, 10),
        ("normal", [-2, -1, 0.5], {"observed": 0, "mu": 0}, 0, 0),
        ("gamma", [1.1, 1.2, 1.5, 3, 90], {"truncated_below": 1}, 2, 10),
        ("exponential", [0.7, 0.8, 0.9], {"truncated_above": 1}, 2, 10),
        ("poisson", [1, 1, 1], {"truncated_below": 0}, 2, 10),
        ("poisson", [0, 0], {"truncated_above": 3}, 1, 6),
        ("poisson", [NAN, NAN], {"sample_upper": 0}, 1, 6),
        ("generalized_negative_binomial", [2, 3, 3, 4], {"truncated_below": 0}, 1, 5),
        ("negative_binomial", [2, 3, 3, 4], {"truncated_below": 0}, 2, 5),
        ("normal", [2, 2], {"truncated_below": 1}, 2, 2),
        ("normal", [0, 2, 3], {"truncated_below": 1}, 2, 3),
        ("weibull", [0, 2, 3, 4], {"observed": [0, 1, 1, 0]}, 0, 0),
        ("weibull", [0, 2, 3, 4], {"observed": [1, 1, 1, 0]}, 2, 4),
        ("uniform", [1, 2, 3], {"truncated_below": 1, "truncated_above": 3}, 1, 0),
        (PARETO, [0.5, 1.1, 1.3, 2, 9], {"observed": [0, 1, 1, 1, 0], "low": 1}, 0, 0),
        ("normal", [NAN, 1], {"observed": [NAN, 0], "weights": [1, 0]}, 2, 1),
    ],
    ids=str,
)
def test_statuses_and_reasons(name, sample, inputs, status, reason):
    found = probserve.fit(name, sample, **inputs, include_reason=True)
    assert (found.status, found.reason) == (status, reason)


@pytest.mark.parametrize("name", ["weibull", "lognormal", "gamma", "normal"])
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_three_failures_in_a_million_at_any_scale(name, scale):
    inputs = {"observed": [1, 1, 1, 0], "weights": [1, 1, 1, 1e6]}
    found, plain = (
        probserve.fit(name, np.array([10, 300, 800, 1e3]) * s, **inputs) for s in (scale, 1)
    )
    assert found.status == 0
    assert_allclose(found.loglik + 3 * np.log(scale), plain.loglik, rtol=1e-9)
    assert_allclose(
        probserve.cdf(name, 1e3 * scale, **found.parameters).probability, 3e-6, rtol=0.02
    )


def test_groups_and_weights_give_what_rows_and_repeats_give():
    inputs = partly_seen("gamma", "right", (3, 40))
    inputs["observed"][1] = True
    inputs["truncated_below"] = inputs["sample"] * [[0.5], [0], [0]]
    weights = np.random.default_rng(0).integers(0, 3, 120)
    flat = {key: each.ravel() for key, each in inputs.items()} | {"groups": np.arange(120) // 40}
    found = probserve.fit("gamma", **flat, weights=weights)
    for group in range(3):
        repeats = weights[40 * group :][:40]
        alone = probserve.fit("gamma", **{k: v[group].repeat(repeats) for k, v in inputs.items()})
        for field in ("parameters", "standard_errors"):
            assert_allclose(
                getattr(found, field)["beta"][group], getattr(alone, field)["beta"], rtol=1e-7
            )
    exact = probserve.fit("gamma", inputs["sample"][1], weights=weights[40:80])
    assert_array_equal(found.parameters["alpha"][1], exact.parameters["alpha"])
