"""Each estimator against an independent maximiser, and every way that a fit can end."""

import mpmath as mp
import numpy as np
import pytest

import probserve
from probserve.backends.protocol import Cancellation
from probserve.distributions import DISTRIBUTIONS, dirichlet
from probserve.distributions.common import special
from probserve.engine.options import read_options
from probserve.engine.planning import make_job, working_bytes
from probserve.errors import TooSlow
from probserve.estimation import newton
from probserve.families import find_operation
from probserve.families.batched import batches
from probserve.library import default_engine
from tests.support.distributions import ENTRIES, example, input_names, trials_for
from tests.support.memory import peak_of

NAN = np.nan
GENERALIZED = "generalized_negative_binomial"
SMOOTH = [name for name in DISTRIBUTIONS if name not in ("uniform", "generalized_pareto")]
SCALE_FREE = ("weibull", "student_t", "generalized_extreme_value")
NEVER_CONSTANT = ["exponential", "dirichlet", *(n for n in ENTRIES if ENTRIES[n].is_discrete)]
MOVING_ENDS = ("uniform", "generalized_pareto", "generalized_extreme_value")


def drawn(name, size, seed=0):
    rng = np.random.default_rng(seed)
    if name == "dirichlet":
        return rng.dirichlet([0.7, 2, 5], size)
    if name == "binomial":
        return 1.0 * (rng.random(size) < 0.4)
    if name == "beta":
        return rng.beta(0.7, 3, size)
    if name == "student_t":
        return 3 * rng.laplace(size=size) * rng.gamma(3, 1, size)
    if ENTRIES[name].is_discrete:
        return rng.negative_binomial(1.5, 0.2, size).astype(float)
    return rng.gamma(2.5, 3, size)


def assert_is_the_maximum(name, sample, weights=1, exposure=None, rtol=1e-9, **fixed):
    result, loglik = checked_estimate(name, sample, weights, exposure, rtol, **fixed)
    np.testing.assert_allclose(result.loglik, loglik, rtol=rtol)


def checked_estimate(name, sample, weights=1, exposure=None, rtol=1e-9, **fixed):
    """In high precision, Newton's step from the estimate is tiny, and the errors are right."""
    result = probserve.fit(
        name, sample, weights=weights, exposure=exposure, include_covariance=True, **fixed
    )
    assert result.status == 0
    free = [key for key in result.parameters if key not in fixed]
    estimate, errors = (
        np.hstack([found[key] for key in free])
        for found in (result.parameters, result.standard_errors)
    )
    columns = [np.broadcast_to(each, len(sample)).tolist() for each in (weights, exposure)]

    def loglik(*values):
        named = fixed | dict(zip(free, values, strict=False))
        first, *rest = [values] if name == "dirichlet" else map(named.get, result.parameters)
        return mp.fsum(
            w * ENTRIES[name].log_density(x, first * e if e else first, *rest)
            for x, w, e in zip(exact_sample, *columns, strict=True)
        )

    with mp.workdps(90):
        exact_sample = np.vectorize(mp.mpf)(sample).tolist()
        point, units = [mp.mpf(v) for v in estimate], np.eye(len(estimate), dtype=int)
        scaled = lambda *r: loglik(*(v * by for v, by in zip(point, r, strict=True)))  # noqa: E731
        ones = [1] * len(point)
        gradient = mp.matrix([mp.diff(scaled, ones, unit.tolist()) for unit in units])
        hessian = mp.matrix(
            [[mp.diff(scaled, ones, (a + b).tolist()) for a in units] for b in units]
        )
        covariance = -(hessian**-1)
        assert mp.norm(covariance * gradient) < rtol
        wanted = [float(mp.sqrt(covariance[i, i]) * abs(v)) for i, v in enumerate(point)]
        np.testing.assert_allclose(errors, wanted, rtol=100 * rtol)
        assert_correlations(
            result, np.array((covariance / mp.norm(covariance)).tolist(), float), estimate, rtol
        )
        exact_loglik = float(loglik(*point))
    for key, value in fixed.items():
        assert result.parameters[key] == value
        assert np.isnan(result.standard_errors[key])
    return result, exact_loglik


