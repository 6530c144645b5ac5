"""Each way through the kernels, on a few formulas. `--backend shim` runs tests/kernels on all."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import probserve
from tests.gpu.support import assert_gpu_agrees, drawn, spoil, tensors


@pytest.fixture(autouse=True)
def gpu(cupy, use_gpu):
    return use_gpu()


LAYOUTS = {
    "one element": [(), (), ()],
    "a row of several blocks": [(20_001,), (), ()],
    "a team of several warps": [(3, 2001), (3,), (3,)],
    "a team within a warp": [(21, 101), (21,), ()],
    "short rows": [(700, 7), (700,), (700,)],
    "sums down the columns": [(700, 5), (1, 5), (1, 5)],
    "sums along different axes": [(1, 70), (50,), (1, 70)],
    "sums along several axes": [(9, 11, 13), (9, 1, 13), (1, 11)],
    "a parameter for each sample": [(1001,), (1001,), ()],
}


@pytest.mark.parametrize("shapes", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("name", ["gamma", "dirichlet"])
def test_layouts(name, shapes):
    inputs = drawn(name, *shapes)
    spoil(inputs["sample"], -1)
    assert_gpu_agrees(probserve.pdf_grad, name, **inputs)


def test_more_blocks_than_the_grid_has():
    assert_gpu_agrees(probserve.pdf_grad, "gamma", **drawn("gamma", (40_001, 2), (40_001,), ()))


@pytest.mark.parametrize("components", [17, 100, 1027])
def test_threads_that_share_a_vector(components):
    inputs = drawn("dirichlet", (2, 9), (2,), components=components)
    inputs["sample"][1, 3, 5] = np.nan
    assert_gpu_agrees(probserve.pdf_grad, "dirichlet", **inputs, is_log=True)


@pytest.mark.parametrize("name", ["gamma", "dirichlet"])
def test_an_extreme_element_is_retried_and_the_others_keep_their_bits(name):
    inputs = drawn(name, (2, 300), (2,), (2,), components=40)
    options = {"is_log": True, "check_support": False}
    plain = probserve.pdf_grad(name, **inputs, **options, device="gpu")
    inputs["alpha"].flat[0] = 1e-310
    retried = assert_gpu_agrees(probserve.pdf_grad, name, **inputs, **options)
    assert np.isfinite(retried.density).all()
    for key, array in tensors(retried).items():
        assert_array_equal(array[1], tensors(plain)[key][1])


@pytest.mark.parametrize("name", ["gamma", "dirichlet"])
@pytest.mark.parametrize("shapes", [[(3000,), (), ()], [(40, 9), (40,), ()], [(50,), (7,), (7,)]])
def test_likelihoods(name, shapes):
    inputs = drawn(name, *shapes)
    spoil(inputs["sample"], np.nan)
    weights = np.random.default_rng(0).integers(0, 3, shapes[0]).astype(float)
    assert assert_gpu_agrees(probserve.loglik, name, **inputs, weights=weights).missing


@pytest.mark.parametrize("name", ["gamma", "dirichlet"])
@pytest.mark.parametrize("function", [probserve.loglik, probserve.pdf_grad])
@pytest.mark.parametrize("sizes", [[1], [1, 0, 1], [0, 5000, 3, 40, 0], [3] * 300], ids=len)
def test_groups(name, function, sizes):
    groups = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    inputs = drawn(name, groups.shape, (len(sizes),), ())
    assert_gpu_agrees(function, name, **inputs, groups=groups)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("shape", [(1,), (31,), (33,), (4099,), (5, 67)])
def test_packs_with_any_head_and_tail_keep_subnormals(dtype, shape):
    lhs = (np.random.default_rng(0).normal(size=shape) * np.finfo(dtype).tiny).astype(dtype)
    for rhs in (lhs[::-1], lhs[..., :1], lhs[0]):
        result = probserve.elementwise("add", lhs, rhs, device="gpu").result
        assert_array_equal(result, lhs + rhs, strict=True)


@pytest.mark.parametrize("wrt", [["sample"], ["beta"]], ids=str)
def test_a_kernel_for_one_gradient(wrt):
    inputs = drawn("gamma", (3, 500), (3,), ())
    spoil(inputs["sample"][0], 0)
    assert_gpu_agrees(probserve.pdf_grad, "gamma", **inputs, wrt=wrt)


@pytest.mark.parametrize("length", [9, 512], ids=["singly", "in packs"])
@pytest.mark.parametrize(
    ("terms", "total"),
    [
        ([1e8, 1, -1e8], 1),
        ([3e38, 3e38, -3e38], 3e38),
        ([3e38, 3e38, 1], np.inf),
        ([np.inf, 1, 1], np.inf),
        ([np.inf, 1, -np.inf], np.nan),
    ],
    ids=str,
)
def test_a_float32_sum_neither_cancels_nor_overflows_on_the_way(length, terms, total):
    zeros, weights = np.zeros((2, length), np.float32)
    weights[:3] = terms
    result = probserve.elementwise_grad("add", zeros, 0, grad_output=weights, device="gpu")
    assert_array_equal(result.gradients["rhs"], np.float32(total))
