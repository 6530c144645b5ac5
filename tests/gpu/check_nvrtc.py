"""Every kernel compiles under the real NVRTC, for the oldest architecture and for Hopper."""

import re
import subprocess
import sys

import pytest

from probserve.backends.gpu.kernels import all_kernels


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_every_kernel_compiles_and_no_everyday_one_spills(architecture):
    command = [sys.executable, "-m", "probserve", "doctor", "--compile", architecture]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    kernels = list(all_kernels())
    assert run.stdout.splitlines()[-1] == f"{len(kernels)} kernels compiled"
    spilled = dict(re.findall(r"(\w+): \d+ registers, (\d+) bytes spilled", run.stdout))
    assert [k.name for k in kernels if not k.retries and spilled[k.name] != "0"] == []
