"""Each way that the GPU can fail: `auto` is still answered, and `gpu` is told the cause."""

import importlib.util
import logging
import multiprocessing
import sys
import threading

import numpy as np
import pytest

import probserve
from probserve import library
from probserve.backends.devices import Devices, server_devices
from probserve.backends.gpu import installation
from probserve.backends.gpu.dispatch.state import Gpu
from probserve.backends.native import NativeBackend
from probserve.engine.arguments import read_arguments
from probserve.engine.runner import Engine
from probserve.families import find_operation
from probserve.settings import ServerSettings, Settings
from tests.gpu.shim import CUDARuntimeError
from tests.gpu.shim.nvrtc import Module
from tests.gpu.shim.runtime import Stream
from tests.gpu.support import assert_same, gamma
from tests.support.backends import KERNEL_CACHE


def raising(error):
    def fail(*arguments, **keywords):
        raise error

    return fail


def assert_cpu_stands_in(call, cause, caplog):
    for _ in range(2):
        answer = call("auto")
        assert answer.device == "cpu"
        assert_same(answer, call("cpu"))
        with pytest.raises(probserve.DeviceUnavailable, match=cause) as refusal:
            call("gpu")
        assert refusal.value.field == "device"
    assert sum(cause in message for message in caplog.messages) == 1


def no_cupy(shim, patch):
    patch.delitem(sys.modules, "cupy")
    patch.setattr(importlib.util, "find_spec", lambda name: None)
    return "CuPy is not installed"


def no_driver(shim, patch):
    patch.delitem(sys.modules, "cupy")
    patch.setattr(importlib.util, "find_spec", lambda name: object())
    patch.setattr(installation.ctypes, "CDLL", raising(OSError()))
    return "driver was not found"


def broken_cupy(shim, patch):
    patch.setitem(sys.modules, "cupy", None)
    return "CuPy cannot be imported"


def old_cupy(shim, patch):
    patch.setattr(shim, "__version__", "13.6.0")
    return "CuPy 13.6.0 is older than 14"


def no_card(shim, patch):
    patch.setattr(shim.cuda.runtime, "getDeviceCount", raising(CUDARuntimeError(100)))
    return "CuPy finds no card"


def no_nvrtc(shim, patch):
    patch.setattr(shim.cuda.nvrtc, "getVersion", raising(RuntimeError("libnvrtc.so.13")))
    return "NVRTC cannot be loaded"


def old_card(shim, patch):
    patch.setattr(shim.cuda.nvrtc, "getSupportedArchs", lambda: (100,))
    return "but not sm_90"


def wrong_answers(shim, patch):
    patch.setattr(Module, "_run", lambda *_: None)
    return "failed its self-test"


@pytest.mark.parametrize(
    "fault",
    [no_cupy, no_driver, broken_cupy, old_cupy, no_card, no_nvrtc, old_card, wrong_answers],
)
def test_a_failed_start(shim, fault, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "probserve")
    cause = fault(shim, monkeypatch)
    engine = Engine(Devices(NativeBackend(1), Gpu(Settings(device="gpu", cache_dir=KERNEL_CACHE))))
    monkeypatch.setattr(library, "default_engine", lambda: engine)
    assert_cpu_stands_in(gamma, cause, caplog)
    assert not engine.devices.gpu.describe()["available"]
    assert cause in engine.devices.gpu.describe()["reason"]

    monkeypatch.setenv("PROBSERVE_CACHE_DIR", str(KERNEL_CACHE))
    with pytest.raises(probserve.DeviceUnavailable, match=cause):
        server_devices(ServerSettings(device="gpu", cache_dir=KERNEL_CACHE))


def test_a_failed_compile_spares_the_other_kernels(shim, use_gpu, caplog):
    gpu = use_gpu(device="gpu")
    gamma()
    shim.cuda.nvrtc.flags = ("-DRaw=broken broken",)
    gpu.backend().card.compiler._cache = None

    def call(device):
        return probserve.elementwise("sub", [1, 2], 3, dtype="float32", device=device)

    assert_cpu_stands_in(call, "probserve_sub_float32 did not compile", caplog)
    assert "did not compile" in gpu.describe()["last_failure"]
    assert gamma().device == "gpu"


