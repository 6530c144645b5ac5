"""What the real CuPy and NVRTC can show without a card."""

import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest

from probserve.backends.gpu import installation, kernels
from probserve.backends.gpu.card import Card, Stream, is_sticky
from probserve.backends.gpu.compiler import Compiler
from probserve.backends.gpu.kernels import SUM, Kernel
from probserve.backends.gpu.launch import LAUNCH, SLOT_COUNT, addressed
from probserve.backends.protocol import GpuFailure
from tests.support.backends import has_card

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("cupy"), reason="needs CuPy")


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
        lambda card, stream: Card(card.cupy, 0, 0.5, is_guest=True),
        lambda card, stream: card.current().__enter__(),
        lambda card, stream: card.load(b"", "name"),
        lambda card, stream: card.allocate(8),
        lambda card, stream: card.allocate_apart(8),
        lambda card, stream: card.cupy.cuda.runtime.free(256),
        lambda card, stream: card.pinned(8),
        lambda card, stream: card.new_stream(),
        lambda card, stream: card.callers_stream(),
        lambda card, stream: card.allocate_for_caller(8),
        lambda card, stream: card.array_for_caller((2,), np.dtype("f2")),
        lambda card, stream: card.pooling(8, 0).__enter__(),
        lambda card, stream: card._pool.free_bytes(),
        lambda card, stream: card._pool.free_all_blocks(),
        lambda card, stream: stream.upload(256, np.zeros(1)),
        lambda card, stream: stream.download(np.zeros(1), 256),
        lambda card, stream: stream.zero(256, 8),
        lambda card, stream: stream.wait(),
        lambda card, stream: stream.launch(
            card.cupy.cuda.Function.__new__(card.cupy.cuda.Function),
            1,
            256,
            addressed(np.zeros(1, LAUNCH), 0, 0, [0] * SLOT_COUNT),
        ),
    ],
)
def test_cupy_accepts_each_call_and_passes_it_on_to_cuda(real, call):
    card = Card.__new__(Card)
    vars(card).update(cupy=real, index=0, _is_guest=True, _pool=real.cuda.MemoryPool())
    with pytest.raises(real.cuda.runtime.CUDARuntimeError) as refusal:
        call(card, Stream(real, real.cuda.Stream.null))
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
