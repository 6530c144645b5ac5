"""The fits whose likelihood has several maxima and a moving support, on simulated groups."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probserve
from tests.engine.test_fit import assert_is_the_maximum, drawn
from tests.support.many_starts import highest_local_maxima

PARETO, EXTREME = "generalized_pareto", "generalized_extreme_value"
HELD = {PARETO: {"low": 0}}
PEERS = {"student_t": stats.t, PARETO: stats.genpareto, EXTREME: lambda xi: stats.genextreme(-xi)}


@pytest.mark.parametrize("groups", [40, pytest.param(1000, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("size", [6, 12, 50])
@pytest.mark.parametrize("name", PEERS)
def test_no_start_of_another_optimiser_finds_a_higher_maximum(name, size, groups):
    rng = np.random.default_rng(size)
    shapes = rng.uniform(-1.1, 1.5, (groups, 1))
    sample = PEERS[name](10 ** (shapes + 0.8) if name == "student_t" else shapes).rvs(
        (groups, size), rng
    )
    result = probserve.fit(name, sample, **HELD.get(name, {}))
    highest = highest_local_maxima(name, sample)
    is_missed = np.isfinite(highest) & ~(result.loglik >= highest - 1e-6)
    assert np.isfinite(highest).mean() > 0.25
    # With six observations, a peak may stand on any two of them.
    assert is_missed.sum() <= (size == 6) * groups // 200
    assert 3 not in result.status

    inside = {key: each[result.status == 0] for key, each in result.parameters.items()}
    at = probserve.loglik(name, sample[result.status == 0], **inside, include_hessian=True)
    free = slice(name == PARETO, None)
    hessian, gradient = (
        at.hessian[:, free, free],
        np.column_stack([*at.gradients.values()])[:, free],
    )
    roots = np.sqrt(-np.einsum("bii->bi", hessian))
    assert (np.linalg.eigvalsh(hessian / roots[:, None] / roots[..., None]) < 0).all()
    assert np.abs(gradient / roots).max() < 1e-6


@pytest.mark.parametrize("held", [{}, {"sigma": 9.0}, {"xi": -0.3}, {"xi": 0.5}], ids=str)
def test_a_pareto_above_a_given_threshold(held):
    assert_is_the_maximum(PARETO, drawn("gamma", 40) ** 1.5, low=0.0, **held)


def test_a_fitted_threshold_is_the_least_observation():
    sample = 7 + drawn("gamma", 40) ** 2
    free, held = probserve.fit(PARETO, sample), probserve.fit(PARETO, sample, low=sample.min())
    assert (free.status, held.status) == (1, 0)
    assert (free.parameters, free.loglik) == (held.parameters, held.loglik)
    assert_allclose([*free.standard_errors.values()], [*held.standard_errors.values()])


@pytest.mark.parametrize("name", [PARETO, EXTREME])
@pytest.mark.parametrize("xi", [-0.95, 3])
def test_a_long_sample_with_little_room_at_one_end(name, xi):
    sample = PEERS[name](xi).rvs(50_000, np.random.default_rng(0))
    result = probserve.fit(name, sample, **HELD.get(name, {}))
    assert result.status == 0
    assert abs(result.parameters["xi"] - xi) < 4 * result.standard_errors["xi"]


@pytest.mark.parametrize("name", PEERS)
def test_a_far_origin_changes_only_the_location(name):
    sample = np.round(
        PEERS[name](2 if name == "student_t" else 0.3).rvs(200, np.random.default_rng(0)) * 1024
    )
    near, far = (probserve.fit(name, sample + origin) for origin in (0, 1.7e12))
    assert far.status == near.status < 2
    for key, value in near.parameters.items():
        assert far.parameters[key] - 1.7e12 * (key in ("mu", "low")) == pytest.approx(value, 1e-5)


def test_at_an_infinite_df_it_is_the_normal_fit():
    sample = np.random.default_rng(0).random(100)
    normal = probserve.fit("normal", sample)
    for held, status in (({}, 1), ({"df": np.inf}, 0)):
        t = probserve.fit("student_t", sample, include_covariance=True, **held)
        assert (t.status, t.parameters) == (status, {"df": np.inf, **normal.parameters})
        assert t.loglik == pytest.approx(normal.loglik, 1e-14)
        variances = np.square([*normal.standard_errors.values()])
        assert_allclose(t.covariance[1:, 1:], np.diag(variances))
