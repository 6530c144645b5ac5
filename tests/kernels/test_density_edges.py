import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probserve
from probserve.distributions import DISTRIBUTIONS
from tests.support.distributions import ENTRIES, example, input_names, trials_for

pytestmark = pytest.mark.usefixtures("backend")
each_distribution = pytest.mark.parametrize("name", DISTRIBUTIONS)
each_dtype = pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])
log_or_not = pytest.mark.parametrize("is_log", [True, False])
inf, nan, log = np.inf, np.nan, np.log
ROWS = 37


def repeated(name, dtype):
    """The example point, with its own copy of every input in each row."""
    return {key: np.stack([value] * ROWS).astype(dtype) for key, value in example(name).items()}


def outputs(result):
    return [result.density, *result.gradients.values()]


def assert_only_row_differs(result, clean, row):
    for got, want in zip(outputs(result), outputs(clean), strict=True):
        assert_array_equal(np.delete(got, row, 0), np.delete(want, row, 0))


def outside_samples(name):
    shape = example(name)["sample"].shape
    return [*ENTRIES[name].outside, np.full(shape, inf), np.full(shape, -inf)]


@each_distribution
@each_dtype
@log_or_not
def test_outside_the_support(name, dtype, is_log):
    options = {"is_log": is_log, **trials_for(name, 1)}
    clean = probserve.pdf_grad(name, **repeated(name, dtype), **options)
    for sample, row in zip(outside_samples(name), (0, 36, 33, 5, 16, 31), strict=False):
        inputs = repeated(name, dtype)
        inputs["sample"][row] = sample
        result = probserve.pdf_grad(name, **inputs, **options)
        assert result.density[row] == (-inf if is_log else 0)
        assert result.outside_support == 1
        assert all((gradient[row] == 0).all() for gradient in result.gradients.values())
        assert_only_row_differs(result, clean, row)
        assert_array_equal(probserve.pdf(name, **inputs, **options).density, result.density)


@each_distribution
@each_dtype
@log_or_not
@pytest.mark.parametrize("check_support", [True, False])
def test_nan_in_any_input_spoils_its_own_element_alone(name, dtype, is_log, check_support):
    options = {"is_log": is_log, "check_support": check_support}
    clean = probserve.pdf_grad(name, **repeated(name, dtype), **options)
    for key in input_names(name):
        inputs = repeated(name, dtype)
        inputs[key].reshape(ROWS, -1)[9, 0] = nan
        result = probserve.pdf_grad(name, **inputs, **options)
        assert all(np.isnan(output[9]).all() for output in outputs(result)), key
        assert result.outside_support == 0
        assert_only_row_differs(result, clean, 9)


@each_distribution
def test_a_missing_parameter_outranks_the_support(name):
    for key in input_names(name)[1:]:
        inputs = example(name) | {"sample": outside_samples(name)[0]}
        result = probserve.pdf(name, **inputs | {key: inputs[key] * nan})
        assert np.isnan(result.density)
        assert result.outside_support == 0


@each_distribution
@log_or_not
def test_what_a_sum_takes_in(name, is_log):
    point = example(name)
    inside, outside = point["sample"], outside_samples(name)[0]
    alone = probserve.pdf_grad(name, **point, is_log=is_log).gradients
    batch = point | {"sample": np.stack([inside, inside * nan, outside])}
    masked = probserve.pdf_grad(name, **batch, is_log=is_log, grad_output=[2, 0, nan]).gradients
    spoiled = probserve.pdf_grad(name, **batch, is_log=is_log).gradients
    assert (masked["sample"][1:] == 0).all()
    for key in input_names(name)[1:]:
        assert_allclose(masked[key], 2 * alone[key], rtol=1e-15)
        assert np.isnan(spoiled[key]).all()