@np.errstate(all="ignore")
def assert_correlations(result, of_ratios, estimate, rtol):
    """`of_ratios` is proportional to the covariance of the free parameters over their estimates."""
    errors = np.hstack([*result.standard_errors.values()])
    is_free = ~np.isnan(errors)
    np.testing.assert_array_equal(~np.isnan(result.covariance), np.outer(is_free, is_free))
    if errors[is_free].min() > 1e-150 and errors[is_free].max() < 1e150:
        spread = np.sqrt(np.diag(of_ratios)) * np.sign(estimate)
        got = (result.covariance / np.outer(errors, errors))[np.ix_(is_free, is_free)]
        np.testing.assert_allclose(got, of_ratios / np.outer(spread, spread), atol=100 * rtol)


@pytest.mark.parametrize("name", SMOOTH)
def test_finds_the_maximum(name):
    weights = np.random.default_rng(1).uniform(0, 3, 12)
    assert_is_the_maximum(name, drawn(name, 12), weights)


@pytest.mark.parametrize(
    ("name", "held"),
    [(name, key) for name in SMOOTH for key in input_names(name)[1:] if len(example(name)) > 2],
)
def test_holds_a_given_parameter_fixed(name, held):
    assert_is_the_maximum(name, drawn(name, 12), **{held: float(example(name)[held])})


@pytest.mark.parametrize(
    ("name", "fixed"),
    [("poisson", {}), (GENERALIZED, {}), (GENERALIZED, {"mu": 3.0}), (GENERALIZED, {"alpha": 2.0})],
)
def test_exposure(name, fixed):
    exposure = 10 ** np.random.default_rng(2).uniform(-2, 3, 12)
    assert_is_the_maximum(name, np.round(drawn(name, 12) * exposure), 1, exposure, **fixed)


@pytest.mark.parametrize("name", SMOOTH)
@pytest.mark.parametrize("weight", [1e-310, 1e-200, 1e200])
def test_the_scale_of_the_weights_changes_only_the_errors(name, weight):
    sample = drawn(name, 12)
    plain, weighted = probserve.fit(name, sample), probserve.fit(name, sample, weights=weight)
    for key, value in plain.parameters.items():
        np.testing.assert_allclose(weighted.parameters[key], value, rtol=1e-9)
        wanted = plain.standard_errors[key] / np.sqrt(weight)
        np.testing.assert_allclose(weighted.standard_errors[key], wanted, rtol=1e-7)


@pytest.mark.parametrize("name", ["poisson", GENERALIZED])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_exposure_in_any_unit(name, unit):
    assert_is_the_maximum(name, drawn(name, 12), 1, unit * drawn("gamma", 12))


@pytest.mark.parametrize(
    ("name", "sample"),
    [
        ("normal", 1e9 + drawn("normal", 8)),
        ("normal", 1e-200 * drawn("normal", 8)),
        ("normal", 1e200 * drawn("normal", 8)),
        ("gamma", 1e7 + drawn("gamma", 8)),
        ("gamma", 1e-200 * drawn("gamma", 8)),
        ("gamma", drawn("gamma", 8) ** 60),
        (GENERALIZED, np.array([0, 0, 0, 0, 0, 1e9])),
        (GENERALIZED, 1e9 + np.array([-5e4, 0, 1e4, 7e4])),
        ("negative_binomial", np.array([0, 0, 0, 0, 3, 0, 1.0])),
        *((name, unit * drawn(name, 12)) for name in SCALE_FREE for unit in (1e-200, 1e200)),
        ("lognormal", drawn("gamma", 8) ** 60),
        ("weibull", 1e7 + drawn("gamma", 8)),
        ("weibull", drawn("gamma", 8) ** 60),
        ("beta", 0.25 + 1e-5 * drawn("gamma", 8)),
        ("beta", 1e-30 * drawn("gamma", 8)),
        ("beta", np.array([1e-300, 1e-40, 0.5, 1 - 1e-15, 1 - 1e-9])),
        ("dirichlet", np.random.default_rng(0).dirichlet([1e4, 3e4], 8)),
        ("dirichlet", np.random.default_rng(0).dirichlet([0.11, 0.2, 0.3], 8)),
    ],
)
def test_extreme_data(name, sample):
    assert_is_the_maximum(name, sample, rtol=1e-8)


