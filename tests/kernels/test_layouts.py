"""However inputs are shaped, strided or split among threads, the results are the same."""

import concurrent.futures
import math
import multiprocessing
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import probserve
from probserve import _native, library
from probserve.distributions import DISTRIBUTIONS
from tests.support import backends
from tests.support.distributions import everyday

TOLERANCES = {"float64": 1e-12, "float32": 3e-5, "float16": 2e-3}
AROUND_VECTORS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65]
AROUND_TILES_AND_BLOCKS = [1023, 1024, 1025, 2047, 2049, 32767, 32768, 32769, 49153]
each_isa = pytest.mark.parametrize("isa", _native.instruction_sets())


def on(engine, function, *arguments, **keywords):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(library, "default_engine", lambda: engine)
        return function(*arguments, **keywords)


def assert_agrees_with_scipy(function, subject, inputs, dtype, **options):
    inputs = {key: value.astype(dtype, copy=False) for key, value in inputs.items()}
    got = function(subject, **inputs, **options)
    want = on(backends.engine("scipy"), function, subject, **inputs, **options)
    assert getattr(got, "outside_support", 0) == getattr(want, "outside_support", 0)
    values = [getattr(each, "density", getattr(each, "result", None)) for each in (got, want)]
    pairs = [values, *((got.gradients[key], want.gradients[key]) for key in want.gradients)]
    for ours, theirs in pairs:
        terms = max(1, values[0].size / max(1, ours.size))
        tolerance = TOLERANCES[dtype]
        assert_allclose(ours, theirs, tolerance, tolerance * terms**0.5 * 10, strict=True)


def densities(name, shapes, seed=0, components=3):
    """With about a tenth of the samples outside the support."""
    rng = np.random.default_rng(seed)
    inputs = everyday(name, shapes, rng, components)
    inputs["sample"][rng.random(shapes[0]) < 0.1] = -np.inf if name == "binomial" else np.inf
    return inputs


@st.composite
def broadcast_shapes(draw, count, *, leading):
    full = draw(st.lists(st.sampled_from([0, 1, 2, 3, 5, 17, 70]), max_size=4))
    while math.prod(full) > 6000:
        full.pop()

    def part():
        rank = draw(st.integers(0, len(full)))
        kept = full[:rank] if leading else full[len(full) - rank :]
        return tuple(size if draw(st.integers(0, 2)) else 1 for size in kept)

    return [part() for _ in range(count)]


def restrided(array, how):
    if array.ndim == 0 or how == "plain":
        return array
    if how == "fortran":
        return np.asfortranarray(array)
    if how == "reversed":
        return array[..., ::-1].copy()[..., ::-1]
    if how == "spaced":
        return np.repeat(array, 2, axis=0)[::2]
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


strides = st.sampled_from(["plain", "fortran", "reversed", "spaced", "unaligned"])
dtypes = st.sampled_from(list(TOLERANCES))


@pytest.mark.grid
@pytest.mark.parametrize("name", DISTRIBUTIONS)
@settings(max_examples=40)
@given(shapes=broadcast_shapes(3, leading=True), dtype=dtypes, is_log=st.booleans(), data=st.data())
def test_densities_in_any_shapes(kernels, name, shapes, dtype, is_log, data):
    inputs = densities(name, shapes, components=data.draw(st.sampled_from([2, 3, 9])))
    inputs = {key: restrided(v.astype(dtype), data.draw(strides)) for key, v in inputs.items()}
    result = probserve.pdf(name, **inputs).density.shape
    weight_shape = [size if data.draw(st.booleans()) else 1 for size in result]
    inputs["grad_output"] = np.random.default_rng(1).integers(-1, 3, weight_shape)
    assert_agrees_with_scipy(probserve.pdf_grad, name, inputs, dtype, is_log=is_log)


@settings(max_examples=150)
@given(shapes=broadcast_shapes(2, leading=False), dtype=dtypes, data=st.data())
def test_operators_in_any_shapes(kernels, shapes, dtype, data):
    rng = np.random.default_rng(0)
    weight_shape = np.broadcast_shapes(*shapes)[data.draw(st.integers(0, 4)) :]
    inputs = {
        key: restrided(np.asarray(rng.normal(size=shape), dtype), data.draw(strides))
        for key, shape in zip(("lhs", "rhs", "grad_output"), (*shapes, weight_shape), strict=True)
    }
    assert_agrees_with_scipy(probserve.elementwise_grad, "mul", inputs, dtype)


def test_parameters_line_up_with_leading_axes(backend):
    sample, lam = np.array([[1.0, 2], [3, 4]]), np.array([1.0, 2])
    by_row = probserve.pdf_grad("exponential", sample, lam=lam, is_log=True)
    assert_allclose(by_row.density, np.log(lam)[:, None] - lam[:, None] * sample)
    assert_allclose(by_row.gradients["lam"], [2 - 3, 1 - 7])
    shared = probserve.pdf_grad("exponential", sample[:1], lam=[1, 2, 4], is_log=True)
    assert shared.density.shape == (3, 2)
    assert_allclose(shared.gradients["sample"], [[-7, -7]])


