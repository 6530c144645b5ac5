"""When `auto` takes the GPU."""

import math
import multiprocessing
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest

import probserve
from probserve import library
from probserve.backends.devices import library_devices, server_devices
from probserve.backends.gpu.compiler import Compiler
from probserve.backends.gpu.dispatch import costs
from probserve.backends.gpu.dispatch.costs import CardLink, Rates, gpu_wins
from probserve.backends.gpu.dispatch.examples import example_call
from probserve.backends.gpu.dispatch.state import Gpu
from probserve.backends.gpu.evaluation import Slots
from probserve.backends.gpu.kernels import Kernel
from probserve.backends.native import NativeBackend
from probserve.settings import ServerSettings
from tests.gpu.shim.nvrtc import Module
from tests.gpu.support import assert_same, finish_background_work, gamma
from tests.support.backends import KERNEL_CACHE

GAMMA = Kernel.of("gamma", "float64", "likelihood", "snss")
LARGE = 50_000  # samples in each of three rows


def test_a_threshold_decides_once_the_kernel_is_ready(cupy, use_gpu):
    use_gpu(gpu_threshold=300)
    assert gamma(samples=100).device == "cpu"
    finish_background_work()
    assert [gamma(samples=n).device for n in (99, 100)] == ["cpu", "gpu"]
    assert gamma("cpu").device == "cpu"


def test_auto_never_waits_for_a_compile(shim, use_gpu, monkeypatch):
    use_gpu(gpu_threshold=0)
    may_finish, code = threading.Event(), Compiler.code

    def code_later(compiler, kernel):
        assert threading.current_thread() is not threading.main_thread()
        may_finish.wait()
        return code(compiler, kernel)

    monkeypatch.setattr(Compiler, "code", code_later)
    try:
        assert [gamma().device for _ in range(3)] == ["cpu"] * 3
    finally:
        may_finish.set()
    finish_background_work()
    assert gamma().device == "gpu"


def test_auto_never_takes_a_kernel_that_disagrees_with_scipy(shim, use_gpu):
    gpu = use_gpu(gpu_threshold=0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Module, "_run", lambda *_: None)
        gamma()
        finish_background_work()
    assert gamma().device == "cpu"
    assert "self-test" in gpu.describe()["last_failure"]


@pytest.mark.parametrize(("cpu_seconds", "device"), [(1e-6, "gpu"), (1e-9, "cpu")])
def test_calibration_decides(shim, use_gpu, monkeypatch, cpu_seconds, device):
    monkeypatch.setattr(CardLink, "measure", lambda *_: CardLink(1e-4, 1e-10))
    monkeypatch.setattr(Rates, "measure", lambda *_: Rates(cpu_seconds, 1e-11))
    use_gpu()
    want = gamma(samples=LARGE)
    finish_background_work()
    got = gamma(samples=LARGE)
    assert (want.device, got.device, gamma(samples=100).device) == ("cpu", device, "cpu")
    assert_same(got, want)


def test_a_server_times_the_link_as_it_starts_and_nothing_waits(shim, use_gpu, monkeypatch):
    may_finish, timings = threading.Event(), []

    def measure(backend):
        may_finish.wait()
        timings.append(CardLink(1e-4, 1e-10))
        return timings[-1]

    monkeypatch.setattr(CardLink, "measure", measure)
    monkeypatch.setattr(Rates, "measure", lambda *_: Rates(1e-6, 1e-11))
    try:
        use_gpu(worker=0)
        assert gamma("gpu").device == "gpu"
    finally:
        may_finish.set()
    finish_background_work()
    assert len(timings) == 1
    gamma(samples=LARGE)
    finish_background_work()
    assert (gamma(samples=LARGE).device, len(timings)) == ("gpu", 1)


@pytest.mark.parametrize(
    "settings", [{}, {"worker": 0, "gpu_threshold": 5}, {"worker": 0, "device": "gpu"}], ids=str
)
def test_nothing_is_timed_at_the_start_unless_it_will_be_needed(shim, use_gpu, settings):
    use_gpu(**settings)
    finish_background_work()
    assert shim.cuda.runtime.launched == []


