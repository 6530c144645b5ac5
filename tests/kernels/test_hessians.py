"""Second derivatives against mpmath, and loglik's gradients under a grad_output."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probserve
from probserve.distributions import DISTRIBUTIONS
from tests.support.accuracy import EVERYDAY, PROMISED, drawn_points
from tests.support.distributions import everyday, example, input_names
from tests.support.hessians import beside_the_truth, by_rows, hessians

GENERALIZED = "generalized_negative_binomial"
NAN = np.nan


def assert_accurate(name, columns, rtol=1e-9):
    for point, got, wanted in beside_the_truth(name, columns):
        assert_allclose(got, wanted, rtol, err_msg=str(point), strict=True)


@pytest.mark.parametrize("dtype", PROMISED)
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_accuracy(kernels, name, dtype):
    for exponents in (EVERYDAY[dtype], PROMISED[dtype]):
        assert_accurate(name, drawn_points(name, dtype, exponents, 25))


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_everyday_accuracy(backend, name):
    assert_accurate(name, drawn_points(name, "float64", (1, 1), 10), rtol=1e-7)


EDGES = {
    "normal": [(1e-150, 0, 1e-150), (1e150, -1e149, 3e149), (2, 2, 1)],
    "uniform": [(0, -1e-150, 1e-150), (1, -1e150, 1e150)],
    "exponential": [(0, 2), (1, 1e-150), (1e300, 1e100)],
    "gamma": [(2, 1, 3), (1e-300, 1, 1), (1, 1e-100, 1e100), (1e17, 1e17, 1), (3, 1 + 1e-9, 2)],
    "poisson": [(0, 5), (1, 1e17), (1e17, 1e17), (1, 1e-150), (1e200, 1e200)],
    "negative_binomial": [(0, 3, 0.5), (0, 1e17, 0.1), (1, 1e17, 1 - 1e-16), (1e17, 1, 1e-9)],
    GENERALIZED: [
        *itertools.product([0, 1, 2, 7, 1e6], [1e-9, 3, 1e6 + 900], [0, 1e-17, 1e-7, 1, 1e9]),
        (1e17, 1.5e17, 0),
        (1e17, 1.5e17, 0.1),
        (1, 1e17, 1e-30),
    ],
    "lognormal": [(1e-100, -200, 3), (1e100, 0, 30)],
    "weibull": [(3, 1 + 1e-9, 2), (1e-30, 2, 1), (3 + 1e-8, 1e8, 3), (1e100, 0.01, 1e-50)],
    "beta": [(0.3, 1, 1), (1e-20, 1e-9, 1e8), (1 - 1e-15, 1e8, 1e-9), (0.25, 1e17, 3e17)],
    "student_t": [(z, df, 0, 1) for z in (1e-9, 3, -1e12) for df in (1e-3, 1, 1e12)],
    **{
        name: [(x, 0, 1, xi) for x in (0.3, 3) for xi in (0, 1e-14, -1e-7, 0.003, 1 / 6, -0.33)]
        + [(1e12, 0, 1, 1.5), (0.6, 0, 1, -1.5)]
        for name in ("generalized_pareto", "generalized_extreme_value")
    },
    "dirichlet": [
        ((0.5, 0.5), alpha)
        for alpha in [
            (1, 1),
            (1, 1e-12),
            (1e17, 1),
            (1e17, 1e17),
            (1e-100, 1e-90),
            (0.999999, 1e-7),
        ]
    ],
}


@pytest.mark.parametrize("name", EDGES)
def test_accuracy_at_the_edges(kernels, name):
    assert_accurate(name, [np.array(each, float) for each in zip(*EDGES[name], strict=True)])


TRIGAMMA_OF_1 = np.pi**2 / 6


@pytest.mark.parametrize(
    ("name", "point", "wanted"),
    [
        ("poisson", (0, 0), [[0]]),
        ("poisson", (3, 0), [[0]]),  # the log density is -inf
        ("poisson", (-1, 2), [[0]]),
        ("poisson", (np.inf, 2), [[0]]),
        ("poisson", (NAN, NAN), [[0]]),
        ("poisson", (3, NAN), [[NAN]]),
        ("gamma", (0, 1, 2), [[-TRIGAMMA_OF_1, 0.5], [0.5, -0.25]]),
        ("gamma", (0, 0.5, 1), [[-3 * TRIGAMMA_OF_1, 1], [1, -0.5]]),
        ("gamma", (0, 2, 2), np.zeros((2, 2))),
        ("gamma", (1, NAN, 2), np.full((2, 2), NAN)),
        ("uniform", (5, 0, 2), np.zeros((2, 2))),
        ("weibull", (0, 1, 2), [[-1, -0.5], [-0.5, 0.25]]),
        ("weibull", (0, 3, 2), np.zeros((2, 2))),
        ("beta", (0, 1, 1), TRIGAMMA_OF_1 * (1 - np.eye(2)) - 1),
        ("binomial", (0, 0), [[-1]]),
        ("binomial", (1, 1), [[-1]]),
        ("student_t", (4, np.inf, 0, 2), [[0, 0, 0], [0, -0.25, -1], [0, -1, -2.75]]),
        ("negative_binomial", (0, 3, 1), [[0, 1], [1, -3]]),
        ("negative_binomial", (2, 3, 1), np.zeros((2, 2))),
        (GENERALIZED, (0, 0, 2), [[2, 0], [0, 0]]),
        (GENERALIZED, (0, 0, 0), np.zeros((2, 2))),
        (GENERALIZED, (4, 0, 2), np.zeros((2, 2))),
        ("dirichlet", ((0, 1), (1, 1)), TRIGAMMA_OF_1 * (1 - np.eye(2)) - 1),
        ("dirichlet", ((0, 1), (2, 1)), np.zeros((2, 2))),
        ("dirichlet", ((-0.5, 1.5), (2, 1)), np.zeros((2, 2))),
        ("dirichlet", ((0.5, 0.6), (2, 1)), np.zeros((2, 2))),
        ("dirichlet", ((NAN, 1), (2, 1)), np.zeros((2, 2))),
        ("dirichlet", ((0.5, 0.5), (2, NAN)), np.full((2, 2), NAN)),
        ("dirichlet", ((0, 0, 1), (2, 0.5, 1)), np.full((3, 3), NAN)),
    ],
)
def test_limits_and_conventions(backend, name, point, wanted):
    assert_allclose(hessians(name, [np.array([each], float) for each in point])[0], wanted, 1e-10)


INF = np.inf


@pytest.mark.parametrize(
    ("name", "point", "wanted"),
    [
        ("gamma", (2, 1, 3), [0, 0.5, -1]),
        ("gamma", (0, 1, 2), [0, INF, -1]),
        ("gamma", (-0.0, 0.5, 2), [INF, INF, -1]),
        ("gamma", (0, 2, 2), [0, 0, 0]),
        ("gamma", (-1, 2, 2), [0, 0, 0]),
        ("gamma", (NAN, 2, 2), [NAN] * 3),
        ("exponential", (0, 2), [0, -1]),
        ("uniform", (2, 0, 2), [0, 0, 0]),
        ("poisson", (3, 2), [0, 0]),
        ("poisson", (0, 0), [0, 0]),
        ("negative_binomial", (0, 3, 1), [0, 0, 0]),
        (GENERALIZED, (0, 0, 0), [0, 0, 0]),
        ("dirichlet", ((0, 1), (1, 3)), [0, 0, INF, 0]),
        ("dirichlet", ((0, 1), (2, 3)), [0, 0, 0, 0]),
    ],
)
def test_limits_and_conventions_in_the_sample(backend, name, point, wanted):
    (hessian,) = by_rows(name, [np.array([each], float) for each in point])
    assert_allclose(hessian[0], wanted, 1e-10)
    assert_allclose(hessian[:, 0], wanted, 1e-10)


def test_a_row_is_weighted_and_summed_as_a_gradient_is(backend):
    sample, weights, groups = np.float32([1, 2, 4]), np.float32([2, 0, -1]), [1, 0, 1]
    given = {"alpha": np.float32([2, 3]), "beta": 2, "groups": groups, "grad_output": weights}
    got = probserve.pdf_grad("gamma", sample, **given, is_log=True, along="sample").gradients
    wanted = {"sample": [-4, 0, 0.125], "alpha": [0, 1.75], "beta": -1}
    for name, each in wanted.items():
        assert_allclose(got[name], np.float32(each), 1e-6, strict=True)


@pytest.mark.parametrize("options", [{}, {"is_log": True, "check_support": False}])
def test_a_row_is_only_of_a_log_density_within_its_support(options):
    with pytest.raises(probserve.InvalidInput, match="needs is_log and check_support") as refusal:
        probserve.pdf_grad("poisson", 1, lam=2, along="lam", **options)
    assert refusal.value.field == "along"


def drawn(name, *shapes, components=3):
    inputs = everyday(name, shapes, np.random.default_rng(0), components)
    return inputs.pop("sample"), inputs


def one_by_one(name, sample, parameters):
    """Each observation's Hessian, for a sample [B, S] and parameters that are [B] or shared."""
    spread = sample[:, :, None]
    return probserve.loglik(name, spread, **parameters, include_hessian=True).hessian


