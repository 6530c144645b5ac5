"""The log-likelihood of censored and truncated data, against mpmath and by its rules."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import probserve
from probserve.distributions import DISTRIBUTIONS
from tests.support.tails import COUNTS, NAMES, TAILS

INF, NAN = np.inf, np.nan
GNB = "generalized_negative_binomial"
FORTY_OUT = -804.6  # the normal's log tail, 40 standard deviations from its mean
SETS = {name: [each.example[0] for each in DISTRIBUTIONS[name].parameters] for name in NAMES}
CORNERS = [
    ("normal", (1e6, 1e-3), (1e6 + 0.04, 1e6 + 0.041)),
    ("normal", (0, 1e80), (-4e81, -3.99999e81)),
    ("normal", (0, 1), (1400, INF)),
    ("normal", (0, 1), (-1, 1)),
    ("gamma", (1e4, 3), (3300, 3366)),
    ("gamma", (0.01, 1), (1e-5, 1e-2)),
    ("gamma", (1e-4, 1), (1e-10, 1e-9)),
    ("weibull", (80, 2), (2, INF)),
    ("student_t", (0.5, 0, 1), (1e9, 2e9)),
    ("student_t", (1e5, 0, 1), (2, 3)),
    ("generalized_pareto", (0, 1, -0.5), (1.999, INF)),
    ("generalized_extreme_value", (0, 1, 0.2), (1e-4, INF)),
    ("uniform", (0, 1), (0.9999, 7)),
    ("poisson", (1e5,), (100_400, 100_402)),
    ("poisson", (1e5,), (100_600, 100_604)),
    ("poisson", (1e-9,), (0, INF)),
    (GNB, (1e4, 2), (5000, 5100)),
    (GNB, (1e4, 2), (5000, 5003)),
    (GNB, (3, 1e-12), (2, 5)),
    (GNB, (3, 0), (3, INF)),
    (GNB, (300, 0), (-INF, 290)),
]


def exact(name, parameters, lower, upper, trials):
    """The value, the gradient and the Hessian, from one-sided differences at 150 digits."""

    def at(moves):
        point = [mp.mpf(p) + moves.count(i) * steps[i] for i, p in enumerate(parameters)]
        end = DISTRIBUTIONS[name].tails.ends(*parameters, *trials.values())[1]
        tails = [
            (0, 1) if x == -INF else (1, 0) if x >= end else TAILS[name](mp.mpf(x), *point, *n)
            for x, n in itertools.product((lower, upper), [[*trials.values()]])
        ]
        return mp.log(tails[1][0] - tails[0][0] if tails[1][0] < 0.5 else tails[0][1] - tails[1][1])

    with mp.workdps(150):
        places = range(len(parameters))
        steps = [
            mp.mpf(max(abs(p), 1e-3) if p else max(parameters) ** (name != GNB)) / 10**14
            for p in parameters
        ]
        value, moved = at(()), [at((i,)) for i in places]
        gradient = [(4 * moved[i] - 3 * value - at((i, i))) / 2 / steps[i] for i in places]
        hessian = [
            [(at((i, j)) - moved[i] - moved[j] + value) / steps[i] / steps[j] for j in places]
            for i in places
        ]
    return float(value), np.array(gradient, float), np.array(hessian, float)


def assert_agrees(name, parameters, lower, upper, **trials):
    named = dict(
        zip((each.name for each in DISTRIBUTIONS[name].parameters), parameters, strict=True)
    )
    found = probserve.loglik(
        name, [lower], sample_upper=[upper], include_hessian=True, **named, **trials
    )
    value, gradient, hessian = exact(name, parameters, lower, upper, trials)
    sizes = np.sqrt(np.abs(np.diag(hessian))) + np.abs(gradient) / max(1, abs(value))
    assert_allclose(found.loglik, value, rtol=1e-11, atol=1e-11)
    assert (
        np.abs([*found.gradients.values()] - gradient) <= 1e-9 * (sizes + np.abs(gradient))
    ).all()
    assert (
        np.abs(found.hessian - hessian) <= 1e-6 * (np.outer(sizes, sizes) + np.abs(hessian))
    ).all()


def at_level(name, log_tail, upper):
    named = dict(
        zip((each.name for each in DISTRIBUTIONS[name].parameters), SETS[name], strict=True)
    )
    return float(probserve.quantile(name, log_tail, is_log=True, upper=upper, **named).quantile)


@pytest.mark.parametrize("width", [1e-12, 1e-6, 3e-3, 0.02, 0.3, INF])
@pytest.mark.parametrize("name", [name for name in NAMES if name not in COUNTS])
def test_an_interval_of_any_width_agrees_with_mpmath(name, width):
    for upper in (True, False):
        x = at_level(name, -1.2, upper)
        assert_agrees(
            name, SETS[name], *sorted([x, x + (width if upper else -width) * min(abs(x), 1)])
        )


@pytest.mark.parametrize("width", [1e-13, 1e-7, 1e-5, 1e-3, 0.1, INF])
@pytest.mark.parametrize(
    ("name", "upper"),
    [
        *itertools.product(["normal", "lognormal", "student_t"], [True, False]),
        *((name, True) for name in ("gamma", "exponential", "weibull")),
    ],
)
def test_so_does_one_as_rare_as_forty_standard_deviations(name, upper, width):
    x = at_level(name, FORTY_OUT if name != "student_t" else -100, upper)
    other = x + width * abs(x) * (1 if upper else -1)
    assert_agrees(name, SETS[name], *sorted([x, other]))


@pytest.mark.parametrize("ends", [(-INF, 2), (0, INF), (1, 4), (300, 302), (300, INF)], ids=str)
@pytest.mark.parametrize("name", COUNTS)
def test_so_does_a_range_of_counts(name, ends):
    assert_agrees(name, SETS[name], *ends, **({"trials": 400} if name == "binomial" else {}))


@pytest.mark.parametrize(("name", "parameters", "ends"), CORNERS, ids=str)
def test_so_do_hard_corners(name, parameters, ends):
    assert_agrees(name, parameters, *ends)


def test_a_tail_that_is_certain_at_a_mean_of_0_still_curves():
    found = probserve.loglik(
        "poisson", [NAN], sample_upper=[1], lam=0, exposure=1e6, include_hessian=True
    )
    assert (found.loglik, found.gradients["lam"]) == (0, 0)
    assert_allclose(found.hessian, [[-1e12]], rtol=1e-6)


def test_each_kind_of_term_adds_up_as_in_scipy(service):
    peer, x = stats.gamma(2.5, scale=2), np.array([1, 2, 4, 6, 9.0])
    upper, weights = [1, INF, 5, 6, NAN], np.array([1, 2, 3, 0.5, 1])
    seen = [peer.pdf(1), peer.cdf(12) - peer.cdf(2), peer.cdf(5) - peer.cdf(4), peer.pdf(6)]
    terms = np.array([*seen, peer.cdf(12) - peer.cdf(9)]) / (peer.cdf(12) - peer.cdf(x / 2))
    bounds = {"truncated_below": x / 2, "truncated_above": 12, "weights": weights}
    found = service.loglik("gamma", x, sample_upper=upper, alpha=2.5, beta=0.5, **bounds)
    assert_allclose(found.loglik, weights @ np.log(terms), rtol=1e-13)


def test_every_backend_gives_the_same(backend):
    x, seen = np.array([3, 0, 7, 2.0]), np.array([True, False, False, True])
    found = probserve.loglik(
        "poisson", x, observed=seen, exposure=x + 1, truncated_above=9, lam=1.5
    )
    peer = stats.poisson(1.5 * (x + 1))
    terms = np.where(seen, peer.pmf(x), peer.cdf(9) - peer.cdf(x)) / peer.cdf(9)
    assert_allclose(found.loglik, np.log(terms).sum(), rtol=1e-12)


def test_exact_values_give_what_they_give_alone_in_every_layout():
    rng = np.random.default_rng(0)
    x = np.where(rng.random((3, 1, 20)) < 0.1, NAN, rng.gamma(2, 1, (3, 1, 20)) - 0.2)
    by_row = {
        "sample": x,
        "alpha": [[2, 3]],
        "beta": [1, 2, 3],
        "grad_output": [[1, 0], [2, 3], [4, 5]],
    }
    by_group = {"sample": x.ravel(), "groups": np.arange(60) % 3, "alpha": [2, 3, 4, 5], "beta": 1}
    for inputs in (by_row, by_group):
        inputs |= {"include_hessian": True, "weights": rng.integers(0, 3, inputs["sample"].shape)}
        plain, seen = (
            probserve.loglik("gamma", **inputs),
            probserve.loglik("gamma", **inputs, observed=1),
        )
        assert (seen.missing, seen.outside_support) == (plain.missing, plain.outside_support)
        assert plain.missing and plain.outside_support  # noqa: PT018
        for name in ("loglik", "hessian"):
            assert_allclose(getattr(seen, name), getattr(plain, name), rtol=1e-13, strict=True)
        for name, gradient in plain.gradients.items():
            assert_allclose(seen.gradients[name], gradient, rtol=1e-12, strict=True)


def test_what_could_not_have_been_recorded_is_outside_the_support():
    def counts(name, sample, **inputs):
        found = probserve.loglik(name, np.array(sample, float)[:, None], **inputs)
        assert found.outside_support == np.isinf(found.loglik).sum()
        return np.isinf(found.loglik).tolist()

    window = {"truncated_below": 1, "truncated_above": 3, "lam": 1}
    assert counts("exponential", [0.5, 1, 3, 4], **window) == [True, False, False, True]
    assert counts("poisson", [0, 1, 3, 4], **window) == [True, True, False, True]
    assert counts("exponential", [0, 2, 3], observed=0, **window) == [False, False, True]
    assert counts("exponential", [-2, NAN], sample_upper=0, lam=1) == [True, True]
    assert counts("poisson", [1.2, 0.5], sample_upper=1.8, lam=1) == [True, False]
    assert counts("poisson", [0, -1], observed=0, lam=0) == [True, False]
    assert counts("uniform", [0.5, 2], observed=0, low=0, high=1) == [False, True]


def test_nan_and_infinity_leave_an_end_open_and_two_nans_are_missing():
    lower, upper = [[NAN], [-INF], [1], [1], [NAN], [-INF]], [[1], [1], [NAN], [INF], [NAN], [INF]]
    found = probserve.loglik(
        "normal", lower, sample_upper=upper, mu=0, sigma=1, truncated_above=NAN
    )
    assert_allclose(found.loglik, stats.norm.logcdf([1, 1, -1, -1, INF, INF]))
    assert found.missing == 1
    assert_array_equal(probserve.loglik("normal", [1], observed=0, mu=NAN, sigma=1).loglik, NAN)


@pytest.mark.parametrize(
    ("inputs", "field", "words"),
    [
        ({"observed": [1, 2]}, "observed", r"observed\[1\].*R's coding of 1 and 2"),
        ({"observed": [0.5, 1]}, "observed", r"observed\[0\] must be 1, or 0"),
        ({"observed": [1, NAN]}, "observed", r"observed\[1\] must be 1 or 0, and not missing"),
        ({"observed": 1, "sample_upper": 9}, "observed", "does not go with sample_upper"),
        (
            {"sample_upper": [5, 1]},
            "sample_upper",
            r"sample_upper\[1\] must be at least the sample",
        ),
        ({"sample_upper": [[5, 5]]}, "sample_upper", "rank 1"),
        (
            {"truncated_below": 3, "truncated_above": 3},
            "truncated_above",
            "greater than truncated_b",
        ),
    ],
)
@pytest.mark.parametrize("function", ["loglik", "fit", "goodness"])
def test_unclear_inputs_are_refused(service, function, inputs, field, words):
    with pytest.raises(probserve.InvalidInput, match=words) as caught:
        getattr(service, function)("exponential", [1, 2], lam=1, **inputs)
    assert caught.value.field == field


def test_a_dirichlet_takes_none_of_them():
    with pytest.raises(probserve.InvalidInput, match="does not take 'observed'"):
        probserve.fit("dirichlet", [[0.5, 0.5]], observed=1)
