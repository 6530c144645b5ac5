"""Draws follow their distributions, and depend only on the seed and their own positions."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import probserve
from probserve import library
from probserve.distributions import DISTRIBUTIONS
from probserve.engine.options import read_options
from probserve.engine.planning import make_job
from probserve.families import find_operation, operations_of
from tests.support import backends
from tests.support.distributions import everyday, example, input_names

MEAN_FORM = "generalized_negative_binomial"
# On both sides of each sampler's switch.
CASES = [
    ("uniform", (-1, 3), stats.uniform(-1, 4)),
    ("normal", (2, 3), stats.norm(2, 3)),
    ("exponential", (4,), stats.expon(scale=1 / 4)),
    *(("gamma", (a, 2), stats.gamma(a, scale=0.5)) for a in (0.02, 0.999, 1, 7, 1e12)),
    *(("poisson", (lam,), stats.poisson(lam)) for lam in (0.01, 5, 31.9, 32, 1e3, 1e5)),
    *(("negative_binomial", each, stats.nbinom(*each)) for each in ((0.05, 0.01), (9, 0.25))),
    (MEAN_FORM, (30, 0), stats.poisson(30)),
    (MEAN_FORM, (30, 2), stats.nbinom(0.5, 1 / 61)),
    ("lognormal", (2, 3), stats.lognorm(3, scale=np.exp(2))),
    *(("weibull", (k, 2), stats.weibull_min(k, scale=2)) for k in (0.1, 40)),
    *(("beta", each, stats.beta(*each)) for each in ((0.05, 0.7), (0.5, 30), (1, 1), (1e8, 3e8))),
    *(
        ("binomial", (p, n), stats.binom(n, p))
        for p, n in ((0.3, 1), (0.5, 47), (0.5, 48), (0.9, 250), (3e-12, 10**12), (0.2, 10**9))
    ),
    *(("student_t", (df, 1, 2), stats.t(df, 1, 2)) for df in (0.1, 1.999, 2, 30)),
    ("student_t", (np.inf, 1, 2), stats.norm(1, 2)),
    *(("generalized_pareto", (1, 2, xi), stats.genpareto(xi, 1, 2)) for xi in (-1.5, 0, 1.5)),
    *(
        ("generalized_extreme_value", (1, 2, xi), stats.genextreme(-xi, 1, 2))
        for xi in (-1.5, 0, 1.5)
    ),
]
each_distribution = pytest.mark.parametrize(
    "name", [each.subject for each in operations_of("draw")]
)


def parameters_of(name, shape=None, components=3):
    names = input_names(name)
    drawn = everyday(name, [shape or ()] * len(names), np.random.default_rng(0), components)
    return {key: (example(name) if shape is None else drawn)[key] for key in names[1:]}


def assert_follows(sample, truth):
    """A chi-squared test whose outermost bins expect 20 draws, so that it sees the tails."""
    tail = np.geomspace(20 / sample.size, 0.02, 8)
    edges = np.unique(truth.ppf([*tail, *np.linspace(0.05, 0.95, 19), *(1 - tail)]))
    edges = edges[truth.sf(edges) * sample.size > 10]
    expected = np.diff([0, *truth.cdf(edges), 1]) * sample.size
    found = np.bincount(np.searchsorted(edges, sample), minlength=len(expected))
    assert stats.chisquare(found, expected).pvalue > 1e-4


@pytest.mark.grid
@pytest.mark.parametrize(("name", "values", "truth"), CASES, ids=[str(c[:2]) for c in CASES])
def test_goodness_of_fit(backend, name, values, truth):
    size = 10_000 if backend == "scipy" else 100_000 if backends.cupy_of(backend) else 2_000_000
    parameters = dict(zip([*input_names(name)[1:], "trials"], values, strict=False))
    sample = probserve.draw(name, size, **parameters, seed=1).sample
    assert_follows(sample, truth)
    assert probserve.pdf(name, sample[:1000], **parameters).outside_support == 0


def test_a_vast_mean_keeps_its_spread(kernels):
    sample = probserve.draw("poisson", 50_000, lam=1e17, seed=1).sample
    assert_follows((sample - 1e17) / 1e17**0.5, stats.norm())


@pytest.mark.parametrize("alpha", [[0.2, 1, 30], np.linspace(0.1, 3, 70)], ids=len)
def test_a_dirichlets_components_are_betas(backend, alpha):
    sample = probserve.draw("dirichlet", 150_000 // len(alpha), alpha=alpha, seed=1).sample
    assert_allclose(sample.sum(1), 1, 1e-14)
    for j in (0, 1, -1):
        assert_follows(sample[:, j], stats.beta(alpha[j], np.sum(alpha) - alpha[j]))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("components", [2, 100])
def test_a_dirichlet_of_tiny_shapes_picks_a_corner(backend, dtype, components):
    for scale in (1e-5, 4 * float(np.finfo(dtype).smallest_subnormal)):
        alpha = np.resize([scale, 3 * scale], components).astype(dtype)
        sample = probserve.draw("dirichlet", 1000, alpha=alpha, seed=1).sample
        assert_allclose(sample.sum(1, float), 1, 2 * np.finfo(dtype).eps)
        assert sample[:, 1::2].sum(1, float).mean() == pytest.approx(0.75, abs=0.06)


def test_sets_draws_and_seeds_are_unrelated(backend):
    one, other = (
        probserve.draw("normal", 300, mu=np.zeros(300), sigma=1, seed=s).sample
        for s in (0, 1 << 32)
    )
    for a, b in ((one, other), (one[1:], one[:-1]), (one[:, 1:], one[:, :-1])):
        assert abs((a * b).mean()) < 4 / 300
    assert np.unique([one, other]).size == 2 * one.size


@pytest.mark.grid
@each_distribution
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_draw_depends_only_on_its_set_and_its_place(backend, name, dtype):
    parameters = parameters_of(name, (2, 35))

    def draw(size, first=0, change=lambda each: each):
        changed = {key: change(each) for key, each in parameters.items()}
        return probserve.draw(
            name, size, **changed, seed=7, first=first + 2**32 - 20, dtype=dtype
        ).sample

    whole = draw(131)
    assert (whole.shape[:3], whole.dtype) == ((2, 35, 131), dtype)
    parts = [draw(size, first) for first, size in ((0, 1), (1, 2), (3, 0), (3, 64), (67, 64))]
    assert_array_equal(np.concatenate(parts, 2), whole)
    assert_array_equal(draw(131, change=np.asfortranarray), whole)
    assert_array_equal(draw(5, change=lambda each: each[0, :3]), whole[0, :3, :5])
    assert_array_equal(draw(131, change=lambda each: each[0, 0]), whole[0, 0])
    flat = draw(9, change=lambda each: each.reshape(70, *each.shape[2:]))
    assert_array_equal(flat.reshape(whole[:, :, :9].shape), whole[:, :, :9])


@each_distribution
def test_later_rows_can_be_drawn_alone(backend, name):
    def draw(first_row):
        parameters = {key: each[first_row:] for key, each in parameters_of(name, (35,)).items()}
        operation = find_operation("draw", name)
        job = make_job(operation, parameters, read_options(operation, {"size": 3, "seed": 7}))
        return library.default_engine().run(replace(job, first_row=first_row)).tensors["sample"]

    assert_array_equal(draw(20), draw(0)[20:])


@pytest.mark.parametrize(("name", "key"), [("gamma", "alpha"), ("poisson", "lam")])
def test_a_neighbour_that_takes_another_sampler_changes_nothing(kernels, name, key):
    sizes = np.resize([0.3, 5, 100], 600)
    mixed = probserve.draw(name, **parameters_of(name) | {key: sizes}, seed=3).sample
    for size in (0.3, 5, 100):
        alike = probserve.draw(name, **parameters_of(name) | {key: np.full(600, size)}, seed=3)
        assert_array_equal(mixed[sizes == size], alike.sample[sizes == size])


@each_distribution
@pytest.mark.parametrize("components", [3, 100])
def test_threads_change_nothing_and_devices_only_the_rounding(
    kernels, name, components, monkeypatch
):
    parameters = parameters_of(name, (7,), components)
    size = 30_000 // (components if name == "dirichlet" else 4)
    got = probserve.draw(name, size, **parameters, seed=5).sample
    for other, tolerance in ((kernels, 0), ("baseline", 1e-12)):
        engine = backends.engine(other, threads=1)
        monkeypatch.setattr(library, "default_engine", lambda engine=engine: engine)
        want = probserve.draw(name, size, **parameters, seed=5).sample
        assert_allclose(got, want, tolerance, tolerance)


@each_distribution
def test_a_fresh_seed_is_given_back(backend, name):
    first, second = (probserve.draw(name, 40, **parameters_of(name)) for _ in range(2))
    assert first.seed != second.seed
    assert_array_equal(
        probserve.draw(name, 40, **parameters_of(name), seed=first.seed).sample, first.sample
    )


@each_distribution
def test_a_missing_parameter_spoils_its_own_set_and_a_bad_one_is_named(backend, name):
    for key in input_names(name)[1:]:
        parameters = parameters_of(name, (3,))
        want = probserve.draw(name, 5, **parameters, seed=1).sample
        want[1], parameters[key].reshape(3, -1)[1, 0] = np.nan, np.nan
        assert_array_equal(probserve.draw(name, 5, **parameters, seed=1).sample, want)
        parameters[key][2] = -np.inf
        for size in (5, 0):
            with pytest.raises(probserve.InvalidInput) as refusal:
                probserve.draw(name, size, **parameters)
            assert (refusal.value.field, refusal.value.index[0]) == (key, 2)


def test_high_must_exceed_low(backend):
    with pytest.raises(probserve.InvalidInput, match=r"high\[1\] must be greater than low"):
        probserve.draw("uniform", 3, low=1, high=[2, 1])


@pytest.mark.parametrize(
    ("name", "mean", "rest"), [("poisson", "lam", {}), (MEAN_FORM, "mu", {"alpha": 0.5})]
)
def test_an_exposure_lines_up_like_a_parameter(backend, name, mean, rest):
    got = probserve.draw(name, 50, **{mean: [[1, 8]]}, **rest, exposure=[0, 2, 4], seed=1).sample
    want = probserve.draw(name, 50, **{mean: np.outer([0, 2, 4], [1, 8])}, **rest, seed=1).sample
    assert_array_equal(got, want)
    assert not got[0].any()


@each_distribution
@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_extreme_parameters_stay_in_the_support(kernels, name, dtype):
    limits = np.finfo(dtype)
    values = np.array(
        [-limits.max, 0, limits.smallest_subnormal, limits.tiny, 1, 40, limits.max], dtype
    )
    axes = [values[~each.domain.excludes(values)] for each in DISTRIBUTIONS[name].parameters]
    grid = np.array(
        [
            p
            for p in itertools.product(*axes * (1 + (name == "dirichlet")))
            if name != "uniform" or p[0] < p[1]
        ]
    )
    parameters = dict(
        zip(input_names(name)[1:], [grid] if name == "dirichlet" else grid.T, strict=True)
    )
    sample = probserve.draw(name, 100, **parameters, seed=1).sample
    assert np.isfinite(sample).all()
    assert probserve.pdf(name, sample, **parameters, is_log=True).outside_support == 0


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("lognormal", (-700, 100)),
        ("generalized_pareto", (100, 0.7, -9)),
        ("generalized_extreme_value", (0.1, 0.7, -9)),
        ("generalized_extreme_value", (-3, 0.7, 60)),
    ],
)
def test_rounding_takes_no_draw_past_an_end_that_many_are_near(backend, name, values, dtype):
    parameters = dict(zip(input_names(name)[1:], values, strict=True), dtype=dtype)
    sample = probserve.draw(name, 2000, **parameters, seed=1).sample
    assert probserve.pdf(name, sample, **parameters).outside_support == 0