@pytest.mark.parametrize("shape", [(70, 7), (2, 300)], ids=str)
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_is_the_weighted_sum_by_row_or_by_group(backend, name, shape):
    sample, parameters = drawn(name, shape, shape[:1], ())
    sample[0, 0] = NAN
    weights = np.random.default_rng(1).integers(0, 3, shape).astype(float)
    wanted = np.einsum("bs,bsij->bij", weights, one_by_one(name, sample, parameters))
    options = parameters | {"include_hessian": True}
    assert_allclose(
        probserve.loglik(name, sample, weights=weights, **options).hessian, wanted, 1e-9
    )
    flat = sample.reshape(-1, *sample.shape[2:])[::-1]
    groups = np.repeat(np.arange(shape[0]), shape[1])[::-1]
    grouped = probserve.loglik(name, flat, weights=weights.ravel()[::-1], groups=groups, **options)
    assert_allclose(grouped.hessian, wanted, 1e-9)


def test_shared_parameters_still_give_a_hessian_for_each_sum(backend):
    wanted = [[[-0.25]], [[0]], [[-1.25]]]
    options = {"lam": 2, "include_hessian": True}
    assert_allclose(probserve.loglik("poisson", [[1], [0], [5]], **options).hessian, wanted)
    assert_allclose(
        probserve.loglik("poisson", [2, 1, 3], groups=[2, 0, 2], **options).hessian, wanted
    )
    assert probserve.loglik("poisson", np.ones((0, 3)), **options).hessian.shape == (0, 1, 1)
    assert_array_equal(probserve.loglik("poisson", [], **options).hessian, [[0]], strict=False)
    assert probserve.loglik("poisson", [1], lam=2).hessian is None


