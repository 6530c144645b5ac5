"""Under the real NVRTC: every kernel for Hopper, and a sample for the oldest architecture."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from probserve import machine
from probserve.backends.gpu import installation
from probserve.backends.gpu.compiler import Compiler
from probserve.backends.gpu.kernels import all_kernels


def test_every_kernel_compiles_and_no_everyday_one_spills():
    command = [sys.executable, "-m", "probserve", "doctor", "--compile", "sm_90"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    kernels = list(all_kernels())
    assert run.stdout.splitlines()[-1] == f"{len(kernels)} kernels compiled"
    spilled = dict(re.findall(r"(\w+): \d+ registers, (\d+) bytes spilled", run.stdout))
    assert [k.name for k in kernels if not k.retries and spilled[k.name] != "0"] == []


def sample():
    """One kernel for each loop, dtype and variant, taking the formulas in turn."""
    kinds = {}
    for kernel in all_kernels():
        kinds.setdefault(kernel._replace(formula=""), []).append(kernel)
    return [kernels[turn % len(kernels)] for turn, kernels in enumerate(kinds.values())]


def test_a_sample_compiles_for_the_oldest_architecture():
    kernels, compiler = sample(), Compiler(installation.import_cupy(), "sm_75")
    with ThreadPoolExecutor(machine.usable_cpus()) as pool:
        compiled = dict(zip(kernels, pool.map(compiler.compile, kernels), strict=True))
    assert [k.name for k in kernels if not k.retries and compiled[k].spilled_bytes] == []
