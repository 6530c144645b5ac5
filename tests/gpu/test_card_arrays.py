"""CuPy arrays in, CuPy arrays out."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probserve
from probserve import library
from probserve.backends.devices import Devices
from probserve.backends.gpu.dispatch.state import Gpu
from probserve.backends.gpu.launch import Counts
from probserve.backends.gpu.resident import callers_queue, convert
from probserve.backends.native import NativeBackend
from probserve.engine.runner import Engine
from probserve.operators import OPERATORS
from probserve.settings import Settings
from probserve.tensors import cast
from tests.gpu.shim import CUDARuntimeError
from tests.gpu.support import assert_same, drawn, spoil

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.fixture
def gpu(cupy, use_gpu):
    return use_gpu()


def moved(cupy, inputs, names=None):
    return inputs | {name: cupy.asarray(inputs[name]) for name in names or inputs}


@pytest.mark.parametrize("name", ["gamma", "dirichlet"])
@pytest.mark.parametrize("function", [probserve.pdf_grad, probserve.loglik])
@pytest.mark.parametrize("names", [None, ["sample"], ["alpha"]], ids=str)
def test_results_are_on_the_card(cupy, name, function, names):
    inputs = drawn(name, (5, 301), (5,), ())
    spoil(inputs["sample"][0], -1)
    result = function(name, **moved(cupy, inputs, names))
    assert result.device == "gpu"
    assert all(isinstance(each, cupy.ndarray) for each in result.gradients.values())
    assert_same(result, function(name, **inputs, device="cpu"))


def test_groups(cupy):
    inputs = drawn("gamma", (500,), (7,), ()) | {"groups": np.arange(500, dtype=np.int32) % 6}
    want = probserve.loglik("gamma", **inputs, device="cpu")
    assert_same(probserve.loglik("gamma", **moved(cupy, inputs)), want)


@pytest.mark.parametrize(
    "view",
    [lambda a: a[1:, 3:], lambda a: a[::-1, ::-2], lambda a: a.transpose(), lambda a: a[2, :0]],
    ids=["offset", "stepped", "transposed", "empty"],
)
def test_views(cupy, view):
    host = np.random.default_rng(0).normal(size=(4, 103)).astype(np.float16)
    result = probserve.elementwise("add", view(cupy.asarray(host)), cupy.asarray(view(host))).result
    assert_array_equal(result.get(), 2 * view(host), strict=True)


SOURCES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
EDGES = [0, 1, -1, 127, 128, -129, 2049, 2**24 + 1, 2**31, 2**53 + 2**29 + 1, -(2**63), 2**63 - 1]
FRACTIONS = [0.5, 1e-7, 1e-40, 1 + 2**-11 + 2**-30, 65520, 2.0**63, 1e300, np.inf, np.nan]


@pytest.mark.parametrize("source", [*SOURCES, "float16", "float32", "float64"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "int8"])
def test_conversions_are_the_hosts(cupy, gpu, source, dtype):
    with np.errstate(all="ignore"):
        values = np.array(EDGES).astype(source)
        if values.dtype.kind == "f":
            values = np.append(values, np.array(FRACTIONS).astype(source))
    for value in values:
        with callers_queue(gpu.backend().card) as queue:
            got = convert(queue, cupy.asarray(np.array([value])), np.dtype(dtype))
            counts = queue.download_counts()
        try:
            want = cast(np.array([value]), np.dtype(dtype), "lhs")
        except probserve.InvalidInput:
            assert Counts(*counts).faults, value
        else:
            assert not Counts(*counts).faults, value
            assert_array_equal(got.get(), want, strict=True)


def test_inputs_are_converted_to_the_promoted_dtype(cupy):
    tiny = np.float32([1e-40, 3e-45])
    result = probserve.elementwise("add", cupy.asarray(tiny), cupy.asarray(np.int8([0, 1])))
    assert_array_equal(result.result.get(), np.float32([1e-40, 1]), strict=True)


@pytest.mark.parametrize("device", ["auto", "gpu", "cpu"])
@pytest.mark.parametrize(
    ("name", "parameters", "field"),
    [
        ("gamma", {"alpha": [np.nan, 0, 2], "beta": [1]}, "alpha"),
        ("gamma", {"alpha": [1], "beta": [5e-324, np.inf, 1]}, "beta"),
        ("uniform", {"low": [0, 2, 0], "high": [2, 2, 2]}, "high"),
    ],
)
def test_a_bad_element_is_named(cupy, device, name, parameters, field):
    inputs = {key: np.array(value, float) for key, value in parameters.items()}
    with pytest.raises(probserve.InvalidInput) as refusal:
        probserve.pdf(name, 1.0, **moved(cupy, inputs), device=device)
    assert (refusal.value.field, refusal.value.index) == (field, [1])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_ends_of_a_domain_are_exact(cupy, dtype):
    def density(p):
        inputs = {"sample": np.ones(1, dtype), "k": np.ones(1, dtype), "p": np.array(p, dtype)}
        return probserve.pdf("negative_binomial", **moved(cupy, inputs))

    limits = np.finfo(dtype)
    ends = np.array([limits.smallest_subnormal, 1], dtype)
    with np.errstate(all="raise"):
        assert density(ends).device == "gpu"
    for outside in (0, 1 + limits.eps):
        with pytest.raises(probserve.InvalidInput, match="at most 1"):
            density([outside])


@pytest.mark.parametrize("dtype", ["int8", "int64"])
@pytest.mark.parametrize("name", [each.name for each in OPERATORS.values() if each.integer_rhs])
@pytest.mark.parametrize(("length", "place"), [(3, 1), (100, 37), (101, 100)])
def test_a_kernel_refuses_the_integers_that_the_host_does(cupy, name, dtype, length, place):
    lhs, rhs = np.full((2, length), 3, dtype)
    for rhs[place] in (np.iinfo(dtype).min, -1, 0, 1):
        inputs = moved(cupy, {"lhs": lhs, "rhs": rhs})
        if OPERATORS[name].integer_rhs.excludes(rhs[place]):
            with pytest.raises(probserve.InvalidInput) as refusal:
                probserve.elementwise(name, **inputs)
            assert (refusal.value.field, refusal.value.index) == ("rhs", [place])
        else:
            got = probserve.elementwise(name, **inputs)
            assert got.device == "gpu"
            want = probserve.elementwise(name, lhs, rhs, device="cpu")
            assert_array_equal(got.result.get(), want.result, strict=True)


@pytest.mark.parametrize("function", [probserve.pdf_grad, probserve.loglik])
@pytest.mark.parametrize("shape", [(301, 45), (3, 301), (45, 7, 9)])
def test_a_transposed_sample(cupy, function, shape):
    inputs = drawn("gamma", shape[::-1], (), ()) | {"alpha": np.linspace(1, 2, shape[0])}
    got = function("gamma", **inputs | {"sample": cupy.asarray(inputs["sample"]).transpose()})
    assert_same(got, function("gamma", **inputs | {"sample": inputs["sample"].T}, device="cpu"))


def test_the_cpu_may_be_asked_for(cupy):
    inputs = drawn("gamma", (50,), (), ())
    result = probserve.pdf("gamma", **moved(cupy, inputs), device="cpu")
    assert (result.device, type(result.density)) == ("cpu", cupy.ndarray)
    fitted = probserve.fit("gamma", cupy.asarray(inputs["sample"]))
    assert fitted.loglik.get() == probserve.fit("gamma", inputs["sample"]).loglik


@pytest.mark.parametrize("device", ["gpu", "cpu"])
def test_a_lone_zero_keeps_its_sign(cupy, device):
    result = probserve.elementwise("mul", cupy.asarray(np.array(0.0)), -1, device=device).result
    assert (result.shape, np.signbit(result.get())) == ((), True)


@pytest.mark.parametrize("cupy", ["shim"], indirect=True)
class TestOnTheShim:
    def test_only_counts_come_to_the_host(self, cupy):
        inputs = moved(cupy, drawn("gamma", (100, 30), (100,), (100,)))
        before = cupy.cuda.runtime.downloaded_bytes
        probserve.pdf_grad("gamma", **inputs)
        assert cupy.cuda.runtime.downloaded_bytes - before < 100

    @pytest.fixture
    def second_stream(self, cupy, monkeypatch):
        """The current stream, which does nothing until it is waited for."""
        stream, pool = cupy.cuda.Stream(non_blocking=True), []

        def alloc(size):  # as in CuPy's pool, memory outlives its last reference
            pool.append(cupy.cuda.runtime.allocate(size))
            return pool[-1]

        monkeypatch.setattr(cupy.cuda, "get_current_stream", lambda: stream)
        monkeypatch.setattr(cupy.cuda, "alloc", alloc)
        return stream

    def test_a_pinned_input_is_read_before_the_call_returns(self, cupy, gpu, second_stream):
        ones = cupy.asarray(np.ones(6, np.float32))
        pinned = gpu.backend().card.pinned(ones.nbytes).view(np.float32)
        pinned[:] = 2
        result = probserve.elementwise("add", ones, pinned).result
        pinned[:] = 0
        second_stream.synchronize()
        assert_array_equal(result.get(), 3)

    @pytest.mark.parametrize(
        "work",
        [
            lambda x: probserve.elementwise("add", x, x).result,
            lambda x: probserve.elementwise("add", x, 1, dtype="float32").result,
            lambda x: probserve.elementwise_grad("mul", x, x).gradients["lhs"],
            lambda x: probserve.pdf("normal", x, mu=0, sigma=1).density,
            lambda x: probserve.cdf("normal", x, mu=0, sigma=1).probability,
        ],
        ids=["operator", "converted", "gradient", "density", "tail"],
    )
    def test_another_streams_array_may_be_freed_after_the_call(self, cupy, second_stream, work):
        host = np.linspace(1, 2, 6)
        array = cupy.asarray(host)
        result, memory = work(array), array._view
        del array
        memory[:] = 9  # the pool has given it to the first stream's next array
        second_stream.synchronize()
        assert_allclose(result.get(), work(host), rtol=1e-13)

    def test_no_kernel_outlives_a_call_that_fails(self, cupy, second_stream):
        narrow = cupy.asarray(np.ones(6, np.float32))  # whose conversion is queued first
        with pytest.raises(probserve.InvalidInput, match="sigma"):
            probserve.pdf("normal", narrow, mu=0, sigma=-1, dtype="float64")
        assert "convert" in cupy.cuda.runtime.launched[-1]
        assert not second_stream._work

    def test_arrays_choose_their_card(self, cupy):
        ones = np.ones(3, np.float32)
        with cupy.cuda.Device(1):
            on_second = cupy.asarray(ones)
        assert probserve.elementwise("add", on_second, 1, device="gpu").result.device.id == 1
        assert cupy.cuda.runtime.getDevice() == 0
        with pytest.raises(probserve.InvalidInput, match="rhs is on card 0, but lhs is on card 1"):
            probserve.elementwise("add", on_second, cupy.asarray(ones))

    def test_an_old_cupys_arrays_go_through_the_host(self, cupy, monkeypatch):
        monkeypatch.setattr(cupy, "__version__", "13.6.0")
        engine = Engine(Devices(NativeBackend(1), Gpu(Settings())))
        monkeypatch.setattr(library, "default_engine", lambda: engine)
        result = probserve.elementwise("add", cupy.asarray(np.ones(2)), 1)
        assert (result.device, result.result.get().tolist()) == ("cpu", [2, 2])

    def test_the_cpu_answers_if_the_card_cannot(self, cupy, monkeypatch):
        def refuse(*_):
            raise CUDARuntimeError(701)

        monkeypatch.setattr(cupy.cuda.runtime, "memsetAsync", refuse)
        inputs = drawn("gamma", (50,), (), ())
        result = probserve.pdf_grad("gamma", **moved(cupy, inputs))
        assert (result.device, type(result.density)) == ("cpu", cupy.ndarray)
        assert_same(result, probserve.pdf_grad("gamma", **inputs, device="cpu"))


def test_the_manuals_example(cupy, monkeypatch):
    pages = pytest.importorskip("tests.docs.pages")  # which needs the web packages
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    blocks = pages.blocks(pages.ROOT / "docs" / "gpu.md")
    (example,) = (block for block in blocks if block.language == "python" and block.tested_by)
    names = {}
    exec(example.code, names)
    assert isinstance(names["result"].loglik, cupy.ndarray)
    assert_same(
        names["result"],
        probserve.loglik("gamma", names["x"].get(), alpha=np.full(10, 2.0), beta=1.0, device="cpu"),
    )
