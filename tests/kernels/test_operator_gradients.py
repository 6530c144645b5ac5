import functools
import operator

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probserve
from probserve.operators import OPERATORS
from tests.support import exact

inf, nan = np.inf, np.nan
SMOOTH = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "mod": lambda a, b: a - b * mp.floor(a / b),
    "power": mp.power,
    "maximum": max,
    "minimum": min,
    "hypot": mp.hypot,
}
FLAT = sorted({entry.name for entry in OPERATORS.values()} - SMOOTH.keys())
each_dtype = pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])


@functools.cache
def truth(name, a, b):
    return exact.differentiate(SMOOTH[name], (a, b))


def assert_accurate(name, a, b):
    result = probserve.elementwise_grad(name, a, b)
    assert_array_equal(result.result, probserve.elementwise(name, a, b).result)
    for *got, x, y in zip(result.result, *result.gradients.values(), a, b, strict=True):
        assert max(exact.errors(got, truth(name, float(x), float(y)), a.dtype)) <= 4, (x, y)


@each_dtype
@pytest.mark.parametrize("name", SMOOTH)
def test_against_differences(backend, name, dtype):
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=(2, 100)) * 10.0 ** rng.uniform(-1, 1, (2, 100))).astype(dtype)
    assert_accurate(name, np.abs(a) if name == "power" else a, b)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", ["div", "power", "hypot"])
def test_nothing_overflows_or_underflows_where_the_answer_fits(kernels, name, dtype):
    info = np.finfo(dtype)
    sizes = [info.smallest_subnormal * 3, info.tiny**0.7, 1e-10, 0.3, info.max**0.4, info.max / 1.1]
    others = [-2, -0.01, 1e-30, 0.5, 1, 2, 3] if name == "power" else sizes
    assert_accurate(name, *(grid.ravel().astype(dtype) for grid in np.meshgrid(sizes, others)))


@each_dtype
@pytest.mark.parametrize(
    ("name", "a", "b", "by_a", "by_b"),
    [
        ("maximum", 1.5, 1.5, 1, 0),
        ("minimum", 1.5, 1.5, 1, 0),
        ("maximum", -0.0, 0.0, 1, 0),
        ("minimum", 0.0, -0.0, 1, 0),
        ("maximum", inf, inf, 1, 0),
        *((name, *pair, 0, 0) for name in ("maximum", "minimum") for pair in ((nan, 1), (1, nan))),
        ("hypot", 0, 0, 0, 0),
        ("hypot", -0.0, 0, 0, 0),
        ("hypot", 0, -2, 0, -1),
        ("hypot", nan, 0, nan, nan),
        ("mod", -11, 4, 1, 3),
        ("mod", 11, -4, 1, 3),
        ("mod", 8, 4, 1, -2),
        ("mod", -1, inf, 1, 1),
        ("mod", inf, 3, 1, nan),
        ("div", 0, 2, 0.5, 0),
        ("div", 1, 0, inf, -inf),
        ("div", 1, inf, 0, 0),
        ("power", 0, 0, 0, 0),
        ("power", 0, 0.5, inf, 0),
        ("power", 0, 1, 1, 0),
        ("power", 0, 2, 0, 0),
        ("power", 0, -1, -inf, -inf),
        ("power", -0.0, -2, inf, -inf),
        ("power", 2, 0, 0, np.log(2)),
        ("power", 1, 5, 5, 0),
        ("power", -2, 3, 12, nan),
        ("power", -2, 2, -4, nan),
        ("power", -2, -1, -0.25, nan),
        ("power", -2, 0, 0, nan),
        ("power", -2, 0.5, nan, nan),
        ("power", inf, -1, 0, 0),
        ("power", inf, 1, 1, inf),
        ("power", inf, 0.5, 0, inf),
        ("power", 2, nan, nan, nan),
        ("power", nan, 2, nan, nan),
    ],
)
def test_ties_kinks_and_poles(backend, name, a, b, by_a, by_b, dtype):
    gradients = probserve.elementwise_grad(name, a, b, grad_output=2, dtype=dtype).gradients
    assert_allclose(list(gradients.values()), [2 * by_a, 2 * by_b], rtol=np.finfo(dtype).eps)


def test_mod_goes_by_the_true_quotient(backend):
    assert probserve.elementwise_grad("mod", 1, 0.1).gradients["rhs"] == -9


@pytest.mark.parametrize("name", FLAT)
def test_comparisons_and_logic_are_flat(backend, name):
    result = probserve.elementwise_grad(name, [[0], [1], [nan]], [1, inf])
    assert result.gradients["lhs"].tolist() == [[0]] * 3
    assert result.gradients["rhs"].tolist() == [0, 0]


@pytest.mark.parametrize("name", SMOOTH)
def test_a_zero_weight_adds_nothing(backend, name):
    result = probserve.elementwise_grad(name, [3, nan, inf, 0], 2.0, grad_output=[1, 0, 0, 0])
    alone = probserve.elementwise_grad(name, 3.0, 2.0).gradients
    assert result.gradients["lhs"].tolist() == [alone["lhs"], 0, 0, 0]
    assert result.gradients["rhs"] == alone["rhs"]


def test_an_empty_broadcast_has_zero_gradients(backend):
    result = probserve.elementwise_grad("mul", np.ones((0, 1)), [1, 2, 3])
    assert (result.result.shape, result.gradients["lhs"].shape) == ((0, 3), (0, 1))
    assert result.gradients["rhs"].tolist() == [0, 0, 0]


@each_dtype
def test_sums_accumulate_in_float64(backend, dtype):
    lhs = np.array([30_000, *[2**-10] * 4096, -30_000], dtype)
    assert probserve.elementwise_grad("mul", lhs, 1).gradients["rhs"] == 4
