"""Under the real hipRTC, from ROCM_PATH: a sample for a wavefront of 64, and for one of 32."""

import sys

import pytest

from probserve.backends.gpu.compiler import Compiler, in_processes
from probserve.backends.gpu.dispatch.state import open_card
from probserve.backends.gpu.kernels import SUM, headers
from probserve.backends.protocol import GpuFailure
from probserve.settings import Settings
from tests.gpu.shim import Cupy
from tests.gpu.support import each_loop_and, sample_of_kernels

AMD_GPU = 224  # an ELF file's machine


@each_loop_and(lambda k: (k.loop, k.mode, k.dtype == "float16"))
@pytest.mark.parametrize(
    ("architecture", "turn"),
    [("gfx90a", 0), pytest.param("gfx1100", 7, marks=pytest.mark.exhaustive)],
)
def test_a_sample_compiles_without_cupy(monkeypatch, architecture, turn, kind_of):
    monkeypatch.setitem(sys.modules, "cupy", None)
    kernels = sample_of_kernels(kind_of, turn)
    reports = in_processes(Compiler(architecture).report, kernels)
    for kernel, report in zip(kernels, reports, strict=True):
        assert (report.code[:4], report.code[18]) == (b"\x7fELF", AMD_GPU)
        assert kernel.name.encode() in report.code
        assert report.registers
        assert kernel.retries or not report.spilled_bytes, kernel.name


def test_an_amd_card_gets_code_for_its_own_features(monkeypatch):
    architecture = "gfx90a:sramecc+:xnack-"
    monkeypatch.setitem(sys.modules, "cupy", Cupy(amd_architecture=architecture))
    compiler = open_card(Settings(), 0).card.compiler
    assert architecture.encode() in compiler.report(SUM).code


@pytest.mark.parametrize("architecture", ["gfx1", "gfx90a:fast+"])
def test_an_unknown_architecture_is_refused(architecture):
    with pytest.raises(GpuFailure, match=r"gfx942.*but not gfx"):
        Compiler(architecture)


def test_a_compile_error_is_quoted(monkeypatch):
    monkeypatch.setitem(headers(), "cuda/sum.h", b"#error on purpose")
    with pytest.raises(GpuFailure, match=r"did not compile: .*on purpose"):
        Compiler("gfx90a").report(SUM)
