"""`goodness`: its statistics, the size and power of its test, and its cost."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import probserve
from probserve.backends.protocol import Cancellation
from probserve.engine.arguments import read_arguments
from probserve.engine.planning import working_bytes
from probserve.errors import TooSlow
from probserve.families import find_operation
from probserve.library import default_engine
from tests.support import backends
from tests.support.memory import peak_of
from tests.support.partly_seen import TRUE, partly_seen

X = np.random.default_rng(0).gamma(3, 2, 200)
FIELDS = ("loglik", "aic", "bic", "ks", "anderson_darling", "p_value")
QUICK = [("gamma", "exact"), ("poisson", "exact"), ("uniform", "exact"), ("poisson", "deductible")]


def job_of(name, **arguments):
    return read_arguments(find_operation("goodness", name), arguments).job()


def anderson_darling(levels):
    u, odd = np.sort(levels), np.arange(1, 2 * len(levels), 2)
    return -len(u) - odd @ (np.log(u) + np.log1p(-u[::-1])) / len(u)


def test_it_agrees_with_scipy(service):
    found = service.goodness("gamma", X, include_covariance=True)
    peer = stats.goodness_of_fit(stats.gamma, X, known_params={"loc": 0}, n_mc_samples=499, rng=0)
    assert_allclose(found.anderson_darling, peer.statistic, rtol=1e-9)
    assert_allclose(found.ks, stats.kstest(X, "gamma", peer.fit_result.params).statistic, rtol=1e-9)
    assert abs(found.p_value - peer.pvalue) < 0.08
    assert_allclose([found.aic, found.bic] + 2 * found.loglik, [4, 2 * np.log(200)])
    assert_array_equal(
        found.covariance, service.fit("gamma", X, include_covariance=True).covariance
    )


def test_every_backend_tests_a_truncated_fit(backend):
    x = X[(X > 3) & (X < 12)]
    found = probserve.goodness(
        "exponential", x, truncated_below=3, truncated_above=12, replicates=19
    )
    scale = 1 / found.parameters["lam"]
    levels = stats.truncexpon.cdf(x, 9 / scale, 3, scale)
    assert_allclose(found.anderson_darling, anderson_darling(levels), rtol=1e-9)
    assert_allclose(found.ks, stats.kstest(levels, "uniform").statistic, rtol=1e-9)
    assert found.p_value in np.arange(1, 21) / 20


@pytest.mark.parametrize("side", [-1, 1])
def test_values_far_in_either_tail_count_in_full(side):
    x = side * np.array([-1, 0.5, 50])
    found = probserve.goodness("normal", x, mu=0, sigma=1, replicates=9)
    logs = stats.norm.logcdf(np.sort(x)) + stats.norm.logsf(np.sort(x)[::-1])
    assert_allclose(found.anderson_darling, -3 - [1, 3, 5] @ logs / 3)
    assert (found.p_value, found.aic) == (0.1, -2 * found.loglik)
    far = side * (45 + stats.expon.ppf(np.arange(0.5, 50) / 50) / 45)
    end = {"truncated_below" if side > 0 else "truncated_above": side * 45}
    assert probserve.goodness("normal", far, mu=0, sigma=1, replicates=19, **end).p_value == 1


@pytest.mark.parametrize(
    ("name", "inputs", "ends"),
    [
        ("uniform", {}, (1, -1)),
        ("generalized_pareto", {}, (1, None)),
        ("generalized_extreme_value", {"xi": -1}, (0, -1)),
        ("exponential", {"truncated_below": X.min()}, (1, None)),
    ],
)
def test_values_on_an_end_are_left_out(name, inputs, ends):
    found = probserve.goodness(name, X, **inputs, replicates=9)
    levels = probserve.cdf(name, np.sort(X), **found.parameters).probability
    levels = (levels - levels[0]) / (1 - levels[0]) if name == "exponential" else levels
    assert_allclose(found.anderson_darling, anderson_darling(levels[slice(*ends)]), rtol=1e-7)
    assert found.p_value == 0.1


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        pytest.param(name, kind, marks=[pytest.mark.exhaustive] * ((name, kind) not in QUICK))
        for name, kind in [
            *((name, "exact") for name in TRUE),
            *(
                (name, "deductible")
                for name in ("poisson", "weibull", "generalized_negative_binomial")
            ),
            ("exponential", "windows"),
        ]
    ],
)
def test_a_true_family_is_rejected_in_3_to_7_percent_of_samples(name, kind):
    p_values = probserve.goodness(
        name, **partly_seen(name, kind, (1000, 60)), replicates=100
    ).p_value
    assert 0.03 <= np.mean(p_values < 0.05) <= 0.07
    assert abs(np.nanmean(p_values) - 0.5) < 0.04


def test_so_is_one_with_exposures():
    rng = np.random.default_rng(0)
    hours = rng.uniform(0, 9, (1, 30)).round()
    found = probserve.goodness(
        "poisson", rng.poisson(hours, (1000, 30)), exposure=hours, replicates=100
    )
    assert 0.03 <= np.mean(found.p_value < 0.05) <= 0.07


def test_a_wrong_family_is_rejected():
    assert probserve.goodness("normal", X).p_value == 0.001
    assert probserve.goodness("poisson", X.round()).p_value == 0.001


def test_only_the_seed_and_the_values_decide_the_result():
    rng = np.random.default_rng(1)
    x, weights, groups = rng.poisson(5, 900), rng.integers(0, 4, 900), np.arange(900) % 3
    found = probserve.goodness("poisson", x, weights=weights, groups=groups)
    repeated = rng.permutation(x[1::3].repeat(weights[1::3]))
    alone, reseeded = (probserve.goodness("poisson", repeated, seed=seed) for seed in (0, 1))
    assert_allclose(
        [getattr(found, name)[1] for name in FIELDS], [getattr(alone, n) for n in FIELDS]
    )
    assert reseeded.anderson_darling != alone.anderson_darling


def test_threads_change_nothing():
    def run(threads):
        job = job_of("weibull", sample=np.stack([X, X**2, X + 1]))
        job.threads = threads
        return backends.engine("baseline", threads).run(job).tensors

    np.testing.assert_equal(run(1), run(4))


def test_what_has_no_p_value():
    inputs = partly_seen("weibull", "right", (3, 200))
    inputs["observed"][1], inputs["sample"][2] = True, np.nan
    found = probserve.goodness("weibull", **inputs, replicates=99)
    assert np.isnan(found.p_value).tolist() == [True, False, True]
    assert (found.anderson_darling[:2] < 2).all()
    assert np.isnan([getattr(found, name)[2] for name in FIELDS]).all()
    assert np.isnan(probserve.goodness("gamma", X, replicates=0).p_value)
    assert probserve.goodness("gamma", np.ones((2, 0))).status.tolist() == [2, 2]


def test_replicates_with_no_estimate_are_left_out():
    found = probserve.goodness("negative_binomial", [0, 1, 1, 2, 2, 3, 5], replicates=99)
    assert found.status == 0
    assert any(
        np.isclose(found.p_value * n, round(float(found.p_value * n))) for n in range(10, 70)
    )


def test_ties_get_a_warning(service):
    with pytest.warns(UserWarning, match="many ties.*sample_upper"):
        service.goodness("gamma", X.round() + 1, replicates=0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        service.goodness("gamma", X.round() - 0.5, sample_upper=X.round() + 0.5)
        service.goodness("poisson", X.round(), replicates=0)
        service.goodness("gamma", X, replicates=0)


def test_refusals(service):
    with pytest.raises(probserve.InvalidInput, match=r"weights\[1\] must be a whole number"):
        service.goodness("gamma", [1, 2], weights=[1, 0.5])
    with pytest.raises(probserve.InvalidInput, match="dirichlet has no goodness"):
        service.goodness("dirichlet", [[0.5, 0.5]])
    with pytest.raises(probserve.TooLarge, match="memory"):
        service.goodness("gamma", [1, 2], weights=1e15)


@pytest.mark.parametrize(
    "inputs",
    [{"replicates": 10**6}, {"weights": 4000}, {"observed": 1, "replicates": 10**6}],
    ids=str,
)
def test_a_server_refuses_too_many_evaluations_at_once(server, inputs):
    reply = server.post("/v1/goodness/gamma", json={"sample": X.tolist(), **inputs})
    assert reply.status_code == 413
    assert "PROBSERVE_MAX_EVALUATIONS). Lower replicates" in reply.json()["detail"]


def test_it_can_be_stopped_and_tells_its_progress():
    job, shares = job_of("gamma", sample=X, replicates=10**7), []
    cancellation = Cancellation()
    job.progress = lambda share: shares.append(share) if len(shares) < 3 else cancellation.cancel()
    with pytest.raises(TooSlow):
        default_engine().run(job, cancellation)
    assert 0 < shares[0] <= shares[-1] < 1


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("normal", {"sample": X, "replicates": 50_000}),
        ("normal", {"sample": X, "weights": 2000, "replicates": 2}),
        ("poisson", partly_seen("poisson", "windows", (1, 200))),
        ("weibull", partly_seen("weibull", "binned", (1, 200_000))),
    ],
    ids=range(4),
)
@pytest.mark.filterwarnings("ignore:The sample has many ties")
def test_memory_is_for_one_batch_and_is_reserved(name, inputs):
    job = job_of(name, **inputs)
    peak = peak_of(lambda: default_engine().run(job))[1]
    assert peak < min(working_bytes(job), 64 << 20)
