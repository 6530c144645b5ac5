"""Tails and quantiles at the ends of supports, domains and dtypes; and their layouts."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import probserve
from probserve.distributions import DISTRIBUTIONS
from probserve.fields import EXPOSURE
from tests.support.distributions import everyday, example, input_names, trials_for
from tests.support.tails import COUNTS, NAMES

INF, NAN, LARGEST = np.inf, np.nan, np.finfo(float).max
ENDS = {"uniform": [0, 4], "normal": [-INF, INF], "beta": [0, 1], "binomial": [0, 20]}
ENDS |= {"student_t": [-INF, INF], "generalized_extreme_value": [-6, INF]}
ZERO_MEANS = [
    ("poisson", {"lam": 0}, {"lam": -1}),
    ("poisson", {"lam": 3, "exposure": 0}, {"lam": 0}),
    ("poisson", {"lam": 0, "exposure": 2}, {"lam": -2}),
    ("negative_binomial", {"k": 3, "p": 1}, {"k": 0, "p": 3}),
    ("generalized_negative_binomial", {"mu": 0, "alpha": 2}, {"mu": -1, "alpha": 0}),
    ("generalized_negative_binomial", {"mu": 0, "alpha": 0}, {"mu": -1, "alpha": 0}),
    ("binomial", {"p": 0, "trials": 7}, {"p": -7}),
    ("binomial", {"p": 0.3, "trials": 0}, {"p": 0}),
]
each_distribution = pytest.mark.parametrize("name", NAMES)
each_count = pytest.mark.parametrize("name", COUNTS)


def parameters_of(name):
    given = {key: value for key, value in example(name).items() if key != "sample"}
    return given | trials_for(name, 20)


@each_distribution
def test_beyond_the_support_a_tail_is_flat(backend, name):
    low, high = ENDS.get(name, [0, INF])
    x = [-INF, low - 0.5, low - (name in COUNTS), high, high + 1, INF]
    for function, want in ((probserve.cdf_grad, [0, 1]), (probserve.sf_grad, [1, 0])):
        for is_log in (False, True):
            result = function(name, x, **parameters_of(name), is_log=is_log)
            exact = np.repeat(want, 3)
            assert_array_equal(result.probability, np.where(exact, 0, -INF) if is_log else exact)
            assert not any(each.any() for each in result.gradients.values())


@each_count
def test_counts_are_steps_and_inclusive_moves_them(backend, name):
    def sf(x, **options):
        return probserve.sf_grad(name, x, **parameters_of(name), **options)

    assert_array_equal(sf([2, 2.5, 2.99, -0.0]).probability, sf([2, 2, 2, 0]).probability)
    inclusive = sf([3, 2.5, 0.5, 0, -0.5], inclusive=True)
    assert_array_equal(inclusive.probability, sf([2, 2, 0, -1, -1]).probability)
    assert not inclusive.gradients["sample"].any()


def test_inclusive_changes_nothing_for_a_continuous_distribution(backend):
    assert probserve.sf("uniform", 1, low=0, high=4, inclusive=True).probability == 0.75


@pytest.mark.parametrize(("name", "parameters", "gradients"), ZERO_MEANS)
def test_a_mean_of_zero(backend, name, parameters, gradients):
    cdf = probserve.cdf_grad(name, [-1, 0, 1, 50], **parameters, wrt=list(gradients))
    assert (cdf.probability.tolist(), cdf.gradients) == ([0, 1, 1, 1], gradients)
    sf = probserve.sf_grad(name, [-1, 0, 1, 50], **parameters, is_log=True)
    assert sf.probability.tolist() == [0, -INF, -INF, -INF]
    assert not any(each.any() for each in sf.gradients.values())
    for upper in (False, True):
        levels = np.linspace(0, 1, 101)
        assert not probserve.quantile(name, levels, **parameters, upper=upper).quantile.any()


@each_distribution
@pytest.mark.parametrize("repeats", [1, 50])
def test_zero_and_one_give_the_ends(backend, name, repeats):
    for upper, is_log in itertools.product([False, True], repeat=2):
        levels = np.tile([-INF, 0] if is_log else [0, 1], repeats)
        got = probserve.quantile(name, levels, **parameters_of(name), upper=upper, is_log=is_log)
        assert got.quantile.tolist() == ENDS.get(name, [0, INF])[:: -1 if upper else 1] * repeats


@pytest.mark.parametrize(
    ("level", "is_log"), [(-1e-300, False), (1.0000001, False), (INF, False), (1e-300, True)]
)
def test_a_probability_out_of_range_is_named(backend, level, is_log):
    with pytest.raises(probserve.InvalidInput) as refusal:
        probserve.quantile("poisson", [[NAN, 0, level]], lam=2, is_log=is_log)
    assert (refusal.value.field, list(refusal.value.index)) == ("probability", [0, 2])


@each_distribution
@pytest.mark.parametrize("length", [3, 100])
def test_nan_is_missing_and_harms_no_neighbour(backend, name, length):
    for spoiled in input_names(name):
        inputs = {key: np.full((2, 1), value) for key, value in parameters_of(name).items()}
        inputs["sample"] = np.tile(np.resize([0.5, 0, 1], length), (2, 1))
        inputs[spoiled][0, 0] = NAN
        is_missing = np.broadcast_to(np.isnan(inputs[spoiled]), (2, length))
        tail = probserve.cdf_grad(name, **inputs)
        quantile = probserve.quantile(name, inputs.pop("sample") / 2, **inputs).quantile
        for each in (tail.probability, tail.gradients["sample"], quantile):
            assert_array_equal(each, np.where(is_missing, NAN, each[1]))
            assert np.isfinite(each[1, 0])


@each_distribution
def test_a_zero_weight_adds_nothing_and_empty_is_valid(backend, name):
    parameters = parameters_of(name)
    weighted = probserve.sf_grad(name, [NAN, 1], **parameters, grad_output=[0, 2]).gradients
    plain = probserve.sf_grad(name, 1, **parameters).gradients
    keys = input_names(name)[1:]
    assert_allclose([weighted[key] for key in keys], [2 * plain[key] for key in keys])
    empty = probserve.cdf_grad(name, np.empty((2, 0)), **parameters)
    assert empty.probability.shape == (2, 0)
    assert not any(each.any() for each in empty.gradients.values())
    assert probserve.quantile(name, [], **parameters).quantile.shape == (0,)


@each_count
def test_groups_and_exposure_are_those_of_the_density(backend, name):
    rng = np.random.default_rng(0)
    inputs, groups = (
        everyday(name, [(90,), (4,), (4,)], rng),
        rng.integers(4, size=90),
    )
    x, mean = inputs.pop("sample"), input_names(name)[1]
    spread = {key: value[groups] for key, value in inputs.items()}
    exposure = rng.uniform(0.5, 2, 90) if DISTRIBUTIONS[name].per is EXPOSURE else None
    scale = 1 if exposure is None else exposure
    spread[mean] = spread[mean] * scale
    inputs |= (trials := trials_for(name, rng.integers(2, 9, 90)))
    got = probserve.cdf_grad(name, x, **inputs, groups=groups, exposure=exposure)
    want = probserve.cdf_grad(name, x, **spread, **trials)
    assert_array_equal(got.probability, want.probability)
    assert_allclose(got.gradients[mean], np.bincount(groups, want.gradients[mean] * scale))
    back = probserve.quantile(name, got.probability, **inputs, groups=groups, exposure=exposure)
    assert_array_equal(back.quantile, x)


def test_a_zero_partial_or_probability_outweighs_any_weight(backend):
    impossible = probserve.sf_grad("poisson", [1, 1], lam=0, grad_output=[INF, NAN], is_log=True)
    assert not any(each.any() for each in impossible.gradients.values())
    flat = probserve.cdf_grad("poisson", [1, 1], lam=[2, 2], grad_output=[INF, NAN]).gradients
    assert_array_equal(list(flat.values()), [[0, NAN], [-INF, NAN]])


def test_every_backend_answers_past_underflow_and_overflow(backend):
    levels = [-745, -746, -800]
    deep = probserve.quantile("gamma", levels, alpha=1e6, beta=1, is_log=True).quantile
    assert_allclose(deep, [962010, 961984, 960643], 1e-6)
    assert probserve.quantile("gamma", 0.5, alpha=1e-310, beta=1).quantile < 1e-320
    assert probserve.cdf("uniform", 0, low=-LARGEST, high=LARGEST).probability == 0.5
    assert probserve.cdf_grad("normal", 1e10, mu=0, sigma=1e-300).gradients["sigma"] == 0
    assert probserve.sf_grad("poisson", 0, lam=1e-310, is_log=True).gradients["sample"] == 0
    far = probserve.cdf("normal", -40, mu=0, sigma=1, is_log=True).probability
    assert far == pytest.approx(-804.6084420137538, 1e-14)


def test_one_probability_serves_each_exposure(backend):
    got = probserve.quantile("poisson", 0.9, lam=[2, 3], exposure=[10, 1]).quantile
    assert got.tolist() == [26, 5]


@pytest.mark.grid
@each_count
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("mean", [4, 3000])
def test_a_count_quantile_is_the_least_that_is_served_as_enough(backend, name, dtype, mean):
    """Long rows are looked up in a table, and a column is searched for."""
    parameters = {
        "poisson": {"lam": mean},
        "negative_binomial": {"k": 400, "p": 400 / (400 + mean)},
        "generalized_negative_binomial": {"mu": mean, "alpha": 2 / mean},
        "binomial": {"p": 0.25, "trials": 4 * mean},
    }[name]
    x = np.unique(np.arange(max(0, mean - 400), mean + 500).astype(dtype))[
        : 60 if mean < 9 else None
    ]
    for upper, is_log in itertools.product([False, True], repeat=2):
        tail = probserve.sf if upper else probserve.cdf
        served = tail(name, x, **parameters, is_log=is_log).probability
        low, high = (-INF, 0) if is_log else (0, 1)
        is_new = np.append(x[0] == 0, served[1:] != served[:-1]) & (low < served) & (served < high)
        levels, want = (np.resize(each[is_new], 1000) for each in (served, x))
        each_its_own = {key: np.full(1000, value, dtype) for key, value in parameters.items()}
        for given_parameters in (parameters, each_its_own):
            got = probserve.quantile(name, levels, **given_parameters, upper=upper, is_log=is_log)
            assert_array_equal(got.quantile, want, strict=True)


@each_distribution
def test_the_ends_of_float64_give_no_nan_and_stay_in_order(kernels, name):
    sizes = [5e-324, 1e-300, 1e-40, 0.5, 1, 33, 1e20, 1e46, 1e300, LARGEST]
    values = np.array([0, *sizes, -1, -LARGEST])
    entries = DISTRIBUTIONS[name].tail_formulas[0].inputs[1:]
    axes = [values[~each.domain.excludes(values)] for each in entries]
    grid = np.array([p for p in itertools.product(*axes) if name != "uniform" or p[0] < p[1]])
    parameters = {each.name: column for each, column in zip(entries, grid.T, strict=True)}
    x = np.tile([0, *sizes], (len(grid), 1))
    cdf, sf = probserve.cdf(name, x, **parameters), probserve.sf_grad(name, x, **parameters)
    assert_allclose(cdf.probability + sf.probability, 1, 1e-15)
    assert (cdf.probability[:, 1:] >= cdf.probability[:, :-1] * (1 - 1e-14)).all()
    assert not np.isnan(sf.gradients["sample"]).any()
    levels = [[-LARGEST, -1e6, -700, -3, -1e-3, -1e-300, -5e-324]]
    for upper in (False, True):
        got = probserve.quantile(name, levels, **parameters, upper=upper, is_log=True).quantile
        rising = got[:, ::-1] if upper else got
        is_in_order = rising[:, 1:] >= rising[:, :-1]
        assert (is_in_order | np.isclose(rising[:, 1:] / 4, rising[:, :-1] / 4, 1e-13, 0)).all()


def decades(low, high):
    return st.floats(low, high).map(lambda exponent: 10**exponent)


@each_distribution
@settings(max_examples=25)
@given(first=decades(-3, 9), second=decades(-3, 6), seed=st.integers(0, 99))
def test_tails_add_to_one_rise_and_invert(kernels, name, first, second, seed):
    xi = np.log10(second) / 4 - 0.5
    values = {
        "uniform": (-first, second),
        "negative_binomial": (first, 1 / (1 + second)),
        "lognormal": (np.log(first), second**0.1),
        "weibull": (second**0.3, first),
        "binomial": (1 / (1 + second),),
        "student_t": (first + 0.1, 0, second),
        **dict.fromkeys(("generalized_pareto", "generalized_extreme_value"), (first, second, xi)),
    }
    parameters = dict(zip(input_names(name)[1:], values.get(name, (first, second)), strict=False))
    parameters |= trials_for(name, round(first))
    levels = np.sort(np.random.default_rng(seed).random(40) ** 3)
    x = probserve.quantile(name, levels, **parameters).quantile
    assert (x[1:] >= x[:-1]).all()

    def cdf(at):
        return probserve.cdf(name, at, **parameters).probability

    assert_allclose(cdf(x) + probserve.sf(name, x, **parameters).probability, 1, 1e-15)
    if name in COUNTS:
        assert ((cdf(x - 1) < levels) & (levels <= cdf(x))).all()
    else:
        slack = (
            1e-10 * np.abs(x) + 1e-300 + 1e-14 * first * ("mu" in parameters or "low" in parameters)
        )
        assert ((cdf(x - slack) <= levels) & (levels <= cdf(x + slack))).all()
