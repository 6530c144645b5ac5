"""`model_fit`: its maxima, its errors, and what it says where there is no plain maximum."""

import signal
import time
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probserve
from probserve.backends.protocol import Cancellation
from probserve.engine.arguments import read_arguments
from probserve.engine.collections import flattened
from probserve.errors import TooSlow
from probserve.families import OPERATIONS
from probserve.library import default_engine
from tests.models.ordinary import ORDINARY

RNG = np.random.default_rng(0)
X, COUNTS, LABELS = RNG.normal(size=100), RNG.binomial(10, 0.5, 100), np.arange(100) % 3
DATA = {"x": X, "y": 1 + 2 * X + RNG.normal(size=100), "c": COUNTS, "g": LABELS}
LINE = "parameter a; parameter b; parameter s > 0; "


@pytest.mark.grid
@pytest.mark.parametrize("name", ORDINARY)
@pytest.mark.parametrize("unit", [1, 1e-7, 1e3, 1e7])
@pytest.mark.parametrize("seed", range(3))
def test_with_no_start_it_does_as_well_as_from_the_truth(name, unit, seed):
    text, data, truth = ORDINARY[name](np.random.default_rng(seed), unit)
    blind, guided = probserve.model_fit(text, data), probserve.model_fit(text, data, truth)
    assert (blind.status, guided.status) == (0, 0)
    assert blind.loglik > guided.loglik - 1e-6
    assert guided.loglik > probserve.model_loglik(text, data, truth).loglik
    for key, value in truth.items():
        assert (abs(guided.parameters[key] - value) < 5 * guided.standard_errors[key]).all()


@pytest.mark.parametrize("shift", [0, 2000])
def test_a_regression_agrees_with_glm(shift):
    design = np.column_stack([X**0, X + shift, 1e9 * (X + shift) ** 2])
    text = "parameter b[3]; mean = exp(X @ b); c ~ poisson(mean)"
    found = probserve.model_fit(text, DATA | {"X": design}, outputs="mean", include_covariance=True)
    centred = np.column_stack([X**0, X, X**2])
    expected = probserve.glm("poisson", COUNTS, centred, include_covariance=True)
    to_ours = np.array([[1, -shift, shift**2], [0, 1, -2 * shift], [0, 0, 1e-9]])
    covariance = to_ours @ expected.covariance @ to_ours.T
    errors = np.sqrt(np.diag(covariance))
    assert_allclose(
        found.parameters["b"] / errors, to_ours @ expected.coefficients / errors, atol=1e-6
    )
    assert_allclose(found.standard_errors["b"], errors, rtol=1e-5)
    assert_allclose(
        found.covariance / np.outer(errors, errors),
        covariance / np.outer(errors, errors),
        atol=1e-5,
    )
    assert_allclose(
        [found.loglik, found.aic], [expected.loglik, 6 - 2 * expected.loglik], rtol=1e-9
    )
    means = np.exp(centred @ expected.coefficients)
    assert_allclose(found.outputs["mean"], means, rtol=1e-7)
    spread = np.sqrt(np.einsum("ij,jk,ik->i", centred, expected.covariance, centred))
    assert_allclose(found.output_errors["mean"], means * spread, rtol=1e-3 if shift else 1e-6)


@pytest.mark.parametrize("bounds", ["m > 0", "m < 70", "-3 < m < 9", "m > 5"])
@pytest.mark.parametrize("weight", [1e-12, 1, 1e12])
def test_bounds_and_weights_that_change_nothing(bounds, weight):
    found = probserve.model_fit(f"parameter {bounds}; c ~ poisson(m, weights={weight})", DATA)
    assert_allclose(found.parameters["m"], COUNTS.mean(), rtol=1e-10)
    assert_allclose(found.standard_errors["m"], np.sqrt(COUNTS.mean() / 100 / weight), rtol=1e-4)


def test_a_sample_far_from_zero():
    found = probserve.model_fit(LINE + "y ~ normal(a + b * x, s)", {"x": X, "y": 1.7e9 + DATA["y"]})
    expected = probserve.model_fit(LINE + "y ~ normal(a + b * x, s)", DATA)
    assert found.status == 0
    assert_allclose(found.standard_errors["b"], expected.standard_errors["b"], rtol=1e-3)


