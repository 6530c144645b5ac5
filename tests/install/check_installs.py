"""Each way to install, in a new environment outside the checkout. Run by `make test-install`."""

import shutil
import subprocess
import sys
import tomllib

import pytest

from tests.install.environments import PROJECT, install, new_environment, pip
from tests.support.servers import environment, running_server

NEWEST = "python3.14"
CALLS = """
import sys, numpy, probserve

client = probserve.Client(sys.argv[1], retries=0)
assert client.fit("gamma", [1, 2, 4]).status == 0
for length in (1, 10, 100):  # whose headers leave the data at different alignments
    lhs = numpy.ones((4, length), "uint64")
    assert (client.elementwise("mul", lhs, 3, dtype="int64").result == 3).all()
"""


def assert_it_compares_and_fits_a_model(python):
    folder, command = python.parents[2], python.with_name("probserve")
    with running_server([command, "serve"], cwd=folder) as server:
        table = server.get("/static/latencies.csv").raise_for_status().content
        server.get("/static/compare/main.js").raise_for_status()
        query = {"sample": "ms", "replicates": 0}
        assert server.post("/compare/rankings/0", params=query, content=table).json()["picture"]
    (folder / "latencies.csv").write_bytes(table)
    (folder / "model.txt").write_text("parameter mu; parameter s > 0; ms ~ lognormal(mu, s)")

    def printed(words):
        words = [command, *words.split(), "latencies.csv", "--groups", "service"]
        return subprocess.check_output(words, cwd=folder, env=environment(), text=True)

    assert "The best is lognormal, and the test" in printed("compare --sample ms --replicates 199")
    assert 'web,mu,"",3.009' in printed("model fit --output - model.txt")


def serve_and_describe(python):
    with running_server([python.with_name("probserve"), "serve"], cwd=python.parent) as server:
        reply = server.post("/v1/pdf/uniform", json={"sample": 1, "low": 0, "high": 2})
        assert reply.json()["density"]["data"] == [0.5]
        assert list(python.parents[1].glob("lib/*/*/probserve/kernels/distributions/gamma.h"))
        return server.get("/v1/info").json()["cpu"]["backend"], server.log()


def test_make_serve():
    with running_server(["sh", "-c", 'exec make serve ARGS="$*"', "sh"], cwd=PROJECT) as server:
        assert server.get("/v1/info").json()["cpu"]["backend"] == "native"


def test_the_wheel(python, wheel):
    install(python, wheel)
    assert serve_and_describe(python)[0] == "native"
    assert_it_compares_and_fits_a_model(python)


@pytest.mark.parametrize(
    "base", [NEWEST, pytest.param(sys.executable, id="this Python", marks=pytest.mark.exhaustive)]
)
def test_a_wheel_from_git_needs_no_dependency_compiled(tmp_path, base):
    if not shutil.which(base):
        pytest.skip(f"{base} is not on the PATH")
    python = new_environment(tmp_path, base)
    # The sources get the relative paths that they have under make, so that ccache knows them.
    paths = {"TMPDIR": str(tmp_path), "CCACHE_BASEDIR": str(tmp_path)}
    options = ["--no-deps", "--config-settings=build-dir=build/cmake", "--wheel-dir", tmp_path]
    pip(python, "wheel", *options, f"git+{PROJECT.as_uri()}", **paths)
    install(python, "--only-binary", ":all:", *tmp_path.glob("*.whl"))
    assert serve_and_describe(python)[0] == "native"
    assert_it_compares_and_fits_a_model(python)
    with running_server([python.with_name("probserve"), "serve"], cwd=python.parent) as server:
        subprocess.run([python, "-c", CALLS, str(server.base_url)], check=True, cwd=python.parent)


def test_the_cuda_extra_is_harmless_without_a_card(python, wheel):
    install(python, f"{wheel}[cuda13]")
    assert serve_and_describe(python)[0] == "native"
    subprocess.run([python.with_name("probserve"), "doctor"], env=environment(), check=True)


def test_the_lowest_versions_that_the_bounds_allow(python, wheel):
    needs = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]
    install(python, wheel, *(need.replace(">=", "==") for need in needs))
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
    install(python, "--requirements", PROJECT / "pyproject.toml")
    with pytest.raises(subprocess.CalledProcessError):
        pip(python, "install", PROJECT, CXX="/nonexistent", PROBSERVE_REQUIRE_NATIVE="1")
    pip(python, "install", PROJECT, CXX="/nonexistent")
    backend, log = serve_and_describe(python)
    assert backend == "scipy"
    assert "install a C++ compiler" in log
