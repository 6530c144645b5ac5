"""Each way to install, in a new environment outside the checkout. Run by `make test-install`."""

import shutil
import subprocess
import tomllib

import pytest

from tests.install.environments import PROJECT, pip
from tests.support.servers import environment, running_server

CALLS = """
import sys, numpy, probserve

client = probserve.Client(sys.argv[1], retries=0)
assert client.fit("gamma", [1, 2, 4]).status == 0
for length in (1, 10, 100):  # whose headers leave the data at different alignments
    lhs = numpy.ones((4, length), "uint64")
    assert (client.elementwise("mul", lhs, 3, dtype="int64").result == 3).all()
"""


def serve_and_describe(python):
    with running_server([python.with_name("probserve"), "serve"], cwd=python.parent) as server:
        reply = server.post("/v1/pdf/uniform", json={"sample": 1, "low": 0, "high": 2})
        assert reply.json()["density"]["data"] == [0.5]
        assert list(python.parents[1].glob("lib/*/*/probserve/kernels/distributions/gamma.h"))
        return server.get("/v1/info").json()["cpu"]["backend"], server.log()


def test_make_serve():
    with running_server(["sh", "-c", 'exec make serve ARGS="$*"', "sh"], cwd=PROJECT) as server:
        assert server.get("/v1/info").json()["cpu"]["backend"] == "native"


def test_a_wheel_from_git(python, wheel):
    pip(python, "install", wheel)
    assert serve_and_describe(python)[0] == "native"


@pytest.mark.skipif(not shutil.which("python3.14"), reason="python3.14 is not on the PATH")
def test_a_wheel_on_the_newest_python_needs_no_dependency_compiled(tmp_path):
    subprocess.run(["python3.14", "-m", "venv", tmp_path / "venv"], check=True)
    python = tmp_path / "venv" / "bin" / "python"
    pip(python, "wheel", "--no-deps", "--wheel-dir", tmp_path, f"git+{PROJECT.as_uri()}")
    pip(python, "install", "--only-binary", ":all:", *tmp_path.glob("*.whl"))
    assert serve_and_describe(python)[0] == "native"
    with running_server([python.with_name("probserve"), "serve"], cwd=python.parent) as server:
        subprocess.run([python, "-c", CALLS, str(server.base_url)], check=True, cwd=python.parent)


def test_the_cuda_extra_is_harmless_without_a_card(python, wheel):
    pip(python, "install", f"{wheel}[cuda13]")
    assert serve_and_describe(python)[0] == "native"
    subprocess.run([python.with_name("probserve"), "doctor"], env=environment(), check=True)


def test_the_lowest_versions_that_the_bounds_allow(python, wheel):
    needs = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]
    pip(python, "install", wheel, *(need.replace(">=", "==") for need in needs))
    assert serve_and_describe(python)[0] == "native"
    command = python.with_name("probserve")
    for words in ([], ["serve"], ["fit"], ["pdf"]):
        subprocess.run([command, *words, "--help"], check=True, stdout=subprocess.DEVNULL)
    with running_server([command, "serve"], cwd=python.parent, root_path="/stats") as server:
        for path in ("/", "/docs", "/metrics"):
            server.get(path).raise_for_status()
        assert server.get("/openapi.json").json()["servers"] == [{"url": "/stats"}]
        assert server.get("/nowhere").status_code == 404
        subprocess.run([python, "-c", CALLS, str(server.base_url)], check=True, cwd=python.parent)


def test_with_no_compiler(python):
    with pytest.raises(subprocess.CalledProcessError):
        pip(python, "install", PROJECT, CXX="/nonexistent", PROBSERVE_REQUIRE_NATIVE="1")
    pip(python, "install", PROJECT, CXX="/nonexistent")
    backend, log = serve_and_describe(python)
    assert backend == "scipy"
    assert "install a C++ compiler" in log
