"""A repeated call reuses its plan, and the native kernels check the domains as they read."""

import ctypes
import gc
import platform
import weakref
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

import probserve
from probserve import _native, library
from probserve.backends.devices import Devices
from probserve.backends.native import NativeBackend
from probserve.backends.scipy import ScipyBackend
from probserve.distributions import DISTRIBUTIONS
from probserve.engine import family, planning
from probserve.engine.runner import Engine
from tests.support.distributions import everyday, input_names

FLOATS = ["float64", "float32", "float16"]
LAYOUTS = [[(3, 70), (3,), ()], [(301, 7), (301,), (301,)], [(2500,)] * 3, [(1, 5), (2,), (1, 5)]]


@pytest.fixture(autouse=True, params=_native.instruction_sets())
def fresh_engine(request, monkeypatch):
    engine = Engine(Devices(NativeBackend(3, request.param)))
    monkeypatch.setattr(library, "default_engine", lambda: engine)


@contextmanager
def no_planning():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(family, "InputShapes", lambda *_: pytest.fail("It was planned again."))
        yield


def drawn(name, shapes, dtype="float64", seed=0):
    inputs = everyday(name, shapes, np.random.default_rng(seed))
    return {key: array.astype(dtype) for key, array in inputs.items()}


def described(result):
    def exactly(value):
        if isinstance(value, dict):
            return [(key, exactly(each)) for key, each in value.items()]
        if isinstance(value, np.ndarray):
            return value.shape, value.dtype, value.tobytes(), value.flags.writeable
        return type(value), value

    return type(result), exactly(vars(result))


def assert_same_refusal(call):
    def refusal():
        try:
            call()
        except probserve.InvalidInput as error:
            return error.detail

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(library, "default_engine", lambda: Engine(Devices(ScipyBackend())))
        wanted = refusal()
    assert refusal() == wanted
    return wanted


def assert_plan_is_reused(function, inputs, others):
    """`others` have the same signature, and come between."""
    planning.make_plan.cache_clear()
    planned = function(**inputs)
    before = described(planned)
    function(**others)
    with no_planning():
        repeated = function(**inputs)
        function(**others)
    assert described(repeated) == described(planned) == before


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_densities_and_likelihoods(name, dtype):
    for shapes in LAYOUTS:
        inputs, others = (drawn(name, shapes, dtype, seed) for seed in (0, 1))
        inputs["sample"].flat[:2] = np.nan, -np.inf
        last = input_names(name)[-1]
        for function in (
            partial(probserve.pdf, name),
            partial(probserve.pdf, distribution=name, is_log=True, dtype=np.float32),
            partial(probserve.pdf_grad, name, grad_output=np.full(1, 2.0)),
            partial(probserve.pdf_grad, name, wrt=[last], include_value=False, device="cpu"),
        ):
            assert_plan_is_reused(function, inputs, others)
    inputs, others = (drawn(name, LAYOUTS[0], dtype, seed) for seed in (0, 1))
    for weights in (None, np.arange(70).reshape(1, 70)):
        assert_plan_is_reused(partial(probserve.loglik, name, weights=weights), inputs, others)


@pytest.mark.parametrize("function", [probserve.pdf_grad, probserve.loglik])
def test_exposure(function):
    inputs = drawn("poisson", LAYOUTS[0])
    exposed = (inputs | {"exposure": np.full((1, 70), each)} for each in (2.0, 3.0))
    assert_plan_is_reused(partial(function, "poisson"), *exposed)


@pytest.mark.parametrize("function", [probserve.elementwise, probserve.elementwise_grad])
@pytest.mark.parametrize("number", [int, float, np.float32, np.float64])
def test_plain_numbers_are_read_each_time(function, number):
    divide = partial(function, "div", np.arange(9, dtype="float32"))
    assert_plan_is_reused(divide, {"rhs": number(3)}, {"rhs": number(7)})


@pytest.mark.grid
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_the_kernels_refuse_what_the_scipy_backend_does(name, dtype):
    tiny, huge = np.finfo(dtype).smallest_subnormal, np.finfo(dtype).max
    above_one = 1 + np.finfo(dtype).eps

    for shapes in LAYOUTS:
        good = drawn(name, shapes, dtype)
        for key in input_names(name)[1:]:
            for value in (0.0, -0.0, tiny, -tiny, 1, above_one, huge, np.inf, -np.inf, np.nan):
                for position in (0, -1):
                    inputs = good | {key: good[key].copy()}
                    inputs[key].flat[position] = value
                    assert_same_refusal(partial(probserve.pdf, name, **inputs))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
