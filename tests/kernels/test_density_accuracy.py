import itertools

import numpy as np
import pytest

import probserve
from probserve.distributions import DISTRIBUTIONS
from tests.support.accuracy import EVERYDAY, PROMISED, assert_accurate, drawn_points
from tests.support.distributions import ENTRIES, everyday, input_names

each_distribution = pytest.mark.parametrize("name", DISTRIBUTIONS)
each_precision = pytest.mark.parametrize("dtype", ["float64", "float32"])
COUNTS = [name for name, entry in ENTRIES.items() if entry.is_discrete]


def columns(points, dtype="float64"):
    return [np.array(column, dtype) for column in zip(*points, strict=True)]


@each_distribution
@each_precision
@pytest.mark.parametrize("ranges", [EVERYDAY, PROMISED], ids=["everyday", "promised"])
def test_against_mpmath(kernels, name, dtype, ranges):
    assert_accurate(name, drawn_points(name, dtype, ranges[dtype], 80))


def extreme_points(name, dtype):
    info = np.finfo(dtype)
    least, small, large = info.smallest_subnormal * 3, info.tiny * 1e3, info.max / 1.5
    sizes = (least, small, 0.75, large)
    if name == "uniform":
        return [(0, -large, large), (least, 0, least * 2), (large, 0, large), (0, -small, small)]
    if name == "normal":
        return list(itertools.product((0, least, large), (-large, small, 1), sizes))
    if name == "dirichlet":
        samples = ((least, 1), (small, 1), (0.25, 0.75))
        return list(itertools.product(samples, itertools.product((least, 3, large), repeat=2)))
    if name == "beta":
        return list(itertools.product((least, small, 0.75), (least, 2, large), sizes))
    if name == "binomial":
        return list(itertools.product((0, 1), (least, small, 0.75)))
    if name == "lognormal":
        return list(itertools.product(sizes, (-large, small, 1), sizes))
    if name == "student_t":
        return list(itertools.product((3, large), (least, 3, large), (-large, 0), (least, 0.75)))
    if name.endswith(("pareto", "value")):
        return list(itertools.product(sizes, (-large, 0), sizes, (0, least, 0.5, large)))
    samples = (0, 1, 3, large) if ENTRIES[name].is_discrete else sizes
    last = (least, small, 0.75) if name == "negative_binomial" else sizes
    first = [(least, 2, large)] * (len(input_names(name)) - 2)
    return list(itertools.product(samples, *first, last))


@pytest.mark.grid
@each_distribution
@each_precision
def test_nothing_overflows_or_underflows_where_the_answer_fits(kernels, name, dtype):
    # Beyond the promised range, logarithms of this size can cancel, and leave their rounding.
    largest_log = -np.log(float(np.finfo(dtype).smallest_subnormal))
    assert_accurate(name, columns(extreme_points(name, dtype), dtype), allowed=largest_log)


@each_precision
def test_every_listed_factorial_and_the_first_beyond(kernels, dtype):
    counts = np.arange(1030.0)
    assert_accurate("poisson", columns(zip(counts, counts + 0.5, strict=True), dtype), allowed=2)


@each_precision
def test_a_gamma_of_shape_one_starts_where_the_exponential_does(kernels, dtype):
    rates, options = np.geomspace(0.1, 10, 51), {"is_log": True, "dtype": dtype}
    gamma = probserve.pdf("gamma", 0, alpha=1, beta=rates, **options)
    exponential = probserve.pdf("exponential", 0, lam=rates, **options)
    np.testing.assert_array_equal(gamma.density, exponential.density)


@each_precision
def test_a_dispersion_whose_inverse_is_subnormal(kernels, dtype):
    info = np.finfo(dtype)
    points = [(x, mu, info.max / 3 / x) for x in (1, 4) for mu in (info.tiny * 4, 0.25)]
    largest_log = -np.log(float(info.smallest_subnormal))
    assert_accurate("generalized_negative_binomial", columns(points, dtype), allowed=largest_log)


@pytest.mark.parametrize(
    ("name", "point"),
    [
        ("normal", (1.71e12, 1.7e12, 1e10)),
        ("gamma", (3e20, 2, 1e-20)),
        ("gamma", (3e-20, 2, 1e20)),
        ("gamma", (1e-42, 1.5, 2)),
        ("gamma", (3e-45, 2.75, 2)),
        ("dirichlet", ((1e-42, 1), (1.25, 2))),
        ("dirichlet", ((1e-42, 1), (0.5, 2))),
    ],
)
def test_float32_in_large_and_small_units(kernels, name, point):
    assert_accurate(name, columns([point], "float32"))


@pytest.mark.parametrize(
    ("name", "point"),
    [
        ("normal", (38.7e-20, 0, 1e-20)),
        ("normal", (39e-150, 0, 1e-150)),
        ("gamma", (1e-200, 3, 1)),
        ("exponential", (800e-60, 1e60)),
        ("poisson", (4, 1e-90)),
        ("negative_binomial", (2, 4, 1e-90)),
        ("generalized_negative_binomial", (4, 1e-90, 2)),
        ("dirichlet", ((1e-200, 1), (3, 2))),
    ],
)
def test_a_gradient_survives_a_density_that_underflows(kernels, name, point):
    assert_accurate(name, columns([point]))


@each_precision
@pytest.mark.parametrize("name", ["gamma", "negative_binomial", "generalized_negative_binomial"])
def test_both_sides_of_the_switch_at_shape_one(kernels, name, dtype):
    shapes = 1 + np.finfo(dtype).eps * np.array([-1e4, -1, 0, 1, 1e4])
    points = [(x, shape, 0.4) for x in (1, 2, 7) for shape in shapes]
    if name == "generalized_negative_binomial":
        points = [(x, other, shape) for x, shape, other in points]
    assert_accurate(name, columns(points, dtype))


@pytest.mark.parametrize("name", [name for name in COUNTS if name != "binomial"])
def test_unchecked_counts_may_be_fractional_or_negative(kernels, name):
    parameters = [each.example[0] for each in DISTRIBUTIONS[name].parameters]
    samples = (1e-9, 0.25, 0.999, 2.5, 1e6 + 0.5, -0.25, -1.5, -2.75, -7.125)
    assert_accurate(name, columns([(x, *parameters) for x in samples]), check_support=False)


def test_unchecked_dirichlet_may_be_far_from_the_simplex(kernels):
    samples = ((1, 2), (0.6, 0.85), (0.6, 0.95), (1e12, 3), (1e-9, 1e-12))
    points = itertools.product(samples, ((2.5, 2.5), (1e9, 3e9), (0.01, 1)))
    assert_accurate("dirichlet", columns(points), check_support=False)


@each_distribution
def test_float16_is_rounded_once(backend, name):
    inputs = everyday(name, [(5, 300), (5,), (5,)], np.random.default_rng(1))
    halves = {key: value.astype(np.float16) for key, value in inputs.items()}
    got = probserve.pdf_grad(name, **halves, is_log=True, check_support=False)
    want = probserve.pdf_grad(name, **halves, is_log=True, dtype="float64", check_support=False)
    for half, double in zip(
        (got.density, *got.gradients.values()),
        (want.density, *want.gradients.values()),
        strict=True,
    ):
        assert half.dtype == np.float16
        last_place = np.spacing(np.abs(half)).astype(float)
        assert (np.abs(half - double) <= last_place / 2 + 1e-5 * (1 + np.abs(double))).all()
