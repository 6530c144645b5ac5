"""Under the real NVRTC: every kernel for Hopper, and a sample for the oldest architecture."""

import re
import subprocess
import sys
from collections import Counter

import pytest

from benchmarks.instructions import allowance, costs
from probserve.backends.gpu.compiler import Compiler, in_processes
from probserve.backends.gpu.kernels import EACH, SUM, SUMMED, all_kernels
from tests.gpu.support import each_loop_and, sample_of_kernels


@pytest.mark.exhaustive
def test_every_kernel_compiles_and_no_everyday_one_spills():
    command = [sys.executable, "-m", "probserve", "doctor", "--compile", "sm_90"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    kernels = list(all_kernels())
    assert run.stdout.splitlines()[-1] == f"{len(kernels)} kernels compiled"
    spilled = dict(re.findall(r"(\w+): \d+ registers, (\d+) bytes spilled", run.stdout))
    assert [k.name for k in kernels if not k.retries and spilled[k.name] != "0"] == []


def assert_compile_without_spills(architecture, kernels):
    reports = zip(kernels, in_processes(Compiler(architecture).report, kernels), strict=True)
    assert [k.name for k, report in reports if not k.retries and report.spilled_bytes] == []


def test_an_everyday_kernel_of_each_formula_compiles():
    everyday = [each for each in all_kernels() if not each.retries]
    kernels = sample_of_kernels(lambda k: (k.loop, k.formula), kernels=everyday)
    assert_compile_without_spills("sm_90", kernels)


@each_loop_and(lambda k: (k.loop, k.dtype, k.retries, k.with_gradients))
def test_a_sample_compiles_for_the_oldest_architecture(kind_of):
    assert_compile_without_spills("sm_75", sample_of_kernels(kind_of))


def test_a_second_compile_still_reports_its_registers():
    compiler = Compiler("sm_90")
    assert compiler.report(SUM).registers == compiler.report(SUM).registers > 0


def test_gamma_and_poisson_keep_up_with_an_h100s_memory():
    kernels = [
        each
        for each in all_kernels()
        if each.formula in ("gamma", "poisson") and each.dtype != "float16"
        if each.loop == "density" and each.mode == "log" and not each.retries
    ]
    assert len(kernels) == 8
    for kernel, cost in costs(kernels).items():
        assert cost.instructions <= allowance(kernel), kernel.name


def test_the_light_gradients_keep_up_with_an_h100s_memory():
    allowances = {"float32": 89, "float64": 178}  # for one element in and one out
    kernels = [
        each
        for each in all_kernels()
        if each.formula in ("uniform", "normal", "exponential") and each.dtype in allowances
        if each.with_gradients and not each.retries
    ]
    for kernel, cost in costs(kernels).items():
        assert cost.instructions <= allowances[kernel.dtype], kernel.name
        opcodes = Counter(re.sub(r"^@\S+ +", "", each).split()[0] for each in cost.loop)
        # The path that was counted does all of the work.
        assert opcodes["STG.E.128"] == kernel.outputs.count(EACH), kernel.name
        if kernel.dtype == "float32":
            assert opcodes["FADD"] >= 6 * cost.elements * kernel.outputs.count(SUMMED), kernel.name
            assert not any("F64" in each or each in ("DADD", "DFMA") for each in opcodes)