# The inputs; then the log density, and its slope in each of them.
LIMITS = [
    ("uniform", (1, 1, 5), (-log(4), 0, 0.25, -0.25)),
    ("uniform", (5, 1, 5), (-log(4), 0, 0.25, -0.25)),
    ("exponential", (0, 2), (log(2), -2, 0.5)),
    ("exponential", (-0.0, 2), (log(2), -2, 0.5)),
    ("gamma", (0, 1, 2), (log(2), -2, -inf, 0.5)),
    ("gamma", (0, 3, 2), (-inf, 0, 0, 0)),
    ("gamma", (0, 0.5, 2), (inf, -inf, -inf, 0.25)),
    ("gamma", (-0.0, 0.5, 2), (inf, -inf, -inf, 0.25)),
    ("poisson", (0, 0), (0, 0, -1)),
    ("poisson", (-0.0, 3), (-3, 0, -1)),
    ("poisson", (2, 0), (-inf, 0, 0)),
    ("negative_binomial", (0, 3, 1), (0, 0, 0, 3)),
    ("negative_binomial", (2, 3, 1), (-inf, 0, 0, 0)),
    ("negative_binomial", (0, 0.5, 0.25), (-log(2), 0, -log(4), 2)),
    ("generalized_negative_binomial", (0, 0, 2), (0, 0, -1, 0)),
    ("generalized_negative_binomial", (0, 0, 0), (0, 0, -1, 0)),
    ("generalized_negative_binomial", (1, 0, 2), (-inf, 0, 0, 0)),
    ("generalized_negative_binomial", (3, 0, 0), (-inf, 0, 0, 0)),
    ("generalized_negative_binomial", (0, 3, 0), (-3, 0, -1, 4.5)),
    ("generalized_negative_binomial", (1, 4, 0), (log(4) - 4, 0, -0.75, 4)),
    ("generalized_negative_binomial", (3, 2, 0), (log(8 / 6) - 2, 0, 0.5, -1)),
    ("dirichlet", ((0, 1), (1, 2)), (log(2), (0, 1), (-inf, 0.5))),
    ("dirichlet", ((0, 1), (3, 2)), (-inf, (0, 0), (0, 0))),
    ("dirichlet", ((0, 1), (0.5, 1)), (inf, (-inf, 0), (-inf, 2 - 2 * log(2)))),
    ("dirichlet", ((0, 0, 1), (0.5, 2, 1)), (nan, (nan,) * 3, (nan,) * 3)),
    ("weibull", (0, 1, 2), (-log(2), -0.5, -inf, -0.5)),
    ("weibull", (0, 3, 2), (-inf, 0, 0, 0)),
    ("weibull", (-0.0, 0.5, 2), (inf, -inf, -inf, -0.25)),
    ("beta", (0, 1, 2), (log(2), -1, -inf, 0.5)),
    ("beta", (1, 2, 1), (log(2), 1, 0.5, -inf)),
    ("beta", (0, 3, 0.5), (-inf, 0, 0, 0)),
    ("beta", (1, 1, 0.5), (inf, inf, 2 - 2 * log(2), -inf)),
    ("binomial", (0, 0), (0, 0, -1)),
    ("binomial", (1, 1), (0, 0, 1)),
    ("binomial", (1, -0.0), (-inf, 0, 0)),
    ("binomial", (0, 1), (-inf, 0, 0)),
    ("student_t", (4, inf, 0, 2), (-2 - log(8 * np.pi) / 2, -1, 0, 1, 1.5)),
    ("generalized_pareto", (1, 1, 2, 0.5), (-log(2), -0.75, 0.75, -0.5, 0)),
    ("generalized_pareto", (6, 0, 2, 0), (-3 - log(2), -0.5, 0.5, 1, 1.5)),
    ("generalized_pareto", (49, 0, 49, -1), (-log(49), 0, 0, -1 / 49, -inf)),
    ("generalized_pareto", (4, 0, 2, -0.5), (-inf, 0, 0, 0, 0)),
    ("generalized_pareto", (1, 0, 2, -2), (inf, inf, -inf, -inf, -inf)),
    ("generalized_extreme_value", (2, 0, 2, -1), (-log(2), 0.5, -0.5, -1, -inf)),
    ("generalized_extreme_value", (-4, 0, 2, 0.5), (-inf, 0, 0, 0, 0)),
    ("generalized_extreme_value", (4, 0, 2, -0.5), (-inf, 0, 0, 0, 0)),
]


