import subprocess
import sys

import pytest

from tests.support.servers import SERVE, environment, running_server

ADD = {"url": "/v1/elementwise/add", "json": {"lhs": 1, "rhs": 2}}


def test_flags_outrank_variables_and_reach_every_worker():
    with running_server([*SERVE, "--threads", "5"], threads=2, workers=2, isa="baseline") as server:
        cpu = server.get("/v1/info").json()["cpu"]
        assert cpu == {"backend": "native", "isa": "baseline", "threads": 5}


def test_the_factory_works_under_plain_uvicorn():
    command = [sys.executable, "-m", "uvicorn", "--factory", "probserve.server:create_app"]
    with running_server([*command, "--http", "h11", "--loop", "asyncio"]) as server:
        assert server.post(**ADD).json()["result"]["data"] == [3]


def test_the_scipy_backend_is_announced():
    with running_server(cpu_backend="scipy") as server:
        assert server.get("/v1/info").json()["cpu"]["backend"] == "scipy"
        assert server.post(**ADD).json()["result"]["data"] == [3]
        assert "textbook accuracy" in server.log()


@pytest.mark.one_case
@pytest.mark.parametrize(
    ("flags", "settings", "says"),
    [
        (["--device", "gpu"], {}, "No GPU is available"),
        (["--device", "gpu", "--workers", "2"], {}, "No GPU is available"),
        ([], {"api_keys": " , "}, "PROBSERVE_API_KEYS"),
        (["--workers", "0"], {}, "PROBSERVE_WORKERS"),
        ([], {"max_text_body": "plenty"}, "PROBSERVE_MAX_TEXT_BODY"),
    ],
)
def test_a_bad_setting_stops_the_start(flags, settings, says):
    hidden_gpus = environment(**settings) | {"CUDA_VISIBLE_DEVICES": ""}
    run = subprocess.run(
        [*SERVE, "--port", "0", *flags], env=hidden_gpus, capture_output=True, text=True, timeout=60
    )
    assert run.returncode > 0
    assert says in run.stderr
    assert "Traceback" not in run.stderr
