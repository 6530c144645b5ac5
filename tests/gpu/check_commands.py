"""The server and the doctor as processes, on the shim."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probserve
from tests.gpu.shim import Cupy
from tests.gpu.support import drawn
from tests.support.backends import KERNEL_CACHE, started_gpu
from tests.support.servers import environment, running_server

ROOT = Path(__file__).parents[2]
ON_THE_SHIM = (sys.executable, "-m", "tests.gpu.shim", "probserve")


def test_a_server_on_the_gpu():
    command, inputs = (*ON_THE_SHIM, "serve", "--device", "gpu"), drawn("gamma", (3, 500), (3,), ())
    want = probserve.loglik("gamma", **inputs, device="cpu")
    started_gpu(Cupy())  # compiles the kernels, which must not count against the server's start
    with running_server(command, ROOT, cache_dir=KERNEL_CACHE) as server:
        info = server.get("/v1/info").json()
        assert (info["gpu"]["available"], info["gpu"]["name"]) == (True, "Host shim 0")
        devices = {each["name"]: each["devices"] for each in info["operations"]}
        assert (devices["pdf_gamma"], devices["fit_gamma"]) == (["cpu", "gpu"], ["cpu"])

        with probserve.Client(str(server.base_url)) as client:
            first = client.loglik("gamma", **inputs, keep=["sample"])
            again = client.loglik("gamma", **inputs | {"sample": {"ref": first.refs["sample"]}})
            assert client.loglik("gamma", **inputs, device="cpu").device == "cpu"
    assert first.device == again.device == "gpu"
    assert_allclose(first.loglik, want.loglik, rtol=1e-13)
    assert np.array_equal(first.loglik, again.loglik)


def test_the_doctor_tests_every_card():
    settings = environment(cache_dir=KERNEL_CACHE)
    run = subprocess.run(
        [*ON_THE_SHIM, "doctor"], cwd=ROOT, env=settings, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert "GPU 1: Host shim 1, sm_90" in run.stdout
    assert run.stdout.count("agree with SciPy") == 3


@pytest.mark.parametrize(
    ("stage", "row"),
    [
        ("smoke", "| gamma likelihood of 8,192, kept | float64 |"),
        pytest.param("benchmark", "| dirichlet | float32 |", marks=pytest.mark.exhaustive),
    ],
)
def test_the_card_check_needs_no_web_package(tmp_path, stage, row):
    """With each of them made to fail on import."""
    absent = "aiohttp fastapi httpx isal orjson prometheus_client starlette uvicorn"
    for name in absent.split():
        (tmp_path / f"{name}.py").write_text("raise ModuleNotFoundError")
    settings = environment() | {"PYTHONPATH": str(tmp_path), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    def output_of(*command):
        run = subprocess.run(command, cwd=ROOT, env=settings, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
        return run.stdout

    assert "agree with SciPy" in output_of(sys.executable, "-m", "probserve", "doctor")
    assert row in output_of("tools/gpu-check", sys.executable, "--shim", stage)


def test_the_card_check_fails_if_any_one_process_is_killed(tmp_path):
    python = tmp_path / "python"
    python.write_text(
        '#!/bin/sh\ncase "$*" in -c*) echo 2 ;; *1/2*) sleep 1 ;; *2/2*) kill -KILL $$ ;; esac\n'
    )
    python.chmod(0o755)
    command = ["tools/gpu-check", python, "--shim", "formulas"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (run.returncode, run.stdout.splitlines()[-1]) == (1, "FAILED: formulas")