def test_gamma_on_nearly_constant_data():
    """The estimate is well conditioned, but rounding beta x moves loglik by eps sqrt(alpha)."""
    sample = 1e10 + drawn("gamma", 8)
    result, loglik = checked_estimate("gamma", sample)
    rounding = len(sample) * np.finfo(float).eps * np.sqrt(result.parameters["alpha"])
    assert abs(result.loglik - loglik) < rounding


@pytest.mark.parametrize(
    ("name", "sample", "fixed", "parameters"),
    [
        ("uniform", [2, 5, 3], {}, [2, 5]),
        ("uniform", [2, 2], {"low": 0}, [0, 2]),
        ("poisson", [0, 0], {}, [0]),
        (GENERALIZED, [0, 0], {}, [0, 0]),
        (GENERALIZED, [0, 0], {"alpha": 2}, [0, 2]),
        (GENERALIZED, [4, 5, 6], {}, [5, 0]),
        (GENERALIZED, [0, 2], {}, [1, 0]),  # the variance equals the mean
        (GENERALIZED, [7], {}, [7, 0]),
        ("negative_binomial", [0, 0], {"k": 2}, [2, 1]),
        ("binomial", [0, 0], {}, [0]),
        ("binomial", [1, 1], {}, [1]),
        ("student_t", [1, 1, 5, 5], {}, [np.inf, 3, 2]),
        ("student_t", [1, 1, 5, 5], {"sigma": 3}, [np.inf, 3, 3]),
        ("generalized_pareto", [1, 4, 5, 6], {}, [1, 5, -1]),
        ("generalized_pareto", [1, 4, 5, 6], {"low": 0}, [0, 6, -1]),
        ("generalized_pareto", [1, 4, 5, 6], {"sigma": 2, "xi": 1}, [1, 2, 1]),
        ("generalized_extreme_value", [1, 7, 8, 8], {}, [6, 2, -1]),
        ("generalized_extreme_value", [1, 7, 8, 8], {"sigma": 3}, [5, 3, -1]),
        ("generalized_extreme_value", [1, 2, 3, 10], {"xi": -1}, [4, 6, -1]),
    ],
)
def test_on_the_boundary(backend, name, sample, fixed, parameters):
    result = probserve.fit(name, sample, **fixed)
    assert result.status == 1
    assert list(result.parameters.values()) == parameters
    assert result.loglik == probserve.loglik(name, sample, **result.parameters).loglik


def test_the_higher_of_two_maxima():
    """The likelihood falls from alpha = 0, because the large count fits, and then rises again."""
    sample, exposure = [10_000, 0, 30], [1000, 1, 1]
    result = probserve.fit(GENERALIZED, sample, exposure=exposure)
    profile = probserve.fit(GENERALIZED, sample, exposure=exposure, alpha=np.linspace(0, 9, 9000))
    assert profile.loglik[1] < profile.loglik[0]
    assert result.status == 0
    assert result.loglik >= profile.loglik.max() > profile.loglik[0]


@pytest.mark.parametrize(
    ("sample", "others"),
    [
        (
            [0, 0, 0, 5, 0, 0, 1, 0, 0, 0, 0, 0],
            {
                "exposure": [.657, 8.54, 16.4, 214.6, .172, .0303,
                             .00338, .141, .259, 12.3, .00274, .444],
                "weights": [1.045, 3.089, 4.354, .05, .019, 12.112,
                            .081, .081, .004, .021, .18, 47.419],
            },
        ),
        ([1000, 3], {"exposure": [1000, 1e-9], "mu": 1}),
    ],
)  # fmt: skip
def test_the_higher_maximum_at_a_vast_dispersion(sample, others):
    result = probserve.fit(GENERALIZED, sample, **others)
    profile = probserve.fit(GENERALIZED, sample, alpha=np.geomspace(1e-3, 1e12, 999), **others)
    assert result.status == 0
    assert result.parameters["alpha"] > 1000
    assert result.loglik >= profile.loglik.max()


