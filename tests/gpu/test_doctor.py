import sys

import pytest
from typer.testing import CliRunner

from probserve.backends.gpu.kernels import SUM, Kernel, headers
from probserve.cli import app
from tests.gpu.shim.nvrtc import Module
from tests.support.backends import KERNEL_CACHE


def run_doctor(*arguments):
    settings = {"PROBSERVE_CACHE_DIR": str(KERNEL_CACHE)}
    return CliRunner().invoke(app, ["doctor", *arguments], env=settings)


def test_having_no_gpu_is_no_fault(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    run = run_doctor()
    assert run.exit_code == 0
    assert "CPU: native backend" in run.output
    assert "agree with SciPy" in run.output
    assert "GPU: none. CuPy cannot be imported" in run.output
    assert "cuda13 extra" in run.output


def test_a_card_that_answers_wrongly_is_one(shim, monkeypatch):
    monkeypatch.setattr(Module, "_run", lambda *_: None)
    run = run_doctor()
    assert run.exit_code == 1
    assert "GPU 0 FAILED: gamma in float64 failed its self-test" in run.output


@pytest.mark.parametrize(
    ("architecture", "status", "ending"),
    [("sm_90", 1, "1 kernels compiled, and 1 FAILED"), ("sm_1", 2, "a newer NVRTC.")],
)
def test_compiling_fails_on_any_error(shim, monkeypatch, architecture, status, ending):
    doctor = sys.modules["probserve.backends.diagnosis"]
    monkeypatch.setattr(doctor, "all_kernels", lambda: [SUM, Kernel("check", "float32")])
    monkeypatch.setitem(headers(), "cuda/sum.h", b"#error on purpose")
    run = run_doctor("--compile", architecture)
    assert (run.exit_code, run.output.rstrip()[-len(ending) :]) == (status, ending)


def test_a_log_with_no_register_count_does_not_pass_for_no_spills(shim, monkeypatch):
    monkeypatch.setattr(sys.modules["probserve.backends.diagnosis"], "all_kernels", lambda: [SUM])
    shim.cuda.nvrtc.ptxas_log = ""
    run = run_doctor("--compile", "sm_90")
    assert run.exit_code == 1
    assert "NVRTC gave no register count for probserve_sum" in run.output


def test_compiling_for_amd_without_rocm_says_what_to_set(monkeypatch, tmp_path):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    run = run_doctor("--compile", "gfx942")
    assert run.exit_code == 2
    assert "set ROCM_PATH" in run.output