def test_many_components(backend):
    sample, parameters = drawn("dirichlet", (5,), (), components=100)
    got = probserve.loglik("dirichlet", sample, **parameters, include_hessian=True).hessian
    alpha = parameters["alpha"]
    wanted = float(mp.psi(1, alpha.sum())) - np.diag([float(mp.psi(1, a)) for a in alpha])
    assert_allclose(got, 5 * wanted, 1e-10)


@pytest.mark.parametrize("name", ["poisson", GENERALIZED])
def test_an_exposure_scales_the_means_derivatives(backend, name):
    mean, *others = input_names(name)[1:]
    rest, exposure = dict.fromkeys(others, 0.5), np.array([0, 0.1, 40])
    sample = np.array([[0.0], [1], [90]])
    options = rest | {"include_hessian": True}
    got = probserve.loglik(name, sample, exposure=exposure[:, None], **{mean: 2}, **options)
    plain = probserve.loglik(name, sample, **{mean: 2 * exposure}, **options)
    scales = np.column_stack([exposure, *[np.ones(3)] * len(others)])
    assert_allclose(got.hessian, plain.hessian * scales[:, None] * scales[:, :, None], 1e-12)


@pytest.mark.parametrize("shapes", [((4,), ()), ((), ()), ((4, 3), (1, 3))], ids=str)
@pytest.mark.parametrize("weights_shape", [(), (4,), (1, 3), (4, 3)], ids=str)
@pytest.mark.parametrize("name", ["gamma", "dirichlet"])
def test_grad_output_weights_only_the_gradients(backend, name, shapes, weights_shape):
    sample, parameters = drawn(name, (4, 3, 5), *shapes)
    weights = np.random.default_rng(1).normal(size=weights_shape)
    got = probserve.loglik(name, sample, **parameters, grad_output=weights, include_hessian=True)
    plain = probserve.loglik(name, sample, **parameters, include_hessian=True)
    wanted = probserve.pdf_grad(name, sample, **parameters, grad_output=weights, is_log=True)
    assert_array_equal(got.loglik, plain.loglik)
    assert_array_equal(got.hessian, plain.hessian)
    for key, gradient in got.gradients.items():
        assert_allclose(gradient, wanted.gradients[key], 1e-10, strict=True)


@pytest.mark.parametrize(("lam", "wanted"), [(2, -1), ([2, NAN, 2], [0.5, 0, -1.5])])
def test_grad_output_by_group_and_of_zero(backend, lam, wanted):
    given = {"groups": [2, 0, 1], "weights": [1, 1, NAN], "grad_output": [-1, 0, -3]}
    assert_allclose(
        probserve.loglik("poisson", [3, 1, 4], lam=lam, **given).gradients["lam"], wanted
    )


def test_bad_input_is_named(backend):
    with pytest.raises(probserve.InvalidInput, match="may not enlarge") as refusal:
        probserve.loglik("poisson", [1, 2], lam=1, grad_output=[1, 2])
    assert refusal.value.field == "grad_output"
    with pytest.raises(probserve.InvalidInput, match="beta") as refusal:
        hessians("gamma", [np.ones(3), example("gamma")["alpha"], np.array([1, 1, -1])])
    assert refusal.value.index == [2]