# The model and any other data, then the status, the reason and the estimates that are NaN.
ENDS = [
    (LINE + "y ~ normal(a + b, s)", {}, 1, 8, "a b"),
    (LINE + "y ~ normal(a * b * x, s)", {}, 1, 8, "a b"),
    ("parameter a > 0; parameter b > 0; y ~ normal(0, hypot(a, b))", {}, 1, 8, "a b"),
    ("parameter b[3]; y ~ normal(X @ b, 1)", {"X": np.c_[X**0, X, 3 * X]}, 1, 8, "b1 b2"),
    ("parameter b[3]; y ~ normal(b[0] + b[1] * x, 1)", {}, 1, 8, "b2"),
    ("parameter a; parameter b; c ~ binomial(sigmoid(a + b * x))", {"c": X > 0.1}, 1, 9, "a b"),
    ("parameter b[3]; c ~ poisson(exp(b[g]))", {"c": COUNTS * (LABELS > 0)}, 1, 9, "b0"),
    (LINE + "y ~ normal(a + b * x, s)", {"y": 1 + 2 * X}, 2, 10, "a b s"),
    ("parameter a > 0; parameter b > 0; y ~ gamma(a, b)", {"y": [5, 5, 5]}, 2, 10, "a b"),
    ("parameter k > 0; parameter s > 0; c ~ weibull(k, s, observed=0)", {}, 2, 10, "k s"),
    (
        "parameter u[3]; parameter t > 0; u ~ normal(0, t); x ~ normal(u[g], 1)",
        {},
        2,
        10,
        "u0 u1 u2 t",
    ),
    ("parameter m > 0; c ~ poisson(m)", {"c": [1, -1]}, 2, 3, "m"),
    ("parameter m > 0; c ~ poisson(m)", {"c": [np.nan]}, 2, 1, "m"),
    ("parameter m > 0; c ~ poisson(m)", {"c": []}, 2, 1, "m"),
    ("parameter h > 0; c ~ uniform(0, h)", {}, 3, 0, ""),
]


@pytest.mark.parametrize(("text", "changes", "status", "reason", "lost"), ENDS)
def test_where_there_is_no_plain_maximum(text, changes, status, reason, lost):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        found = probserve.model_fit(text, DATA | changes)
    names = [
        name + str(at) * value.ndim
        for name, value in found.parameters.items()
        for at in np.flatnonzero(np.isnan(value))
    ]
    assert (found.status, found.reason, " ".join(names)) == (status, reason, lost)
    assert np.isnan(found.loglik) == (status == 2)
    assert [each.category for each in said] == [UserWarning] * (reason not in (1, 10))


def test_what_is_determined_keeps_its_error():
    text = LINE + "slope = a * b; ratio = a / b; y ~ normal(slope * x, s)"
    with pytest.warns(UserWarning, match="do not determine a, b"):
        found = probserve.model_fit(text, DATA, outputs=["slope", "ratio"])
    expected = probserve.model_fit("parameter a; parameter s > 0; y ~ normal(a * x, s)", DATA)
    assert_allclose(found.outputs["slope"], expected.parameters["a"], rtol=1e-6)
    assert_allclose(found.output_errors["slope"], expected.standard_errors["a"], rtol=1e-4)
    assert_allclose(found.standard_errors["s"], expected.standard_errors["s"], rtol=1e-4)
    assert np.isnan([found.outputs["ratio"], found.output_errors["ratio"]]).all()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("parameter p > 0; c ~ generalized_negative_binomial(m, p)", 0),
        ("parameter 0 < p < 1; c + 1 ~ zero_inflated(p, poisson(m))", 0),
        ("parameter 0 < p < 1.5; y + 5 ~ normal(m + p * x, 1)", 1.5),
        ("parameter p < -1; y + 5 ~ normal(m + p * x, 1)", -1),
        ("parameter p > 0; g ~ student_t(p, m, 1)", np.inf),
    ],
)
def test_an_estimate_on_a_bound(text, value):
    found = probserve.model_fit(f"parameter m > 0; {text}", DATA)
    assert (found.status, found.parameters["p"]) == (1, value)
    assert np.isnan(found.standard_errors["p"])
    at = probserve.model_loglik(
        f"parameter m > 0; {text}", DATA, found.parameters, include_hessian=True
    )
    assert_allclose([at.loglik, at.gradients["m"]], [found.loglik, 0], atol=1e-7)
    assert_allclose(found.standard_errors["m"], (-at.hessian[0, 0]) ** -0.5, rtol=1e-5)


@pytest.mark.parametrize("power", [2, 3])
def test_a_start_with_no_slope_is_left(power):
    found = probserve.model_fit(f"parameter a; y ~ normal(a ** {power} * x, 1)", DATA, {"a": 0})
    assert found.status == 0
    assert_allclose(found.parameters["a"] ** power, X @ DATA["y"] / (X @ X))