@pytest.mark.parametrize("operator", ["div", "mod", "power"])
def test_and_for_integers(operator, dtype):
    limits = np.iinfo(dtype)
    for shape in [(), (3,), (301, 7), (70_001,)]:
        for value in (0, 1, max(-1, limits.min), limits.min, limits.max):
            for position in (0, -1):
                rhs = np.ones(shape, dtype)
                rhs.flat[position] = value
                refusal = assert_same_refusal(partial(probserve.elementwise, operator, 1, rhs))
                assert bool(refusal) == (value < 0 if operator == "power" else value == 0)


@pytest.mark.parametrize("function", [probserve.pdf, probserve.loglik, probserve.fit])
def test_a_parameter_that_no_kernel_reads_is_checked_too(function):
    with pytest.raises(probserve.InvalidInput, match=r"lam\[1\] must be"):
        function("poisson", [1, 2], lam=[1, -1, 1], groups=[0, 2])
    with pytest.raises(probserve.InvalidInput, match=r"lam\[1\] must be"):
        function("poisson", np.ones((2, 0)), lam=[1, -1])


@pytest.mark.parametrize(("name", "bad"), [("weights", -1), ("exposure", -1), ("weights", np.inf)])
def test_a_bad_element_is_found_in_any_block(name, bad):
    ones = np.ones(100_003)
    for position in (0, 50_000, 100_002):
        for _ in range(3):
            probserve.loglik("poisson", ones, lam=2.0, **{name: ones})
        spoilt = ones.copy()
        spoilt[position] = bad
        with pytest.raises(probserve.InvalidInput) as refusal:
            probserve.loglik("poisson", ones, lam=2.0, **{name: spoilt})
        assert (refusal.value.field, refusal.value.index) == (name, [position])


def test_what_only_looks_alike_is_planned_anew():
    sample = np.ones(3)
    for _ in range(3):
        probserve.pdf("normal", sample, mu=0, sigma=2, is_log=True)
        probserve.pdf("poisson", sample, lam=[1.0])
        probserve.elementwise("add", np.ones(3, "int8"), 1)
    with pytest.raises(probserve.InvalidInput, match="true or false"):
        probserve.pdf("normal", sample, mu=0, sigma=2, is_log=1)
    with pytest.raises(probserve.InvalidInput, match="sigma"):
        probserve.pdf("normal", sample, sigma=0, mu=2, is_log=True)
    with pytest.raises(probserve.InvalidInput, match="line up"):
        probserve.pdf("poisson", sample, lam=[1.0, 2.0])
    with pytest.raises(probserve.InvalidInput, match="does not fit"):
        probserve.elementwise("add", np.ones(3, "int8"), 1000)
    masked = np.ma.array(sample, mask=[0, 1, 0])
    assert np.isnan(probserve.pdf("normal", masked, mu=0, sigma=2, is_log=True).density[1])


def test_no_array_is_kept_alive():
    arrays = {name: np.ones(5) for name in ("sample", "lam", "grad_output")}
    for _ in range(3):
        result = probserve.pdf_grad("poisson", **arrays)
    watched = [weakref.ref(each) for each in (*arrays.values(), result.density.base)]
    del arrays, result
    gc.collect()
    assert [each() for each in watched] == [None] * 4


@pytest.mark.skipif(platform.machine() != "x86_64", reason="sets the SSE control register")
@pytest.mark.parametrize("dtype", FLOATS)
def test_zero_is_refused_in_a_thread_that_flushes_subnormals(dtype):
    libm, saved = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    libm.fegetenv(saved)
    libm.fesetenv((ctypes.c_uint32 * 8)(*saved[:7], saved[7] | 0x8040))
    try:
        with pytest.raises(probserve.InvalidInput, match="sigma"):
            probserve.pdf("normal", np.ones(4, dtype), mu=0, sigma=np.zeros(4, dtype))
    finally:
        libm.fesetenv(saved)