@pytest.mark.parametrize("name", ["poisson", GENERALIZED])
def test_a_zero_count_at_an_exposure_of_zero_changes_nothing(name):
    sample, exposure = [3, 40, 0, 9], [1, 2, 0.5, 3]
    want = probserve.fit(name, sample, exposure=exposure)
    got = probserve.fit(name, [0, *sample, 0], exposure=[0, *exposure, 0])
    assert (got.status, got.missing) == (0, 0)
    assert got.loglik == pytest.approx(want.loglik)
    for key, estimate in want.parameters.items():
        assert got.parameters[key] == pytest.approx(estimate)
        assert got.standard_errors[key] == pytest.approx(want.standard_errors[key])


def test_each_group_has_its_reason_only_on_request():
    given = {"sample": [0, 0, 4, 5, 0, 30, -1], "groups": [0, 0, 2, 2, 3, 3, 4]}
    result = probserve.fit(GENERALIZED, **given, include_reason=True)
    assert (result.status.tolist(), result.reason.tolist()) == ([1, 2, 1, 0, 2], [6, 1, 5, 0, 3])
    assert probserve.fit(GENERALIZED, **given).reason is None
    assert probserve.fit("uniform", [1, 2], include_reason=True).reason == 0


def test_a_fit_that_seldom_runs_a_kernel_still_stops_when_cancelled(monkeypatch):
    cancellation, sizes = Cancellation(), []

    def cancelling(y):
        cancellation.cancel()
        sizes.append(y.size)
        return special.inverse_digamma(y)

    monkeypatch.setattr(dirichlet, "inverse_digamma", cancelling)
    job = fit_job("dirichlet", sample=np.random.default_rng(0).dirichlet(np.ones(300_000), 2))
    with pytest.raises(TooSlow):
        default_engine().run(job, cancellation)
    assert sum(sizes) < 30_000


def test_at_no_dispersion_the_mean_has_the_poisson_error():
    result = probserve.fit(GENERALIZED, [4, 5, 6], include_covariance=True)
    errors = result.standard_errors
    np.testing.assert_allclose(result.covariance, [[5 / 3, NAN], [NAN, NAN]])
    np.testing.assert_allclose([errors["mu"], errors["alpha"]], [np.sqrt(5 / 3), NAN])