@pytest.mark.parametrize(
    ("owner", "name", "error", "cause"),
    [
        ("runtime", "allocate", MemoryError("Out of memory allocating 9 bytes"), "out of memory"),
        ("runtime", "memcpyAsync", CUDARuntimeError(1), "CUDA error 1"),
        ("module", "_run", CUDARuntimeError(701), "CUDA error 701"),
        ("module", "_run", ZeroDivisionError("a bug"), "ZeroDivisionError: a bug"),
    ],
    ids=["memory", "copy", "launch", "bug"],
)
def test_a_passing_failure(shim, use_gpu, caplog, owner, name, error, cause):
    gpu = use_gpu(device="gpu")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr({"runtime": shim.cuda.runtime, "module": Module}[owner], name, raising(error))
        assert_cpu_stands_in(gamma, cause, caplog)
        job = read_arguments(
            find_operation("elementwise", "add"), {"lhs": 1, "rhs": 2, "dtype": "float32"}
        ).job()
        assert library.default_engine().run(job).fell_back
    assert cause in gpu.describe()["last_failure"]
    assert gamma().device == "gpu"
    assert_same(gamma(), gamma("cpu"))


@pytest.mark.parametrize("status", [226, 700, 702, 710, 714, 719, 721, 810])
def test_after_a_sticky_error_the_gpu_stays_off(shim, use_gpu, caplog, status):
    gpu = use_gpu(device="gpu")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Stream, "synchronize", raising(CUDARuntimeError(status)))
        assert_same(gamma(), gamma("cpu"))
    launches = len(shim.cuda.runtime.launched)
    assert_cpu_stands_in(gamma, f"CUDA error {status}", caplog)
    assert len(shim.cuda.runtime.launched) == launches
    assert "off until" in gpu.describe()["reason"]


@pytest.fixture
def add_on_card(shim, monkeypatch):
    """The library, with no card opened yet."""
    engine = Engine(Devices(NativeBackend(1), Gpu(Settings(cache_dir=KERNEL_CACHE))))
    monkeypatch.setattr(library, "default_engine", lambda: engine)

    def add(card, device="auto"):
        with shim.cuda.Device(card):
            ones = shim.asarray(np.ones(3, np.float32))
        return probserve.elementwise("add", ones, 1, device=device).device

    return add


@pytest.mark.parametrize("device", ["auto", "gpu"])
def test_arrays_on_one_card_open_no_other(shim, add_on_card, monkeypatch, device):
    entered, enter = set(), shim.cuda.runtime.setDevice  # which starts a context there
    monkeypatch.setattr(shim.cuda.runtime, "setDevice", lambda i: entered.add(i) or enter(i))
    shim.cuda.runtime.setDevice(1)
    assert add_on_card(1, device) == "gpu"
    with pytest.raises(probserve.InvalidInput):
        probserve.pdf("exponential", 1.0, lam=shim.asarray(np.zeros(2)), device=device)
    assert entered == {1}


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize(("failing", "other"), [(0, 1), (1, 0)])
def test_a_card_that_fails_turns_off_no_other(add_on_card, is_open, failing, other):
    if is_open:
        assert add_on_card(failing) == "gpu"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Module, "_run", raising(CUDARuntimeError(700)))
        assert add_on_card(failing) == "cpu"
    assert (add_on_card(failing), add_on_card(other)) == ("cpu", "gpu")


def test_with_no_thread_to_prepare_a_kernel_in_the_cpu_answers(shim, use_gpu, monkeypatch):
    use_gpu(gpu_threshold=0)
    monkeypatch.setattr(threading.Thread, "start", raising(RuntimeError("can't start new thread")))
    assert_same(gamma(), gamma("cpu"))


def in_a_forked_child():
    return gamma().device, library.default_engine().devices.gpu.describe()["reason"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_leaves_the_gpu_alone(shim, use_gpu):
    use_gpu(device="gpu")
    with multiprocessing.get_context("fork").Pool(1) as children:
        device, reason = children.apply_async(in_a_forked_child).get(60)
    assert (device, "fork" in reason) == ("cpu", True)
    assert gamma().device == "gpu"
