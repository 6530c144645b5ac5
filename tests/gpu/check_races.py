"""The reductions have no data race, with a host thread for each CUDA thread. Needs GCC."""

import os
import subprocess
import sys
from pathlib import Path


def under_thread_sanitizer(*flags):
    compiler = os.environ.get("CXX", "c++")
    library = subprocess.check_output([compiler, "-print-file-name=libtsan.so"], text=True).strip()
    settings = [f"LD_PRELOAD={library}", "TSAN_OPTIONS=halt_on_error=1", "OPENBLAS_NUM_THREADS=1"]
    # The sanitizer needs addresses that a recent kernel's randomisation may take.
    can_fix_addresses = (
        subprocess.run(["setarch", "-R", "true"], capture_output=True).returncode == 0
    )
    command = [*["setarch", "-R"] * can_fix_addresses, "env", *settings, sys.executable]
    return subprocess.run(
        [*command, "-m", "tests.gpu.races", *flags],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=1800,
    )


def test_there_is_no_race():
    run = under_thread_sanitizer()
    assert run.returncode == 0, run.stderr


def test_a_missing_barrier_would_be_seen():
    run = under_thread_sanitizer("-D__syncthreads()=")
    assert "ThreadSanitizer: data race" in run.stderr
    assert "team_sum" in run.stderr