@pytest.mark.grid
@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("name", ["gamma", "dirichlet"])
def test_lengths_around_each_vector_tile_and_block(kernels, name, dtype):
    for n in AROUND_VECTORS + AROUND_TILES_AND_BLOCKS:
        for shapes in ([(n,)] * 3, [(2, n), (2,), ()], [(n, 3), (n,), (1, 3)]):
            assert_agrees_with_scipy(probserve.pdf_grad, name, densities(name, shapes), dtype)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("shape", [(1, 8193), (1, 16385), (3, 8195), (511, 64), (300, 67)], ids=str)
def test_the_longer_tiles_of_inputs_that_need_no_buffer(kernels, shape, dtype):
    inputs = densities("gamma", [shape, shape[:1], ()])
    inputs["sample"][:, ::2] = 0  # so that every vector has lanes to run again
    inputs["alpha"][:] = 1
    assert_agrees_with_scipy(probserve.pdf_grad, "gamma", inputs, dtype, wrt=["sample"])


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "float16"])
def test_operator_lengths_around_each_vector_tile_and_block(kernels, dtype):
    for n in [*AROUND_VECTORS, 127, 129, 8191, 8193, *AROUND_TILES_AND_BLOCKS]:
        for left, right in (((n,), (n,)), ((n,), ()), ((n, 3), (3,)), ((3, n), (3, 1))):
            rng = np.random.default_rng(n)
            a, b = (rng.integers(-99, 99, shape).astype(dtype) for shape in (left, right))
            assert_array_equal(probserve.elementwise("sub", a, b).result, a - b, strict=True)


@pytest.mark.parametrize("components", [2, 63, 64, 65, 1027, 20001])
@pytest.mark.parametrize("shapes", [[(), ()], [(11,), ()], [(3, 4), (3,)], [(1, 2), (3,)]], ids=str)
def test_dirichlet_with_any_number_of_components(kernels, components, shapes):
    inputs = densities("dirichlet", shapes, 3, components)
    if components < 2000:  # a zero, which an alpha of 1 allows
        first = inputs["sample"].reshape(-1, components)[0]
        first[:2], inputs["alpha"][..., 0] = (0, first[:2].sum()), 1
    assert_agrees_with_scipy(probserve.pdf_grad, "dirichlet", inputs, "float64", is_log=True)


@each_isa
@pytest.mark.parametrize(
    "shapes",
    [
        [(300_001,), (), ()],
        [(3, 100_001), (3,), ()],
        [(40_001, 7), (40_001,), (1, 7)],
        [(1, 701), (503,), (503,)],
        [(9, 110, 130), (9, 1, 130), (1, 110)],
    ],
    ids=str,
)
def test_the_same_bits_whatever_the_thread_count(isa, shapes):
    inputs = densities("gamma", shapes)
    one, *others = (
        on(backends.engine(isa, threads), probserve.pdf_grad, "gamma", **inputs)
        for threads in (1, 2, 3, 8)
    )
    for other in others:
        assert other.outside_support == one.outside_support
        assert other.density.tobytes() == one.density.tobytes()
        for key, gradient in one.gradients.items():
            assert other.gradients[key].tobytes() == gradient.tobytes()
    on(
        backends.engine(isa),
        assert_agrees_with_scipy,
        probserve.pdf_grad,
        "gamma",
        inputs,
        "float64",
    )


@pytest.mark.parametrize(("shape", "low"), [((1_000_003,), ()), ((200_003, 5), (1, 5))])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_long_sum_of_equal_terms_does_not_drift(kernels, shape, low, dtype):
    sample, low = np.ones(shape, dtype), np.zeros(low, dtype)
    result = probserve.pdf_grad("uniform", sample, low=low, high=3, is_log=True, wrt=["low"])
    assert_allclose(result.gradients["low"], shape[0] / 3, rtol=8 * np.finfo(dtype).eps)


def test_no_input_is_expanded():
    sample, alpha = np.ones((1, 2000)), np.full(2000, 2.0)
    tracemalloc.start()
    probserve.pdf_grad("gamma", sample, alpha=alpha, beta=1, include_value=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * sample.nbytes


def total_density(seed):
    sample = np.random.default_rng(seed).random(200_000)
    return probserve.pdf("exponential", sample, lam=2).density.sum()


def test_callers_on_several_threads_share_the_pool():
    seeds = list(range(4)) * 10
    with concurrent.futures.ThreadPoolExecutor(6) as callers:
        assert list(callers.map(total_density, seeds)) == list(map(total_density, seeds))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_compute():
    want = total_density(0)
    with multiprocessing.get_context("fork").Pool(1) as children:
        assert children.apply_async(total_density, [0]).get(60) == want
