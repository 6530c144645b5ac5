"""What the real CuPy and NVRTC can show without a card."""

import importlib.util
import os
import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

from probserve.backends.gpu import installation, kernels
from probserve.backends.gpu.backend import CudaBackend
from probserve.backends.gpu.card import Card, is_sticky
from probserve.backends.gpu.compiler import Compiler
from probserve.backends.gpu.kernels import SUM, Kernel
from probserve.backends.gpu.queue import CardArray, Queue
from probserve.backends.gpu.resident import callers_queue
from probserve.backends.protocol import GpuFailure
from probserve.settings import Settings
from tests.support.backends import has_card

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("cupy"), reason="needs CuPy")

CHECK = Kernel("check", "float64")
ONE = CardArray(256, (1,), (8,), np.dtype(np.float64), None)


@pytest.fixture
def real():
    return installation.import_cupy()


@pytest.mark.parametrize(
    "kernel",
    [SUM, Kernel.of("mul", "float16"), Kernel.of("normal", "float32")],
    ids=lambda kernel: kernel.name,
)
def test_a_kernel_compiles(real, kernel):
    compiled = Compiler("sm_90").report(kernel)
    assert (compiled.code[:4], compiled.spilled_bytes) == (b"\x7fELF", 0)
    assert kernel.name.encode() in compiled.code
    # The file ends with its table of program headers, so no byte of it is lost.
    (offset,), (size, count) = (
        np.frombuffer(compiled.code, "u8", 1, 32),
        np.frombuffer(compiled.code, "u2", 2, 54),
    )
    assert offset + size * count == len(compiled.code)


def test_a_compile_error_is_quoted(real, monkeypatch):
    monkeypatch.setitem(kernels.headers(), "cuda/sum.h", b"#error on purpose")
    with pytest.raises(GpuFailure, match=r"did not compile: .*on purpose"):
        Compiler("sm_90").report(SUM)


def test_the_shim_offers_only_what_cupy_has(real, shim):
    extras = {
        "on_card",
        "pinned",
        "streams",
        "launched",
        "calls",
        "pools",
        "allocate",
        "has_room",
        "flags",
        "ptxas_log",
    }
    for ours, theirs in [
        (shim, real),
        (shim.cuda, real.cuda),
        (shim.cuda.runtime, real.cuda.runtime),
        (shim.cuda.nvrtc, real.cuda.nvrtc),
    ]:
        names = {name for name in dir(ours) if not name.startswith("_") and "_bytes" not in name}
        assert names - extras <= set(dir(theirs))
    for name in ("memcpyHostToDevice", "memcpyDeviceToHost"):
        assert getattr(shim.cuda.runtime, name) == getattr(real.cuda.runtime, name)


@pytest.mark.filterwarnings("ignore:.*Stream.__del__")  # of one that could not be made
@pytest.mark.skipif(has_card(), reason="with a card, the other tests make these calls in earnest")
@pytest.mark.parametrize(
    "call",
    [
        lambda card, queue: Card(card.cupy, 0, Settings(), is_guest=True),
        lambda card, queue: Card.current(card).__enter__(),
        lambda card, queue: card.function(SUM),
        lambda card, queue: card.allocate_apart(8),
        lambda card, queue: card.runtime.free(256),
        lambda card, queue: card.pinned(8),
        lambda card, queue: card.pool.malloc(8),
        lambda card, queue: card.pool.set_limit(size=8),
        lambda card, queue: card.pool.free_bytes(),
        lambda card, queue: card.pool.free_all_blocks(),
        lambda card, queue: CudaBackend(card)._new_queue(),
        lambda card, queue: callers_queue(card),
        lambda card, queue: card.cupy.cuda.alloc(8),
        lambda card, queue: card.cupy.empty((2,), np.dtype("f2")),
        lambda card, queue: queue.upload(np.zeros(1)),
        lambda card, queue: queue.download(ONE),
        lambda card, queue: queue.run(CHECK, (1,), {0: ONE}, counts=True),
        lambda card, queue: queue.run(CHECK, (1,), {0: ONE}),
        lambda card, queue: queue.empty((1,), ONE.dtype) and queue.wait(),
    ],
)
def test_cupy_accepts_each_call_and_passes_it_on_to_cuda(real, call):
    card = Card.__new__(Card)
    vars(card).update(
        cupy=real,
        runtime=real.cuda.runtime,
        index=0,
        multiprocessors=1,
        pool_bytes=1 << 20,
        pool=real.cuda.MemoryPool(),
        compiler=SimpleNamespace(code=lambda kernel: b""),
        current=nullcontext,
        _is_guest=True,
        _loaded={CHECK: real.cuda.Function.__new__(real.cuda.Function)},
        _locks={},
    )
    queue = Queue(card, real.cuda.Stream.null, lambda size: SimpleNamespace(ptr=256))
    with pytest.raises(real.cuda.runtime.CUDARuntimeError) as refusal:
        call(card, queue)
    assert not is_sticky(refusal.value)


def test_sticky_errors_are_recognised(real):
    assert is_sticky(real.cuda.runtime.CUDARuntimeError(700))
    assert issubclass(real.cuda.memory.OutOfMemoryError, MemoryError)


def test_cupy_is_imported_with_a_home_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    environment = os.environ | {"HOME": str(tmp_path / "file")}
    environment.pop("CUPY_CACHE_DIR", None)
    code = "from probserve.backends.gpu import installation; installation.import_cupy()"
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
