"""`model_loglik`, against `loglik`, SciPy and mpmath."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import probserve
from probserve import library
from probserve.distributions import DISTRIBUTIONS
from tests.models.random_models import RandomModel
from tests.support import backends
from tests.support.memory import peak_of

NAMES = [name for name, each in DISTRIBUTIONS.items() if each.tails]
ZERO_INFLATED = """parameter b[2]; parameter g; parameter alpha > 0; parameter u[3]
y ~ zero_inflated(sigmoid(g * x), generalized_negative_binomial(exp(X @ b + u[site]), alpha))"""
AT = {"b": [0.5, 0.2], "g": -0.3, "alpha": 0.4, "u": [0, 0.1, -0.2]}


def counts(rows):
    rng = np.random.default_rng(0)
    data = {"y": rng.poisson(2, rows), "x": rng.normal(size=rows), "X": rng.normal(size=(rows, 2))}
    return data | {"site": rng.integers(3, size=rows)}


def flat(result):
    return np.hstack([result.loglik, *result.gradients.values()])


@pytest.mark.parametrize("seed", range(40))
def test_a_random_model_and_its_gradient(kernels, seed):
    model = RandomModel(seed, np, special)
    at, found = model.parameters, probserve.model_loglik(model.text, model.data, model.parameters)
    assert_allclose(found.loglik, model.loglik(at), rtol=1e-12)
    way = {name: model.rng.normal(size=each.shape) for name, each in at.items()}
    ahead, behind = (model.loglik({n: at[n] + step * way[n] for n in at}) for step in (1e-6, -1e-6))
    slope = sum((found.gradients[name] * way[name]).sum() for name in at)
    assert_allclose(slope, (ahead - behind) / 2e-6, rtol=1e-6, atol=1e-8 * abs(found.loglik))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("seen", ["exact", "observed", "interval", "truncated", "all"])
def test_each_distribution_agrees_with_loglik(kernels, name, seen):
    distribution, rng = DISTRIBUTIONS[name], np.random.default_rng(1)
    at = {each.name: each.example[0] for each in distribution.parameters}
    per = {distribution.per.name: np.full(90, 9.0)} if distribution.per else {}
    x = probserve.draw(name, 90, seed=1, **at, **dict.fromkeys(per, 9)).sample
    unit = 1 if distribution.is_discrete else 0.1
    ends = x - rng.choice([0, unit, np.nan], 90), x + rng.choice([0, unit, np.inf], 90)
    inputs = {"sample": x, "weights": rng.integers(3, size=90), **per}
    if seen == "observed":
        inputs |= {"sample": x - unit * (known := rng.integers(2, size=90)), "observed": 1 - known}
    if seen in ("interval", "all"):
        inputs |= {"sample": ends[0], "sample_upper": ends[1]}
    if seen in ("truncated", "all"):
        inputs |= {"truncated_below": x - 2.5 * unit, "truncated_above": x.max() + 3 * unit}
    expected = probserve.loglik(name, **inputs, **at, include_hessian=True)

    declared = "".join(
        f"parameter {e.name}{' > 0' * (e.domain.low == 0)}\n" for e in distribution.parameters
    )
    arguments = ", ".join(f"{key}={key}" for key in (*at, *inputs) if key != "sample")
    text = f"{declared}sample ~ {name}({arguments})"
    found = probserve.model_loglik(text, inputs, at, include_hessian=True)
    assert np.isfinite(found.loglik)
    assert_allclose(flat(found), flat(expected), rtol=1e-11, atol=1e-10)
    assert_allclose(found.hessian, expected.hessian, atol=1e-6 * np.abs(expected.hessian).max())


def log_choose(n, k):
    return mp.log(mp.binomial(n, k))


def log_sigmoid(x):
    return -mp.log1p(mp.exp(-x))


def log_normal(x, mu):
    return -((x - mu) ** 2) / 2 - mp.log(2 * mp.pi) / 2


FAR = {
    "0 ~ binomial(sigmoid(a))": lambda a: log_sigmoid(-a),
    "3 ~ binomial(1 - sigmoid(a), trials=7)": lambda a: (
        log_choose(7, 3) + 3 * log_sigmoid(-a) + 4 * log_sigmoid(a)
    ),
    "1 ~ binomial(1 / (1 + exp(-a)))": log_sigmoid,
    "0 ~ binomial(exp(a) / (exp(a) + 1))": lambda a: log_sigmoid(-a),
    "1 ~ binomial(0.5 * sigmoid(a))": lambda a: log_sigmoid(a) - mp.log(2),
    "0 ~ binomial(sigmoid(a), trials=2, observed=0)": lambda a: (
        log_sigmoid(a) + mp.log(1 + mp.exp(log_sigmoid(-a)))
    ),
    "2 ~ negative_binomial(3, sigmoid(a))": lambda a: (
        mp.log(6) + 3 * log_sigmoid(a) + 2 * log_sigmoid(-a)
    ),
    "2 ~ generalized_negative_binomial(exp(a), 0.5)": lambda a: (
        mp.log(3) + 2 * log_sigmoid(a - mp.log(2)) + 2 * log_sigmoid(mp.log(2) - a)
    ),
    "1 ~ poisson(exp(-abs(a)))": lambda a: -abs(a) - mp.exp(-abs(a)),
    "2 ~ poisson(3 * exp(-abs(a)) / 2, exposure=4)": lambda a: (
        mp.log(18) - 2 * abs(a) - 6 * mp.exp(-abs(a))
    ),
    "1 ~ poisson(exp(2 * a) / (exp(a) + exp(2 * a)))": lambda a: (
        log_sigmoid(a) - mp.exp(log_sigmoid(a))
    ),
    "2 ~ hurdle(0.5, poisson(exp(-abs(a))))": lambda a: (
        -2 * abs(a) - mp.log(4 * mp.expm1(mp.exp(-abs(a))))
    ),
    "2 ~ exponential(exp(-abs(a)))": lambda a: -abs(a) - 2 * mp.exp(-abs(a)),
    "0 ~ normal(0, sqrt(exp(a)))": lambda a: log_normal(0, 0) - a / 2,
    "1 ~ gamma(2, 2 / exp(abs(a)))": lambda a: mp.log(4) - 2 * abs(a) - 2 * mp.exp(-abs(a)),
    "1 ~ weibull(2, exp(abs(a)))": lambda a: mp.log(2) - 2 * abs(a) - mp.exp(-2 * abs(a)),
    "0.5 ~ beta(sigmoid(a), 1)": lambda a: (
        log_sigmoid(a) + (1 - mp.exp(log_sigmoid(a))) * mp.log(2)
    ),
    "0 ~ mixture(sigmoid(a), normal(70, 1), normal(0, 1))": lambda a: mp.log(
        mp.exp(log_sigmoid(a) + log_normal(0, 70)) + mp.exp(log_sigmoid(-a) + log_normal(0, 0))
    ),
    "1 ~ zero_inflated(sigmoid(a), poisson(1))": lambda a: log_sigmoid(-a) - 1,
    "0 ~ hurdle(sigmoid(a), gamma(2, 1))": log_sigmoid,
}


@pytest.mark.parametrize("statement", FAR)
def test_exp_and_sigmoid_lose_nothing(kernels, statement):
    for a in (-2000, -800, -301, -299, -40, 1e-3, 40, 299, 301, 800, 2000):
        found = probserve.model_loglik(f"parameter a; {statement}", parameters={"a": a})
        with mp.workdps(60):
            expected = [FAR[statement](mp.mpf(a)), mp.diff(FAR[statement], a, h=1e-20)]
        assert_allclose(flat(found), np.float64(expected), rtol=1e-12, atol=1e-12, err_msg=str(a))


def test_logarithms_of_exp_and_sigmoid():
    text = "parameter a[2]; p = sigmoid(a); z = log(exp(a)) + log(p) + log1p(exp(a)); w = log(p[1])"
    found = probserve.model_loglik(text, parameters={"a": [800, -800]}, outputs=["z", "w"]).outputs
    assert (found["z"].tolist(), found["w"]) == ([1600, -1600], -800)


@pytest.mark.parametrize(
    ("start", "width"), [(0.3, 1e-13), (40, 1e-9), (-40, 1e-5), (3, 1e-3), (40, 1), (-1, 3)]
)
def test_an_interval_keeps_its_digits(start, width):
    data = {"low": start, "high": start + width}
    found = probserve.model_loglik(
        "parameter m; low ~ normal(m, 1, sample_upper=high)", data, {"m": 0}
    )
    with mp.workdps(500):
        low, high = map(mp.mpf, data.values())
        chance = mp.ncdf(high) - mp.ncdf(low)
        expected = mp.log(chance), (mp.npdf(low) - mp.npdf(high)) / chance
    assert_allclose(flat(found), np.float64(expected), rtol=1e-11)


def test_a_narrow_interval_of_counts():
    found = probserve.model_loglik("1e12 ~ poisson(1e12, sample_upper=1e12 + 5.5)").loglik
    expected = probserve.pdf("poisson", 1e12 + np.arange(1, 6), lam=1e12).density.sum()
    assert_allclose(found, np.log(expected), rtol=1e-13)


Y, GAMMA, POISSON = np.array([0.0, 1, 3]), stats.gamma(0.5), stats.poisson(2)
COMBINED = {
    "zero_inflated(0.3, gamma(0.5, 1))": np.r_[0.3, 0.7 * GAMMA.pdf(Y[1:])],
    "hurdle(0.3, gamma(0.5, 1))": np.r_[0.3, 0.7 * GAMMA.pdf(Y[1:])],
    "hurdle(0.3, zero_inflated(0.9, normal(0, 1)))": np.r_[0.3, 0.7 * stats.norm.pdf(Y[1:])],
    "hurdle(0.3, poisson(1), exposure=2)": np.r_[0.3, 0.7 * POISSON.pmf(Y[1:]) / POISSON.sf(0)],
    "hurdle(0.3, poisson(2), observed=0)": 0.7 * POISSON.sf(Y) / POISSON.sf(0),
    "zero_inflated(0.3, poisson(2, observed=0, weights=2))": (0.7 * POISSON.sf(Y)) ** 2,
    "zero_inflated(0.3, poisson(2, truncated_above=3))": 0.3 * (Y == 0)
    + 0.7 * POISSON.pmf(Y) / POISSON.cdf(3),
    "zero_inflated(0.3, poisson(2), truncated_above=3)": (0.3 * (Y == 0) + 0.7 * POISSON.pmf(Y))
    / (0.3 + 0.7 * POISSON.cdf(3)),
    "mixture(0.4, hurdle(0.5, exponential(1)), exponential(1))": np.r_[0.2, 0.8 * np.exp(-Y[1:])],
    "mixture(0.4, exponential(1, observed=0), exponential(2, observed=0))": 0.4 * np.exp(-Y)
    + 0.6 * np.exp(-2 * Y),
    "mixture(0.4, uniform(2, 4), uniform(0, 1), sample_upper=y + 0.5)": [0.3, 0, 0.1],
}


@pytest.mark.parametrize("law", COMBINED)
def test_combined_laws(law):
    found = probserve.model_loglik(f"y ~ {law}", {"y": Y}, groups=[0, 1, 2]).loglik
    assert_allclose(np.exp(found), COMBINED[law], rtol=1e-13)


@pytest.mark.parametrize("w", [0, 1])
def test_a_mixtures_gradient_at_an_end(w):
    text = "parameter w; 0 ~ mixture(w, normal(0, 1), normal(1, 1))"
    first, second = stats.norm.pdf([0, 1])
    found = probserve.model_loglik(text, parameters={"w": w})
    assert_allclose(found.gradients["w"], (first - second) / (first if w else second))


@pytest.mark.parametrize(
    "law",
    [
        "normal(0, a * x)",
        "normal(log(a * x), 1)",
        "uniform(0, a * x)",
        "poisson(a * x * exp(-900))",
        "poisson(a * x, exposure=a * x)",
        "binomial(exp(a * x * 400))",
        "mixture(a * x, normal(0, 1), normal(0, 2))",
        "mixture(1, normal(0, 1), normal(0, a * x))",
        "zero_inflated(1 - a * x, poisson(1))",
        "exponential(a, truncated_above=a - 1)",
    ],
)
def test_outside_a_domain(law):
    found = probserve.model_loglik(
        f"parameter a > 0; 1 ~ {law}", {"x": [1, -1]}, {"a": 0.5}, include_hessian=True
    )
    assert (*flat(found), found.hessian) == (-np.inf, 0, 0)


def test_the_branch_not_taken_adds_nothing():
    text = "parameter a; 0 ~ normal(where(x > 0, sqrt(a * x) + log(a * x), a), 1)"
    found = probserve.model_loglik(text, {"x": [-1, 0, 1]}, {"a": 1}, include_hessian=True)
    assert_allclose([found.gradients["a"], found.hessian.item()], [-3.5, -3], rtol=1e-8)


@pytest.mark.parametrize("name", ["y", "x", "X", "site"])
def test_nan_drops_an_observation(name):
    data, lost = {n: each.astype(float) for n, each in counts(700).items()}, [0, 255, 256, 699]
    expected = probserve.model_loglik(
        ZERO_INFLATED, {n: np.delete(a, lost, 0) for n, a in data.items()}, AT
    )
    data[name].reshape(700, -1)[lost, -1] = np.nan
    found = probserve.model_loglik(ZERO_INFLATED, data, AT)
    assert (found.missing, expected.missing) == (4, 0)
    assert_allclose(flat(found), flat(expected), rtol=1e-12)


@pytest.mark.parametrize(
    ("text", "kept", "missing"),
    [
        ("y ~ exponential(1); z ~ exponential(1)", 1 + 2 + 4 + 1 + 4, 1),
        ("y ~ exponential(1 + 0 * (z > 0))", 1 + 4, 1),
        ("y ~ exponential(1, weights=z)", 1 + 16, 1),
        ("y ~ exponential(z[i] / z[i])", 1 + 2, 1),
        ("y ~ exponential(z[1])", 0, 3),
        ("z ~ exponential(1, sample_upper=z)", 1 + 4, 1),
        ("y ~ exponential(1, sample_upper=z)", 1 + 2 + 4, 0),
        ("y ~ exponential(y - 2, weights=y > 2)", 8 - np.log(2), 0),
    ],
)
def test_which_observations_are_dropped(text, kept, missing):
    found = probserve.model_loglik(text, {"y": [1, 2, 4], "z": [1, np.nan, 4], "i": [0, 2, 1]})
    assert (-found.loglik, found.missing) == (pytest.approx(kept), missing)


def test_groups_are_models_of_their_own():
    data, groups = counts(3000), np.random.default_rng(1).choice([0, 1, 3], 3000, p=[0.8, 0.1, 0.1])
    text, outputs = ZERO_INFLATED + "\nm = X @ b; share = u * sum(x) / len(x)", ["m", "share"]
    at = AT | {"g": [0.1, 0.2, 0.3, 0.4, np.nan], "u": np.arange(15).reshape(5, 3) / 20}
    found = probserve.model_loglik(
        text, data, at, groups=groups, outputs=outputs, include_hessian=True
    )
    for group in (0, 1, 3):
        own = {name: each[groups == group] for name, each in data.items()}
        alone = probserve.model_loglik(
            text, own, AT | {n: at[n][group] for n in "gu"}, outputs=outputs, include_hessian=True
        )
        assert_allclose(found.loglik[group], alone.loglik, rtol=1e-14)
        assert_allclose(found.gradients["b"][group], alone.gradients["b"], rtol=1e-12)
        assert_allclose(found.hessian[group], alone.hessian, atol=1e-6)
        assert_allclose(found.outputs["share"][group], alone.outputs["share"], rtol=1e-12)
    assert_allclose(found.outputs["m"], data["X"] @ AT["b"], atol=1e-15)
    assert_array_equal(found.loglik[[2, 4]], [0, np.nan])


@pytest.mark.parametrize("unit", [1e-15, 1e-12, 1e-9, 1e-4, 1, 1e9])
@pytest.mark.parametrize("slope", [0, 1e-80, 1e-9, 0.7])
def test_the_hessian_whatever_the_units(unit, slope):
    x = np.random.default_rng(0).normal(size=50)
    text, at = "parameter b[2]; y ~ binomial(sigmoid(b[0] + b[1] * x))", {"b": [0, slope / unit]}
    found = probserve.model_loglik(text, {"y": x > 0.5, "x": x * unit}, at, include_hessian=True)
    design, p = np.column_stack([x**0, x]), special.expit(slope * x)
    scaled = found.hessian / np.outer([1, unit], [1, unit])
    assert_allclose(scaled, -design.T * (p * (1 - p)) @ design, atol=1e-7)


@pytest.mark.parametrize("alpha", [0, 1e-12])
def test_the_hessian_at_the_end_of_a_domain(alpha):
    y, at = [0, 1, 5, 2], {"mu": 2, "alpha": alpha}
    text = "parameter mu > 0; parameter alpha > 0; y ~ generalized_negative_binomial(mu, alpha)"
    expected = probserve.loglik("generalized_negative_binomial", y, **at, include_hessian=True)
    found = probserve.model_loglik(text, {"y": y}, at, include_hessian=True)
    assert_allclose(found.hessian, expected.hessian, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("rows", range(1, 10))
def test_an_earlier_call_leaves_nothing_behind(kernels, rows):
    text, design = "parameter b[2]; 1 ~ normal(X @ b, 1)", np.ones((256, 2))
    for _ in range(5):
        probserve.model_loglik(text, {"X": design}, {"b": np.nan})
        found = probserve.model_loglik(text, {"X": design[:rows]}, {"b": 0})
        assert found.gradients["b"].tolist() == [rows, rows]


def test_sums_do_not_depend_on_the_threads(monkeypatch):
    data, results = counts(50_001), set()
    for threads in (1, 2, 5):
        engine = backends.engine(backends.kernel_backends()[0], threads)
        monkeypatch.setattr(library, "default_engine", lambda engine=engine: engine)
        found = probserve.model_loglik(ZERO_INFLATED, data, AT, include_hessian=True)
        results.add((*flat(found), *found.hessian.ravel()))
    assert len(results) == 1


@pytest.mark.filterwarnings("ignore:The likelihood rises")
@pytest.mark.parametrize("function", [probserve.model_loglik, probserve.model_fit])
def test_no_array_is_as_long_as_the_data(function):
    text = "parameter b[2]; parameter g; y ~ zero_inflated(sigmoid(g + x), poisson(exp(X @ b)))"
    data, at = counts(200_000), {"b": [0, 0], "g": 0}
    assert peak_of(lambda: function(text, data, at))[1] < 200_000