def test_a_failed_timing_at_the_start_leaves_the_gpu_on(shim, use_gpu):
    shim.cuda.runtime.free_bytes = 0
    gpu = use_gpu(worker=0)
    finish_background_work()
    assert "out of memory" in gpu.describe()["last_failure"]


def test_calibration_recovers_the_rates_of_devices_on_a_made_up_clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(costs, "perf_counter", lambda: clock.now)

    def device(a_call, a_byte, an_evaluation):
        def run(call, _):
            sent = sum(array.nbytes for array in call.inputs) if not call.kept else 0
            outputs = Slots(call).output_shapes.values()
            moved = sent + sum(map(math.prod, outputs)) * call.output_dtype.itemsize
            a_sum = 20 * a_call if call.summed_to else 0
            clock.now += a_call + a_sum + moved * a_byte + math.prod(call.shape) * an_evaluation

        return SimpleNamespace(run=run)

    cpu, gpu = device(0, 0, 3e-9), device(1e-5, 2e-10, 1e-11)
    link = CardLink.measure(gpu)
    rates = Rates.measure(cpu, gpu, link, GAMMA)
    assert (link.seconds_a_call, link.seconds_a_byte) == pytest.approx((1e-5, 2e-10), 0.01, 0)
    assert (rates.cpu, rates.gpu) == pytest.approx((3e-9, 1e-11), 0.01, 0)
    assert rates.gpu_seconds_a_call == pytest.approx(2e-4, 0.01)


def test_timing_a_kernel_leaves_its_inputs_on_the_card(shim, use_gpu, monkeypatch):
    monkeypatch.setattr(costs, "_TIMED_EVALUATIONS", 1 << 15)
    Rates.measure(NativeBackend(1), use_gpu().backend(), CardLink(0, 0), GAMMA)
    once = example_call(GAMMA, 1 << 15).inputs[0].nbytes
    assert once <= shim.cuda.runtime.uploaded_bytes < 2 * once


def test_transfers_count_unless_the_array_is_kept():
    link, rates = CardLink(1e-4, 1e-10), Rates(cpu=5e-10, gpu=1e-11)
    call = example_call(GAMMA, 10**6)
    assert not gpu_wins(call, link, rates)
    assert gpu_wins(replace(call, kept=call.inputs[:1]), link, rates)
    assert not gpu_wins(replace(call, kept=call.inputs[:1], summed_to=None), link, rates)


def test_the_library_leaves_the_gpu_alone_for_small_calls(monkeypatch):
    monkeypatch.setattr(Gpu, "start", lambda _: pytest.fail("it was started"))
    monkeypatch.setattr(library, "default_engine", library.default_engine.__wrapped__)
    assert gamma().device == "cpu"


def test_a_fit_stays_on_the_cpu(shim, use_gpu):
    use_gpu(device="gpu")
    launches = len(shim.cuda.runtime.launched)
    assert probserve.fit("gamma", [1, 2, 4]).device == "cpu"
    assert len(shim.cuda.runtime.launched) == launches


def test_a_server_for_the_cpu_has_no_gpu(shim):
    described = server_devices(ServerSettings(device="cpu")).gpu.describe()
    assert described == {"available": False, "reason": "PROBSERVE_DEVICE is cpu"}


@pytest.mark.parametrize(
    ("process", "card"),
    [("MainProcess", 0), ("SpawnProcess-1", 0), ("SpawnProcess-2", 1), ("SpawnProcess-3", 0)],
)
def test_workers_take_the_cards_in_turn(shim, monkeypatch, process, card):
    monkeypatch.setattr(multiprocessing.current_process(), "name", process)
    devices = server_devices(ServerSettings(device="gpu", cache_dir=KERNEL_CACHE))
    assert devices.gpu.describe()["index"] == card


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GPU_THRESHOLD", "1e6"),
        ("GPU_MEMORY_FRACTION", "2"),
        ("GPU_MEMORY_FRACTION", "half"),
        ("DEVICE", "tpu"),
    ],
)
def test_a_bad_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"PROBSERVE_{name}", value)
    with pytest.raises(probserve.InvalidInput, match=f"PROBSERVE_{name} must be"):
        library_devices()