@pytest.mark.parametrize(("name", "point", "want"), LIMITS, ids=str)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-14), ("float32", 5e-6)])
def test_limits_at_valid_edges(name, point, want, dtype, tolerance):
    inputs = dict(zip(input_names(name), point, strict=True))
    logged = probserve.pdf_grad(name, **inputs, is_log=True, dtype=dtype)
    assert logged.outside_support == 0
    for got, slope in zip(outputs(logged), want, strict=True):
        assert_allclose(got, slope, rtol=tolerance)

    density = np.exp(want[0])
    plain = probserve.pdf_grad(name, **inputs, dtype=dtype)
    assert_allclose(plain.density, density, rtol=tolerance)
    for got, slope in zip(plain.gradients.values(), want[1:], strict=True):
        assert_allclose(got, np.where(np.equal(slope, 0), 0, density) * slope, rtol=tolerance)

    silenced = probserve.pdf_grad(name, **inputs, is_log=True, dtype=dtype, grad_output=0)
    assert all((gradient == 0).all() for gradient in silenced.gradients.values())


@pytest.mark.parametrize(
    ("name", "point", "log_density"),
    [
        ("uniform", (9, 1, 5), -log(4)),
        ("uniform", (inf, 1, 5), -log(4)),
        ("normal", (inf, 0, 1), -inf),
        ("exponential", (-2, 1.5), log(1.5) + 3),
        ("gamma", (-1, 2, 1), nan),
        ("poisson", (0.5, 1), -1 - log(np.sqrt(np.pi) / 2)),
        ("poisson", (-0.5, 1), -1 - log(np.sqrt(np.pi))),
        ("poisson", (-2, 3), -inf),
        ("negative_binomial", (0.5, 1, 0.75), log(0.375)),
        ("negative_binomial", (-1, 2.5, 0.5), -inf),
        ("generalized_negative_binomial", (0.5, 3, 1), log(0.25 * np.sqrt(0.75))),
        ("generalized_negative_binomial", (-0.5, 1, 0), -1 - log(np.sqrt(np.pi))),
        ("dirichlet", ((2, 3), (2, 2)), log(36)),
        ("dirichlet", ((-1, 2), (2, 2)), nan),
    ],
    ids=str,
)
def test_without_the_support_test_the_formula_applies(name, point, log_density):
    inputs = dict(zip(input_names(name), point, strict=True))
    result = probserve.pdf(name, **inputs, is_log=True, check_support=False)
    assert_allclose(result.density, log_density, rtol=1e-14)
    assert result.outside_support == 0


@pytest.mark.parametrize(
    ("dtype", "slack"), [("float64", 1e-5), ("float32", 1e-5), ("float16", 1e-2)]
)
def test_the_simplex_has_a_tolerance(dtype, slack):
    samples = [(0.5, 0.5 + slack * factor) for factor in (-1.2, -0.8, 0.8, 1.2)]
    result = probserve.pdf("dirichlet", samples, alpha=[[2, 2]], dtype=dtype)
    assert (result.density > 0).tolist() == [False, True, True, False]


@each_distribution
@pytest.mark.parametrize("shape", [(0,), (3, 0), (0, 3)])
def test_empty_samples(name, shape):
    point = example(name)
    sample = np.empty(shape + point["sample"].shape)
    result = probserve.pdf_grad(name, **point | {"sample": sample})
    assert (result.density.shape, result.outside_support) == (shape, 0)
    assert result.gradients.pop("sample").shape == sample.shape
    for key, gradient in result.gradients.items():
        assert_array_equal(gradient, np.zeros_like(point[key]), strict=True)


def test_a_uniform_density_is_the_exact_reciprocal(backend):
    widths = np.array([4, 10, 1e30, 3e-20])
    density = probserve.pdf("uniform", 0, low=0, high=widths).density
    assert_allclose(density, 1 / widths, rtol=1e-14 if backend == "scipy" else 0)


@pytest.mark.parametrize(
    ("dtype", "x", "beta"), [("float64", 2.0**-1020, 2.0**1023), ("float32", 2.0**-124, 2.0**127)]
)
def test_a_huge_rate_brings_the_samples_gradient_back_into_range(kernels, dtype, x, beta):
    result = probserve.pdf_grad("gamma", [x] * 40, alpha=21, beta=beta, is_log=True, dtype=dtype)
    assert (result.gradients["sample"] == 1.5 * beta).all()  # 20 / x - beta