def test_starts_choose_a_mixtures_labels_and_equal_ones_are_parted():
    text, data, _ = ORDINARY["two_normals"](np.random.default_rng(0), 1)
    fits = [
        probserve.model_fit(text, data, {"mu": mu, "s": 10, "w": 0.5})
        for mu in ([50, 85], [85, 50], 70)
    ]
    assert_allclose(fits[0].parameters["mu"], fits[1].parameters["mu"][::-1])
    assert fits[0].parameters["mu"][0] < 60
    assert_allclose([each.loglik for each in fits], fits[0].loglik)


@pytest.mark.parametrize(
    ("law", "starts", "cause"),
    [
        ("uniform(0, h)", {"h": 1}, r"observation 0 \(from 0\) is outside the support"),
        ("normal(sqrt(-h), 1)", None, "an argument is NaN or outside its domain"),
    ],
)
def test_an_impossible_start(law, starts, cause):
    with pytest.raises(probserve.InvalidInput, match=f"Line 3: .*-Infinity at the start: {cause}"):
        probserve.model_fit(f"parameter h > 0\nh ~ gamma(2, 1)\nc ~ {law}", DATA, starts)


@pytest.mark.parametrize("name", ["zero_inflated_counts", "two_normals", "dose_response"])
def test_each_group_gets_the_fit_that_it_would_alone(name):
    made = [ORDINARY[name](np.random.default_rng(seed), 10**seed) for seed in range(3)]
    text, parts = made[0][0], [data for _, data, _ in made]
    data = {key: np.concatenate([each[key] for each in parts]).astype(float) for key in parts[0]}
    rows = len(next(iter(data.values())))
    order, groups = RNG.permutation(rows), np.repeat([0, 3, 1], rows // 3)
    data = {key: each[order] for key, each in data.items()}
    found = probserve.model_fit(text, data, groups=groups[order])
    assert found.status.tolist() == [0, 0, 2, 0]
    assert found.reason[2] == 1
    for group in (0, 1, 3):
        alone = probserve.model_fit(
            text, {k: each[groups[order] == group] for k, each in data.items()}
        )
        assert_allclose(found.loglik[group], alone.loglik, rtol=1e-12)
        for key, value in alone.parameters.items():
            assert_allclose(
                np.sort(found.parameters[key][group], None), np.sort(value, None), rtol=1e-6
            )


@pytest.mark.parametrize("sites", [30, 200])
def test_many_estimates_on_their_bound(sites):
    y, site = np.random.default_rng(0).poisson(0.4, 3 * sites), np.arange(3 * sites) % sites
    found = probserve.model_fit(f"parameter m[{sites}] > 0; y ~ poisson(m[i])", {"y": y, "i": site})
    assert (found.status, found.reason) == (1, 0)
    assert_allclose(found.parameters["m"], np.bincount(site, y) / 3, rtol=1e-7)


def test_hessians_beyond_the_machine_are_refused():
    with pytest.raises(probserve.TooLarge, match="memory"):
        probserve.model_fit("parameter u[1e6]; u ~ normal(0, 1)")


def test_a_bad_group_spoils_no_other():
    data = {"c": [3, 5, -1, 2, 0, 0, 4, np.nan], "t": [1, 1, 1, 1, 1, 1, 2, 1]}
    text = "parameter m > 0; mean = m * exp(log(t)); total = sum(mean); c ~ poisson(mean)"
    groups, outputs = [0, 0, 1, 1, 2, 2, 3, 3], ["mean", "total"]
    found = probserve.model_fit(text, data, {"m": 1}, groups=groups, outputs=outputs)
    assert (found.status.tolist(), found.reason.tolist(), found.missing) == (
        [0, 2, 1, 0],
        [0, 3, 0, 0],
        1,
    )
    assert_allclose(found.outputs["mean"], [4, 4, np.nan, np.nan, 0, 0, 4, 2])
    assert_allclose(found.output_errors["total"][[0, 1, 3]], [np.sqrt(8), np.nan, 3], rtol=1e-6)
    assert_array_equal(probserve.model_fit(text, {"c": [], "t": []}, groups=[]).status, [])


def slow_fit():
    data = {"y": np.random.default_rng(0).normal(size=10**6), "site": np.arange(10**6) % 1500}
    return {
        "model": "parameter u[1500]; y ~ student_t(4, u[site], 1, observed=y < 1)",
        "data": data,
    }


def test_a_fit_stops_at_a_deadline():
    job = read_arguments(*flattened(OPERATIONS["model_fit"], slow_fit())).job()
    with pytest.raises(TooSlow):
        default_engine().run(job, Cancellation(time.monotonic() + 0.3))


def test_a_fit_stops_at_ctrl_c():
    request, before = slow_fit(), signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 1)
    try:
        with pytest.raises(KeyboardInterrupt):
            probserve.model_fit(**request)
    finally:
        signal.signal(signal.SIGALRM, before)