@pytest.mark.parametrize(
    ("name", "sample", "others", "reason"),
    [
        ("poisson", [], {"lam": 1}, 1),
        ("normal", [NAN, NAN], {}, 1),
        ("poisson", [1, -2], {"weights": [0, 0]}, 1),
        ("poisson", [1, 2], {"weights": [1, NAN]}, 1),
        ("poisson", [0, 0], {"exposure": 0}, 1),
        (GENERALIZED, [0, 9], {"mu": NAN}, 1),
        (GENERALIZED, [0, 9], {"exposure": [1, NAN]}, 1),
        *[(name, [0.1] * 7, {}, 2) for name in ENTRIES if name not in NEVER_CONSTANT],
        ("normal", [0, 0, NAN, 5], {"weights": [1, 1, 1, 0]}, 2),
        ("dirichlet", [[0.2, 0.799999]] * 3, {}, 2),
        ("exponential", [0, 0], {}, 2),
        ("uniform", [1, 2], {"low": 1.5}, 3),
        ("normal", [1, np.inf], {}, 3),
        ("gamma", [0, -1, 2], {}, 3),
        ("dirichlet", [[0, 100], [50, 50]], {}, 3),
        ("poisson", [1, 1.5], {}, 3),
        ("poisson", [1, 2], {"exposure": [1, 0]}, 3),
        (GENERALIZED, [0, 9, 2], {"exposure": [1, 1, 0]}, 3),
        (GENERALIZED, [0, 7], {"mu": 0}, 3),
        ("negative_binomial", [1, 2], {"p": 1}, 3),
        ("negative_binomial", [1, 1.5], {}, 3),
        ("gamma", [0, 1, 2], {}, 4),
        ("gamma", [0, 1, 2], {"alpha": 0.5}, 4),
        ("dirichlet", [[0, 1], [0.5, 0.5]], {}, 4),
        *[(name, [0, 0.5, 0.7], {}, 4) for name in ("lognormal", "weibull", "beta")],
        ("beta", [1, 0.5, 0.7], {}, 4),
        *[(name, [0, -1, 0.7], {}, 3) for name in ("lognormal", "weibull", "beta")],
        ("binomial", [3, 5], {"trials": 4}, 3),
        ("binomial", [0, 1], {"p": 1}, 3),
        ("binomial", [0, 0], {"trials": 0}, 1),
        ("generalized_pareto", [1, 2, 9], {"low": 1.5}, 3),
        ("generalized_extreme_value", [-9, 2], {"mu": 0, "sigma": 1, "xi": 1}, 3),
        ("student_t", [2, 2, 2, 2, 2, 2, 1, 3], {}, 10),
        ("generalized_extreme_value", [1, 2, 4, 9, 30], {}, 10),
        ("generalized_extreme_value", [1, 2, 4], {"xi": -1.2}, 10),
        ("negative_binomial", [4, 5, 6], {}, 5),
        ("negative_binomial", [4, 4], {}, 5),
        ("negative_binomial", [0, 0], {}, 6),
        ("negative_binomial", [0, 0], {"p": 0.5}, 6),
        (GENERALIZED, [0, 0], {"mu": 1}, 6),
        ("exponential", [1e-320, 2e-320], {}, 7),
        ("normal", [0, 1e300], {"sigma": 1}, 7),
        (GENERALIZED, [0, 1e200], {}, 7),
    ],
)
def test_no_estimate(name, sample, others, reason):
    result = probserve.fit(name, sample, include_reason=True, **others)
    assert (result.status, result.reason) == (2, reason)
    numbers = [result.loglik, *result.parameters.values(), *result.standard_errors.values()]
    assert np.isnan(np.hstack(numbers)).all()


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_a_bad_row_harms_no_other(name):
    good = drawn(name, 9)
    spoilers = [np.inf, -np.inf, *ENTRIES[name].outside * (name not in MOVING_ENDS)]
    sample = np.stack([good] * (len(spoilers) + 2))
    sample[1] = NAN
    for row, spoiler in zip(sample[2:], spoilers, strict=True):
        row[3] = spoiler
    result, alone = (probserve.fit(name, each, **trials_for(name, 1)) for each in (sample, good))
    assert result.status.tolist() == [alone.status] + [2] * (len(sample) - 1)
    assert result.missing == 9
    np.testing.assert_allclose(result.loglik[0], alone.loglik, rtol=1e-13)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_groups_equal_separate_fits(backend, name, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ELEMENTS", 64)
    rng = np.random.default_rng(3)
    groups = rng.permutation(np.repeat([0, 2, 3, 4, 5, 6], [20, 1, 31, 17, 100, 25]))
    sample, weights = drawn(name, len(groups)), rng.integers(0, 3, len(groups))
    sample[::17] = NAN
    result = probserve.fit(name, sample, weights=weights, groups=groups, num_groups=8)
    assert result.missing == len(sample[::17])
    for group in range(8):
        alone = probserve.fit(name, np.repeat(sample, weights * (groups == group), axis=0))
        assert result.status[group] == alone.status
        for key, value in alone.parameters.items():
            np.testing.assert_allclose(result.parameters[key][group], value, rtol=1e-9)
            np.testing.assert_allclose(
                result.standard_errors[key][group], alone.standard_errors[key], rtol=1e-6
            )


def fit_job(name, **arrays):
    operation = find_operation("fit", name)
    return make_job(operation, arrays, read_options(operation, {}))


@pytest.mark.parametrize("name", ["gamma", GENERALIZED, "dirichlet", "student_t"])
@pytest.mark.parametrize("count", [1, 300])
def test_the_memory_estimate_for_groups_is_enough_and_close(name, count):
    rng, size = np.random.default_rng(0), 2 * batches.BATCH_ELEMENTS
    arrays = {"sample": drawn(name, size), "weights": rng.integers(0, 3, size).astype(float)}
    if name == GENERALIZED:
        arrays["exposure"] = rng.uniform(1, 2, size)
    groups = rng.integers(count, size=size)
    job = fit_job(name, groups=groups, **arrays)
    _, peak = peak_of(lambda: default_engine().run(job))
    assert peak < working_bytes(job) < 3 * peak


@pytest.mark.parametrize("index", [-1, NAN, 1e300])
def test_memory_is_estimated_before_the_indices_are_checked(index):
    groups = np.full(2 * batches.BATCH_ELEMENTS, index)
    unchecked, one_group = (
        fit_job("gamma", sample=groups, groups=each, alpha=np.ones(2))
        for each in (groups, np.zeros_like(groups))
    )
    assert working_bytes(unchecked) == working_bytes(one_group)


def test_fixed_values_stretch_one_sample_into_a_profile():
    sample, alpha = drawn("gamma", 10), np.array([1.0, 2, 3])
    np.testing.assert_allclose(
        probserve.fit("gamma", sample, alpha=alpha).parameters["beta"], alpha / sample.mean()
    )
    grouped = probserve.fit("gamma", sample, alpha=alpha, groups=[2] * 10)
    np.testing.assert_allclose(grouped.parameters["beta"], [NAN, NAN, 3 / sample.mean()])


def test_a_mean_of_counts_is_rounded_once():
    counts = np.random.default_rng(0).poisson(0.7, (200, 20))
    lam = probserve.fit("poisson", counts).parameters["lam"]
    np.testing.assert_array_equal(lam, counts.sum(1) / 20)


def test_with_everything_fixed_it_is_the_likelihood():
    result = probserve.fit("poisson", [1, 2], lam=3, dtype="float16")
    assert (result.status, result.dtype, result.loglik.dtype) == (0, "float16", np.float64)
    assert result.loglik == probserve.loglik("poisson", [1, 2], lam=3).loglik


def test_running_out_of_iterations_is_said(monkeypatch):
    monkeypatch.setattr(newton, "_MOST_EVALUATIONS", 1)
    result = probserve.fit(GENERALIZED, drawn(GENERALIZED, 50))
    assert result.status == 3
    assert np.isfinite(result.loglik)


def test_runs_on_the_cpu_only():
    with pytest.raises(probserve.DeviceUnavailable, match="CPU only"):
        probserve.fit("poisson", [1, 2], device="gpu")


@pytest.mark.parametrize("totals", [1 - 9e-6, 1 + 9e-6, np.linspace(1 - 9e-6, 1, 500)[:, None]])
def test_a_dirichlet_fit_is_of_the_shares_that_its_rows_mean(totals):
    shares = np.random.default_rng(0).dirichlet([2e4, 3e4, 5e4], 500)
    got, want = (probserve.fit("dirichlet", each) for each in (shares * totals, shares))
    np.testing.assert_allclose(got.parameters["alpha"], want.parameters["alpha"], 1e-8)
    np.testing.assert_allclose(got.loglik, want.loglik)


def test_equal_shares_with_unequal_totals_have_no_dirichlet_fit():
    rng = np.random.default_rng(0)
    rows = rng.dirichlet([2, 3, 4], (300, 1)) * rng.uniform(1 - 9e-6, 1 + 9e-6, (300, 5, 1))
    assert (probserve.fit("dirichlet", rows).status == 2).all()
